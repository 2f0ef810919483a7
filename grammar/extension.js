// Starts `rhocalc lsp` for .rho files.
import { workspace } from "vscode";
import { LanguageClient } from "vscode-languageclient/node";

let client;

export async function activate(context) {
  const watcher = workspace.createFileSystemWatcher("**/*.rho");
  context.subscriptions.push(watcher);
  client = new LanguageClient(
    "rhocalc",
    { command: workspace.getConfiguration("rhocalc").get("path"), args: ["lsp"] },
    {
      documentSelector: ["file", "untitled"].map((scheme) => ({ scheme, language: "rhocalc" })),
      synchronize: { fileEvents: watcher },
    },
  );
  await client.start();
}

export function deactivate() {
  return client?.stop();
}
