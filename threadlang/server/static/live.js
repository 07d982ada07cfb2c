// Keeps a page current without disturbing its reader, and says so when it cannot.

const sign = document.getElementById("live");
const selecting = () => !getSelection().isCollapsed;

function show(tone, text, why = "") {
  sign.title = why;
  sign.className = `pulse toned ${tone}`;
  if (sign.textContent !== text) sign.textContent = text;
}
const paused = () => show("waiting", "Paused", "while text is selected");
const disconnected = () => show("failed", "Disconnected", "the server is not answering");

async function refresh() {
  const options = { headers: { Accept: "text/html" }, signal: AbortSignal.timeout(30_000) };
  const response = await fetch(location.href, options);
  if (response.status === 401 && document.querySelector(".typed .field"))
    return show("failed", "Signed out", "sign in from another tab to keep what you typed");
  if (response.status === 401 || response.status === 404)
    return location.assign(location.pathname + location.search);
  if (!response.ok) throw new Error(response.statusText);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (selecting()) return paused();
  const anchor = beingRead();
  const top = anchor?.getBoundingClientRect().top;
  for (const part of ["main", "#inbox"]) update(document.querySelector(part), page.querySelector(part));
  if (anchor?.isConnected) scrollBy(0, anchor.getBoundingClientRect().top - top);
  document.title = page.title;
  show("running", "Live");
}

// What must not move: a form in use or an open entry, or else the first row on the screen.
function beingRead() {
  const onScreen = (selector) =>
    [...document.querySelectorAll(selector)].find((each) => {
      const { top, bottom } = each.getBoundingClientRect();
      return bottom > 0 && top < innerHeight;
    });
  const rows = "main :is(details, li, tr, .question)[id]";
  return onScreen(".question:is(:hover, :focus-within), main details[open]") ?? (scrollY ? onScreen(rows) : undefined);
}

// A child is known by its id, or else by its place among those of its kind.
function children(parent) {
  const counts = {};
  const next = (kind) => (counts[kind] = (counts[kind] ?? 0) + 1);
  const key = (node) =>
    node.getAttribute?.("id") ?? [node.nodeName, next(node.nodeName)];
  return new Map([...parent.childNodes].map((node) => [`${key(node)}`, node]));
}

// Nodes are changed and not replaced, so they keep their focus, scrolling and what was typed.
function update(shown, fresh) {
  if (shown.isEqualNode(fresh) || shown.className === "typed") return;
  if (!fresh.tagName) return void (shown.data = fresh.data);
  for (const name of new Set([...shown.getAttributeNames(), ...fresh.getAttributeNames()])) {
    if (name === "open") continue;
    if (fresh.hasAttribute(name)) shown.setAttribute(name, fresh.getAttribute(name));
    else shown.removeAttribute(name);
  }
  const [before, after] = [children(shown), children(fresh)];
  // An open entry stays, even when newer ones have pushed it onto the next page.
  for (const [key, node] of before) if (!after.has(key) && !node.open) node.remove();
  let last;
  for (const [key, node] of after) {
    const kept = before.get(key);
    if (kept) update(kept, node);
    const follows = !last || last.compareDocumentPosition(kept ?? last) & Node.DOCUMENT_POSITION_FOLLOWING;
    if (!(kept?.tagName && follows)) last ? last.after(kept ?? node) : shown.prepend(kept ?? node);
    last = kept ?? node;
  }
}

show("running", "Live");
document.addEventListener("selectionchange", () => selecting() && paused());
let took = 0;
while (document.querySelector("main[data-live]")) {
  // A page that is slow to make is asked for less often.
  await new Promise((resolve) => setTimeout(resolve, 1000 + Math.min(took, 3000)));
  if (document.hidden || selecting()) continue;
  const [began, late] = [performance.now(), setTimeout(disconnected, 3000)];
  await refresh().catch(disconnected);
  clearTimeout(late);
  took = performance.now() - began;
}
sign.remove();
