// A source's generated modules: keeping them current, and going to a step's function.

import * as path from "node:path";
import * as vscode from "vscode";
import type { Location } from "vscode-languageclient";
import { run } from "./program";
import type { Server } from "./server";

export async function compile(server: Server, document: vscode.TextDocument): Promise<void> {
  const wanted = vscode.workspace
    .getConfiguration("threadlang", document)
    .get<boolean>("compileOnSave");
  const connection = wanted && (await server.connection);
  if (!connection) return;
  const source = document.uri.fsPath;
  const root = vscode.workspace.getWorkspaceFolder(document.uri)?.uri.fsPath;
  const paths =
    (await server.ask<{ paths: string[] }>("threadlang/modules", document))?.paths ?? [];
  const [module] = paths;
  if (!module) return;
  const isBeside = !path.relative(path.dirname(source), path.dirname(module));
  if (!isBeside && paths.length > 1) {
    // One of them may be a copy that is kept on purpose.
    return announce(`$(warning) Not compiled: this source has ${paths.length} modules`);
  }
  // Without -o, the modules of its imports also stay beside their sources.
  const output = isBeside && module.endsWith("_flow.py") ? [] : ["-o", module];
  const { code, stderr } = await run(connection.program, ["compile", source, ...output], root);
  server.log.info(stderr);
  const name = path.basename(module);
  if (code === 0) return announce(`$(check) ${name} is current`);
  if (hasErrors(document)) return announce(`$(error) ${name} waits for the errors to be fixed`);
  void vscode.window
    .showErrorMessage(`${name} was not compiled.`, "Show Why")
    .then((choice) => choice && server.log.show());
}

function announce(message: string): void {
  vscode.window.setStatusBarMessage(message, 5000);
}

function hasErrors(document: vscode.TextDocument): boolean {
  const found = vscode.languages.getDiagnostics(document.uri);
  return found.some((each) => each.severity === vscode.DiagnosticSeverity.Error);
}

export async function showGeneratedFunction(
  server: Server,
  editor: vscode.TextEditor,
): Promise<void> {
  const { line, character } = editor.selection.active;
  const answer = await server.ask<{ location: Location | null; reason: string | null }>(
    "threadlang/generatedFunction",
    editor.document,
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
