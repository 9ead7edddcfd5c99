// Makes the page equal to a newer one by small edits. The elements stay the same ones, and so
// scrolling, focus, the selection, open details and typed text all stay with them.

const READERS_ATTRIBUTES = new Set(["open", "value"]);

// Returns false, with nothing changed, if an edit would spoil the selection.
export function patch(old, fresh) {
  const selection = getSelection();
  const range = selection.isCollapsed ? null : selection.getRangeAt(0);
  const plan = { edits: [], spoils: false, isSelected: (node) => range?.intersectsNode(node) };
  compare(old, fresh, plan);
  if (!plan.spoils) plan.edits.forEach((edit) => edit());
  return !plan.spoils;
}

function compare(old, fresh, plan) {
  if (old.isEqualNode(fresh) || old.hasAttribute?.("data-local")) return;
  if (old instanceof Element) {
    plan.edits.push(() => copyAttributes(old, fresh));
    compareChildren(old, fresh, plan);
  } else {
    plan.spoils ||= plan.isSelected(old);
    plan.edits.push(() => (old.data = fresh.data));
  }
}

function copyAttributes(old, fresh) {
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (READERS_ATTRIBUTES.has(name) || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
}

function compareChildren(parent, fresh, plan) {
  const children = byKey(parent);
  const wanted = [...byKey(fresh)].map(([key, node]) => {
    if (children.has(key)) compare(children.get(key), node, plan);
    return children.get(key) ?? node;
  });
  const selected = [...children.values()].filter(plan.isSelected);
  const first = wanted.indexOf(selected[0]);
  plan.spoils ||= selected.some((node, index) => wanted[first + index] !== node);
  const focused = wanted.filter((node) => node.contains(document.activeElement));
  plan.edits.push(() => arrange(parent, wanted, new Set(selected.length ? selected : focused)));
}

// An element goes by its id, or else by its place among its like. Text goes by what precedes it.
function byKey(parent) {
  const nodes = new Map();
  const counts = new Map();
  let key = "";
  for (const node of parent.childNodes) {
    const sort = node instanceof Element ? node.id || `${node.tagName} ${node.classList[0]}` : key;
    counts.set(sort, (counts.get(sort) ?? 0) + 1);
    key = `${sort} ${counts.get(sort)}`;
    nodes.set(key, node);
  }
  return nodes;
}

// A node that is moved loses its focus and selection, so the others move round the fixed ones.
function arrange(parent, wanted, fixed) {
  const staying = new Set(wanted);
  for (const node of [...parent.childNodes]) if (!staying.has(node)) node.remove();
  let next = parent.firstChild;
  for (const node of wanted) {
    if (node === next || fixed.has(node)) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}
