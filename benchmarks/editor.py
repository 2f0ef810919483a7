"""The wait from a keystroke to its diagnostics, on a 500-line file, through a client over standard input.

    python benchmarks/editor.py [--quick]

It needs the extra `editor`. --quick makes two edits of each kind, and only checks what is reported.
"""

import asyncio
import statistics
import sys
import tempfile
import time
from pathlib import Path

from lsprotocol import types as lsp
from pygls.lsp.client import LanguageClient

PAUSE = 0.3  # seconds between keystrokes
STAGES = 83  # of six lines each
STAGE = """\
// Stage {n} passes a spike on, and learns.
channel s{n};
weight w{n} = 1;
key hop{n} = comm(s{n}) {{ rate gain * w{n}; w{n} := min(2, w{n} + 0.25); }}
observe waiting{n} = count(s{n});
def Stage{n}() = {{ for (_ <= s{n}) {{ s{following}!() }} }}
"""
BODY = "".join(STAGE.format(n=n, following=(n + 1) % STAGES) for n in range(STAGES))
PROCESS = " | ".join(f"Stage{n}()" for n in range(STAGES))
# What stands on the last line, and the codes of the diagnostics that it must bring.
EDITS = {
    "a syntax error": ("param late = (1 +;", ["syntax"]),
    "an undeclared name": ("param late = gian;", ["model"]),
    "overlapping keys": ("key again = comm(s7) { rate 1; }", ["overlap", "overlap"]),
    "a warning, which comes last": ("weight idle = 1;", ["warning"]),
}


async def measure(uri, edits):
    client, published = LanguageClient("benchmark", "1"), asyncio.Queue()
    client.feature(lsp.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)(lambda params: published.put_nowait(params))
    await client.start_io(sys.executable, "-m", "rhocalc", "lsp")
    await client.initialize_async(lsp.InitializeParams(lsp.ClientCapabilities()))
    client.initialized(lsp.InitializedParams())
    client.text_document_did_open(lsp.DidOpenTextDocumentParams(lsp.TextDocumentItem(uri, "rhocalc", 0, "")))
    version = 0
    for name, (line, codes) in EDITS.items():
        waits = []
        for _ in range(edits + 1):
            version += 1
            text = f"param gain = {version}; default {{ rate 0; }} {BODY}{PROCESS} | s0!()\n{line}"
            identifier = lsp.VersionedTextDocumentIdentifier(version, uri)
            start = time.perf_counter()
            client.text_document_did_change(
                lsp.DidChangeTextDocumentParams(
                    identifier, [lsp.TextDocumentContentChangeWholeDocument(text)]
                )
            )
            while True:
                found = await asyncio.wait_for(published.get(), 60)
                if found.version == version and [one.code for one in found.diagnostics] == codes:
                    break
            waits.append(1000 * (time.perf_counter() - start))
            await asyncio.sleep(PAUSE)
        figures = f"median {statistics.median(waits[1:]):.0f} ms, longest {max(waits[1:]):.0f} ms"
        print(
            f"{name}, in {len(text.splitlines())} lines: {figures if edits > 1 else 'reported'}", flush=True
        )
    await client.shutdown_async(None)
    client.exit(None)
    await client.stop()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(measure(Path(folder, "long.rho").as_uri(), 1 if "--quick" in sys.argv else 20))
