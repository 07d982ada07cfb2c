// Keeps a live page current, without closing what the reader has opened or selected.

const busy = () => document.hidden || !getSelection().isCollapsed;

async function refresh() {
  const response = await fetch(location.href, { headers: { Accept: "text/html" } });
  if (response.status === 401 || response.status === 404) return location.reload();
  if (!response.ok) throw new Error(response.statusText);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const [shown, fresh] = [document, page].map((each) => each.querySelector("main"));
  for (const details of shown.querySelectorAll("details[open]")) {
    page.getElementById(details.id)?.setAttribute("open", "");
  }
  if (busy()) return;
  replaceChanged(shown, fresh);
  document.title = page.title;
}

// Nodes that are the same stay, and keep their focus and scroll position.
function replaceChanged(shown, fresh) {
  if (shown.isEqualNode(fresh)) return;
  if (!shown.cloneNode().isEqualNode(fresh.cloneNode())) return shown.replaceWith(fresh);
  const [before, after] = [[...shown.childNodes], [...fresh.childNodes]];
  before.slice(after.length).forEach((node) => node.remove());
  after.forEach((node, at) => (before[at] ? replaceChanged(before[at], node) : shown.append(node)));
}

while (document.querySelector("main[data-live]")) {
  await new Promise((resolve) => setTimeout(resolve, 1000));
  if (busy()) continue;
  const failed = await refresh().then(() => false, () => true);
  document.getElementById("offline").hidden = !failed;
}
