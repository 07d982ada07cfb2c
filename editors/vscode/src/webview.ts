// Draws each graph that `preview.ts` sends. While a source has errors, its last graph stays, dimmed.

import mermaid from "mermaid";
import type { Graph } from "./preview";

declare function acquireVsCodeApi(): { postMessage(message: unknown): void };

const editor = acquireVsCodeApi();
const picture = document.getElementById("graph")!;
const status = document.getElementById("reason")!;
let shownUri = "";
let drawings = 0;
let queue = Promise.resolve();

async function draw({ uri, mermaid: text, reason }: Graph): Promise<void> {
  if (uri !== shownUri) picture.replaceChildren();
  shownUri = uri;
  if (text !== null) {
    const isLight = /vscode-(high-contrast-)?light/.test(document.body.className);
    mermaid.initialize({
      startOnLoad: false,
      securityLevel: "strict",
      suppressErrorRendering: true,
      flowchart: { wrappingWidth: 320, rankSpacing: 36 },
      theme: isLight ? "neutral" : "dark",
    });
    picture.innerHTML = (await mermaid.render(`drawing${drawings++}`, text)).svg;
  }
  explain(reason);
}

function explain(reason: string | null): void {
  status.textContent = reason;
  picture.classList.toggle("outdated", reason !== null);
}

window.addEventListener("message", (event: MessageEvent<Graph>) => {
  queue = queue
    .then(() => draw(event.data))
    .catch((error) => explain(`Cannot draw this graph. ${error}`));
});
// The body's class names the colour theme.
new MutationObserver(() => editor.postMessage("draw")).observe(document.body, {
  attributeFilter: ["class"],
});
editor.postMessage("draw");
