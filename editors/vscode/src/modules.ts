// A source's generated modules: keeping them current, and going to a step's function.

import * as path from "node:path";
import * as vscode from "vscode";
import type { Location } from "vscode-languageclient";
import { run } from "./program";
import type { Server } from "./server";

interface Modules {
  paths: string[];
  importers: string[];
}

/** Its importers are compiled too, since their modules refuse to load once it has changed. */
export async function compileOnSave(server: Server, saved: vscode.Uri): Promise<void> {
  if (!vscode.workspace.getConfiguration("threadlang", saved).get("compileOnSave")) return;
  const own = await server.ask<Modules>("threadlang/modules", saved);
  if (!own || !(await compile(server, saved, own.paths))) return;
  for (const importer of own.importers.map((uri) => vscode.Uri.parse(uri))) {
    const modules = await server.ask<Modules>("threadlang/modules", importer);
    await compile(server, importer, modules?.paths ?? []);
  }
}

/** False if the compiler refused the source. */
async function compile(server: Server, uri: vscode.Uri, modules: string[]): Promise<boolean> {
  const [connection, source, module] = [await server.connection, uri.fsPath, modules[0]];
  if (!connection || !module) return true;
  const isBeside = !path.relative(path.dirname(source), path.dirname(module));
  if (!isBeside && modules.length > 1) {
    // One of them may be a copy that is kept on purpose.
    announce(`$(warning) Not compiled: ${path.basename(source)} has ${modules.length} modules`);
    return true;
  }
  // Without -o, the modules of its imports also stay beside their sources.
  const output = isBeside && module.endsWith("_flow.py") ? [] : ["-o", module];
  const root = vscode.workspace.getWorkspaceFolder(uri)?.uri.fsPath;
  const { code, stderr } = await run(connection.program, ["compile", source, ...output], root);
  server.log.info(stderr);
  const name = path.basename(module);
  if (code === 0) {
    announce(`$(check) ${name} is current`);
  } else if (hasErrors(uri)) {
    announce(`$(error) ${name} waits for the errors to be fixed`);
  } else {
    void vscode.window
      .showErrorMessage(`${name} was not compiled.`, "Show Why")
      .then((choice) => choice && server.log.show());
  }
  return code === 0;
}

function announce(message: string): void {
  vscode.window.setStatusBarMessage(message, 5000);
}

function hasErrors(uri: vscode.Uri): boolean {
  const found = vscode.languages.getDiagnostics(uri);
  return found.some((each) => each.severity === vscode.DiagnosticSeverity.Error);
}

export async function showGeneratedFunction(
  server: Server,
  editor: vscode.TextEditor,
): Promise<void> {
  const { line, character } = editor.selection.active;
  const answer = await server.ask<{ location: Location | null; reason: string | null }>(
    "threadlang/generatedFunction",
    editor.document.uri,
    { position: { line, character } },
  );
  if (!answer?.location) {
    void vscode.window.showInformationMessage(
      answer?.reason ?? "The language server is not running.",
    );
    return;
  }
  const { uri, range } = answer.location;
  const start = new vscode.Position(range.start.line, range.start.character);
  await vscode.window.showTextDocument(vscode.Uri.parse(uri), {
    selection: new vscode.Range(start, start),
  });
}
