// Keeps the page current. The server writes all the HTML, and the address holds the reader's choice.
import { patch } from "./patch.js";

const PAUSE_MS = 2000;
const TYPING_MS = 200;
const REST_PER_WORK = 20; // a page that costs much to build is asked for less often
const LONGEST_REST_MS = 30000;
const STALE_MS = 10000;
const PATIENCE_MS = 60000;
const NO_TICKET = 409; // the reply says why

const byId = (id) => document.getElementById(id);
const opened = new Set(); // the ids of open decisions, which a filter may hide for a while
let timer;
let latest; // the controller of the last request

function choose(name, value) {
  const address = new URL(location.href);
  if (value) address.searchParams.set(name, value);
  else address.searchParams.delete(name);
  if (address.href !== location.href) history.replaceState(null, "", address);
}

// Without a DAG in the address, the server would switch to each new one.
function stayOnThisDag() {
  const isChosen = new URLSearchParams(location.search).get("dag");
  if (!isChosen) choose("dag", document.querySelector("main").dataset.dag);
}

function rowsBeingRead() {
  const selection = getSelection();
  const isRead = (row) =>
    row.contains(document.activeElement) ||
    (!selection.isCollapsed && selection.containsNode(row, true));
  const rows = [...document.querySelectorAll("[data-row]")].filter(isRead);
  return new Set([...opened, ...rows.map((row) => row.dataset.row)]);
}

// Returns the milliseconds of work that it took. Waiting for a service that starts is no work.
async function refresh(signal) {
  const address = new URL(location.href);
  address.searchParams.set("keep", [...rowsBeingRead()].join());
  const reply = await fetch(address, { signal });
  const text = await reply.text();
  const began = performance.now();
  const fresh = new DOMParser().parseFromString(text, "text/html");
  if (!fresh.querySelector("main")) throw new Error(text);
  for (const id of opened) fresh.getElementById(id)?.setAttribute("open", "");
  const isPatched = patch(document.body, fresh.body);
  byId("paused").hidden = isPatched;
  if (isPatched) document.title = fresh.title;
  stayOnThisDag();
  const served = Number(reply.headers.get("Server-Timing")?.split("dur=")[1] ?? 0);
  return fresh.querySelector("#health .bad") ? 0 : served + performance.now() - began;
}

async function keepCurrent() {
  if (document.hidden) return;
  const request = (latest = new AbortController());
  const late = setTimeout(() => (byId("offline").hidden = false), STALE_MS);
  const givingUp = setTimeout(() => request.abort(), PATIENCE_MS);
  const work = await refresh(request.signal).catch(() => null);
  [late, givingUp].forEach(clearTimeout);
  if (request !== latest) return;
  byId("offline").hidden = work !== null;
  updateIn(Math.max(PAUSE_MS, Math.min(REST_PER_WORK * work, LONGEST_REST_MS)));
}

function updateIn(milliseconds) {
  latest?.abort();
  latest = null;
  clearTimeout(timer);
  timer = setTimeout(keepCurrent, milliseconds);
}

function find() {
  choose("find", byId("find").value);
  updateIn(TYPING_MS);
}

async function copyTicket(button) {
  const outcome = button.parentElement.querySelector("output");
  outcome.value = "";
  try {
    const reply = await fetch(button.dataset.ticket);
    if (reply.status === NO_TICKET) return (outcome.value = await reply.text());
    if (!reply.ok) throw new Error(reply.statusText);
    await navigator.clipboard.writeText(await reply.text());
    outcome.value = "Copied";
  } catch {
    outcome.value = "Could not copy it";
  }
}

// A drag or a triple click selects. A double click toggles twice, which does no harm.
function selects(click, summary) {
  const selection = getSelection();
  const isDrag = click.detail === 1 && !selection.isCollapsed;
  return click.detail > 2 || (isDrag && summary.contains(selection.focusNode));
}

addEventListener("click", (event) => {
  const target = event.target.closest("summary, [data-ticket], .more, #resume");
  if (target?.matches("summary")) {
    if (selects(event, target)) event.preventDefault();
  } else if (target?.dataset.ticket) {
    copyTicket(target);
  } else if (target) {
    event.preventDefault();
    if (target.matches(".more")) choose("all", "1");
    getSelection().removeAllRanges();
    updateIn(0);
  }
});
addEventListener("toggle", ({ target }) => opened[target.open ? "add" : "delete"](target.id), true);
addEventListener("keydown", (event) => {
  if (event.key !== "Escape") return;
  byId("find").value = "";
  find();
});
addEventListener("submit", (event) => event.preventDefault());
byId("find").addEventListener("input", find);
document.addEventListener("visibilitychange", () => updateIn(0));
document.addEventListener("selectionchange", () => {
  if (getSelection().isCollapsed && !byId("paused").hidden) updateIn(0);
});

stayOnThisDag();
updateIn(PAUSE_MS);
