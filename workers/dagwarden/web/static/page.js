// Keeps the page current. The server writes all the HTML; this only swaps in what has changed.
"use strict";

const PAUSE_MS = 2000;
const REST_PER_WORK = 20; // a report that is slow to build is asked for less often
const PATIENCE_MS = 30000;

function isBeingRead(region) {
  const selection = getSelection();
  return !selection.isCollapsed && selection.containsNode(region, true);
}

function swap(region, fresh) {
  const opened = new Set([...region.querySelectorAll("details[open]")].map((each) => each.id));
  for (const details of fresh.querySelectorAll("details")) details.open = opened.has(details.id);
  if (!region.isEqualNode(fresh) && !isBeingRead(region)) region.replaceWith(fresh);
}

async function refresh() {
  const reply = await fetch(location.href, { signal: AbortSignal.timeout(PATIENCE_MS) });
  const fresh = new DOMParser().parseFromString(await reply.text(), "text/html");
  document.getElementById("details").hidden = fresh.getElementById("details").hidden;
  document.title = fresh.title;
  for (const region of document.querySelectorAll("[data-live]")) {
    swap(region, fresh.getElementById(region.id));
  }
}

async function keepCurrent() {
  const began = performance.now();
  let rest = 0;
  if (!document.hidden) {
    const isOffline = await refresh().then(() => false, () => true);
    document.getElementById("offline").hidden = !isOffline;
    document.body.classList.toggle("offline", isOffline);
    rest = isOffline ? 0 : Math.min(REST_PER_WORK * (performance.now() - began), PATIENCE_MS);
  }
  setTimeout(keepCurrent, Math.max(PAUSE_MS, rest));
}

setTimeout(keepCurrent, PAUSE_MS);
