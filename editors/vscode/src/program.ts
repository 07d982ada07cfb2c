// Finding the project's `threadlang`, and running it.

import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import * as path from "node:path";
import * as vscode from "vscode";

const IN_ENVIRONMENT = process.platform === "win32" ? "Scripts/threadlang.exe" : "bin/threadlang";

/** The part of the Python extension's API that says which environment is selected. */
interface PythonExtension {
  environments: {
    getActiveEnvironmentPath(resource?: vscode.Uri): object;
    resolveEnvironment(path: object): Promise<{ executable: { sysPrefix: string } } | undefined>;
  };
}

export async function findProgram(source?: vscode.Uri): Promise<string> {
  const roots = (vscode.workspace.workspaceFolders ?? []).map((folder) => folder.uri.fsPath);
  const chosen = vscode.workspace.getConfiguration("threadlang").get<string>("path");
  if (chosen) return path.resolve(roots[0] ?? "", chosen);

  const folders = [...(source ? foldersAround(source) : []), ...roots];
  const environments = [
    await selectedEnvironment(source).catch(() => undefined),
    ...folders.flatMap((folder) => [".venv", "venv"].map((name) => path.join(folder, name))),
    process.env.VIRTUAL_ENV,
  ];
  const programs = environments.flatMap((each) => (each ? path.join(each, IN_ENVIRONMENT) : []));
  return programs.find(existsSync) ?? "threadlang";
}

/** Innermost first, and none above the workspace, which is all that the user has trusted. */
function foldersAround(source: vscode.Uri): string[] {
  const parent = vscode.Uri.joinPath(source, "..");
  if (parent.path === source.path || !vscode.workspace.getWorkspaceFolder(parent)) return [];
  return [parent.fsPath, ...foldersAround(parent)];
}

async function selectedEnvironment(source?: vscode.Uri): Promise<string | undefined> {
  const python = await vscode.extensions
    .getExtension<PythonExtension>("ms-python.python")
    ?.activate();
  const selected = python?.environments.getActiveEnvironmentPath(source);
  return (
    selected && (await python?.environments.resolveEnvironment(selected))?.executable.sysPrefix
  );
}

/** Runs with no shell and an empty stdin. `code` is a string such as ENOENT if it never started. */
export function run(program: string, args: string[], cwd?: string) {
  return new Promise<{ code: number | string; stderr: string }>((resolve) => {
    const child = execFile(program, args, { cwd }, (error, _, stderr) =>
      resolve({ code: error ? (error.code ?? 1) : 0, stderr: stderr.trim() }),
    );
    child.stdin?.end();
  });
}
