// Joins VS Code's commands and events to the language server, the preview and the compiler.

import * as vscode from "vscode";
import { compileOnSave, showGeneratedFunction } from "./modules";
import { Preview } from "./preview";
import { LANGUAGE, Server } from "./server";

const server = new Server();

export function activate(context: vscode.ExtensionContext): void {
  const { commands, window, workspace } = vscode;
  const preview = new Preview(server, vscode.Uri.joinPath(context.extensionUri, "dist"));
  const restart = () => server.restart().then(() => preview.refresh());
  let compiling = Promise.resolve(); // One at a time, so that the last save is the one that stays.

  context.subscriptions.push(
    commands.registerCommand("threadlang.restart", restart),
    commands.registerCommand("threadlang.showGraph", () =>
      preview.show(window.activeTextEditor?.document),
    ),
    commands.registerTextEditorCommand("threadlang.showGeneratedFunction", (editor) =>
      showGeneratedFunction(server, editor),
    ),
    window.onDidChangeActiveTextEditor((editor) => preview.follow(editor?.document)),
    workspace.onDidChangeTextDocument(
      ({ document }) => document.languageId === LANGUAGE && preview.refresh(),
    ),
    workspace.onDidSaveTextDocument((document) => {
      if (document.languageId !== LANGUAGE) return;
      compiling = compiling
        .then(() => compileOnSave(server, document.uri))
        .catch((error) => server.log.error(error));
    }),
    workspace.onDidChangeConfiguration(
      (change) => change.affectsConfiguration("threadlang.path") && restart(),
    ),
    workspace.onDidGrantWorkspaceTrust(restart),
  );
  void restart();
}

export function deactivate(): Promise<void> {
  return server.stop();
}
