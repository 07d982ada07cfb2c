// The connection to `threadlang lsp`.

import * as vscode from "vscode";
import { LanguageClient } from "vscode-languageclient/node";
import { findProgram, run } from "./program";

export const LANGUAGE = "threadlang";

// By its path, because the name on PyPI belongs to another package.
const INSTALL = `In the project's environment, run: pip install "/path/to/threadlang[lsp]"`;

interface Connection {
  program: string;
  client: LanguageClient;
}

export class Server {
  readonly log = vscode.window.createOutputChannel("ThreadLang", { log: true });
  private readonly sources = vscode.workspace.createFileSystemWatcher("**/*.thread");
  /** Undefined if the server could not be started. */
  connection: Promise<Connection | undefined> = Promise.resolve(undefined);

  restart(): Promise<unknown> {
    return (this.connection = this.stop().then(() => this.start()));
  }

  async stop(): Promise<void> {
    await (await this.connection)?.client.dispose().catch((error) => this.log.error(error));
  }

  /** One of the server's own requests about a document. Undefined if there is no server. */
  async ask<T>(method: string, document: vscode.Uri, more = {}): Promise<T | undefined> {
    const textDocument = { uri: document.toString() };
    return (await this.connection)?.client.sendRequest<T>(method, { textDocument, ...more });
  }

  private async start(): Promise<Connection | undefined> {
    if (!vscode.workspace.isTrusted) return undefined;
    const source = vscode.workspace.textDocuments.find((each) => each.languageId === LANGUAGE);
    const program = await findProgram(source?.uri);
    // With nothing on stdin, a server that works ends at once.
    const { code, stderr } = await run(program, ["lsp"]);
    if (code !== 0) {
      this.log.error(`${program} lsp: ${stderr || code}`);
      const missing = typeof code === "string";
      void this.offerHelp(
        missing ? `Cannot find ${program}.` : `${program} has no language server.`,
      );
      return undefined;
    }
    this.log.info(`Using ${program}`);
    const client = new LanguageClient(
      LANGUAGE,
      "ThreadLang",
      { command: program, args: ["lsp"] },
      {
        documentSelector: ["file", "untitled"].map((scheme) => ({ scheme, language: LANGUAGE })),
        synchronize: { fileEvents: this.sources },
        outputChannel: this.log,
      },
    );
    return client.start().then(
      () => ({ program, client }),
      () => undefined, // The client has shown the error.
    );
  }

  private async offerHelp(problem: string): Promise<void> {
    const choice = await vscode.window.showWarningMessage(
      `${problem} ${INSTALL}`,
      "Try Again",
      "Set Path",
    );
    if (choice === "Try Again") await vscode.commands.executeCommand("threadlang.restart");
    if (choice === "Set Path") {
      await vscode.commands.executeCommand("workbench.action.openSettings", "threadlang.path");
    }
  }
}
