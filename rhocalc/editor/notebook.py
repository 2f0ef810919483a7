"""The `%%rho` cell magic for IPython and Jupyter."""

import unicodedata
from keyword import iskeyword
from pathlib import Path

lazy from IPython.core.error import UsageError
lazy from IPython.core.interactiveshell import InteractiveShell

from rhocalc import limits
from rhocalc.api.check import Report
from rhocalc.api.model import Model
from rhocalc.errors import RhoError, Source
from rhocalc.syntax.program import elaborate


class CellError(RhoError):
    """A mistake in a cell. IPython shows its place there, and no Python traceback."""

    def _render_traceback_(self) -> list[str]:
        return f"error: {self}".split("\n")


def load_ipython_extension(shell: InteractiveShell) -> None:
    """Called by `%load_ext rhocalc`."""

    def rho(line: str, cell: str) -> Report:
        """`%%rho NAME` reads the cell as a model, binds it to NAME, and shows its check."""
        name = line.strip()
        if not name.isidentifier() or iskeyword(name):
            raise UsageError("write %%rho NAME, where NAME is the Python variable that gets the model")
        source = Source(f"<cell {name}>", f"\n{unicodedata.normalize('NFC', cell)}")  # line 1 is the %%rho
        try:
            with limits.nesting():
                model = Model(elaborate(source, Path(), {}))
                report = model.check()
        except RhoError as error:
            raise CellError(error.kind, error.message, error.place) from None
        shell.user_ns[name] = model
        return report

    shell.register_magic_function(rho, "cell")
