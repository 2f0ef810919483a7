"""`rhocalc lsp`."""

from importlib.util import find_spec
from typing import Annotated

import typer

from rhocalc.cli.common import answering
from rhocalc.errors import RhoError
lazy from rhocalc.editor.server import serve


def lsp(_: Annotated[bool, typer.Option("--stdio", hidden=True)] = True) -> None:  # some editors pass it
    """Serve an editor by the Language Server Protocol, over standard input and output."""
    with answering(as_json=False):
        if not find_spec("pygls"):
            raise RhoError("io", 'the language server needs pygls; install it with pip install ".[editor]"')
    serve()
