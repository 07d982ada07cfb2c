// The panel that shows the graph of the source being edited. `webview.ts` runs inside it.

import * as path from "node:path";
import * as vscode from "vscode";
import { LANGUAGE, type Server } from "./server";

export interface Graph {
  uri: string;
  /** Null if there is nothing to draw, and then `reason` says why. */
  mermaid: string | null;
  reason: string | null;
}

const TYPING_PAUSE_MS = 250;

export class Preview {
  private panel?: vscode.WebviewPanel;
  private document?: vscode.TextDocument;
  private timer?: NodeJS.Timeout;

  constructor(
    private readonly server: Server,
    private readonly assets: vscode.Uri,
  ) {}

  show(document?: vscode.TextDocument): void {
    this.panel ??= this.open();
    this.panel.reveal(undefined, true);
    this.follow(document);
  }

  follow(document?: vscode.TextDocument): void {
    if (document?.languageId === LANGUAGE) this.document = document;
    this.refresh();
  }

  refresh(): void {
    clearTimeout(this.timer);
    this.timer = setTimeout(() => this.draw(), TYPING_PAUSE_MS);
  }

  private async draw(): Promise<void> {
    const document = this.document;
    if (!this.panel || !document || document.isClosed) return;
    this.panel.title = `Graph of ${path.basename(document.fileName)}`;
    const answer = await this.server.ask<Omit<Graph, "uri">>("threadlang/graph", document.uri);
    const graph: Graph = {
      uri: document.uri.toString(),
      ...(answer ?? { mermaid: null, reason: "The language server is not running." }),
    };
    if (document === this.document) await this.panel?.webview.postMessage(graph);
  }

  private open(): vscode.WebviewPanel {
    const panel = vscode.window.createWebviewPanel(
      "threadlang.graph",
      "Graph",
      { viewColumn: vscode.ViewColumn.Beside, preserveFocus: true },
      { enableScripts: true, localResourceRoots: [this.assets] },
    );
    const { webview } = panel;
    const asset = (name: string) => webview.asWebviewUri(vscode.Uri.joinPath(this.assets, name));
    // Only the extension's own files load. A graph arrives as a message, never as part of the page.
    const own = webview.cspSource;
    const policy = `default-src 'none'; script-src ${own}; style-src ${own} 'unsafe-inline'`;
    webview.html = `<!DOCTYPE html>
      <meta http-equiv="Content-Security-Policy" content="${policy}">
      <link rel="stylesheet" href="${asset("webview.css")}">
      <p id="reason" role="status"></p>
      <div id="graph"></div>
      <script src="${asset("webview.js")}"></script>`;
    webview.onDidReceiveMessage(() => this.refresh()); // The page has loaded, or loaded again.
    panel.onDidDispose(() => (this.panel = undefined));
    return panel;
  }
}
