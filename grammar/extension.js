// Starts `rhocalc lsp` for .rho files.
const { workspace } = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");

let client;

exports.activate = async (context) => {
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
};

exports.deactivate = () => client?.stop();
