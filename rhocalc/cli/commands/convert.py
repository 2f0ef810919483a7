"""`rhocalc convert`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from rhocalc.cli.common import Json, Params, answering, assignments, print_json
from rhocalc.errors import RhoError
from rhocalc.files import replacing
from rhocalc.formats.sbml import as_rho, is_xml
from rhocalc.syntax.parser import read_source
from rhocalc.syntax.program import Written, elaborate


def convert(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="An SBML file.")],
    to: Annotated[Path | None, typer.Argument(help="The .rho file. By default, standard output.")] = None,
    params: Params = None,
    force: Annotated[bool, typer.Option("--force", help="Replace a file that has other text.")] = False,
    as_json: Json = False,
) -> None:
    """Write an SBML model as rhocalc source. Each -p becomes that param's default."""
    with answering(as_json):
        original, defaults = read_source(file), assignments(params)
        if not is_xml(original):
            raise RhoError("io", f"{file} is not an SBML file")
        source, warning = as_rho(original, defaults), None
        try:
            _ = elaborate(source, Path(), {name: Written(text) for name, text in defaults.items()}).term
        except RhoError as error:
            if defaults:
                raise
            warning = f"it does not run as it is: {error.message}"
        if to is not None:
            with replacing(to, [file]) as scratch:
                if not force and to.is_file() and to.read_bytes() not in (b"", source.text.encode()):
                    raise RhoError("io", f"{to} already exists, and may have your edits; --force replaces it")
                scratch.write_bytes(source.text.encode())
    if as_json:
        print_json({"file": to and str(to), "source": source.text, "warning": warning})
        return
    print(source.text if to is None else f"Wrote {to}.\n", end="")
    if warning:
        print(f"warning: {warning}", file=sys.stderr)
