"""`rhocalc theories`."""

from pathlib import Path
from typing import Annotated

import typer

from rhocalc.cli.common import Json, answering, console, print_json
from rhocalc.errors import RhoError, suggestion
from rhocalc.syntax.imports import shipped
from rhocalc.syntax.parser import read_source
lazy from rhocalc.report.text.tables import table


def theories(
    name: Annotated[str | None, typer.Argument(help="Copy this theory out, to edit it.")] = None,
    to: Annotated[Path, typer.Argument(help="A new file, or a folder for NAME.rho.")] = Path(),
    as_json: Json = False,
) -> None:
    """List the shipped theories, or copy one out."""
    with answering(as_json):
        if name is not None:
            copy = _copy(name, to)
            print_json({"theory": name, "file": str(copy)}) if as_json else print(f"Wrote {copy}.")
            return
        about = {
            name: read_source(path).text.partition("\n")[0].removeprefix("//").strip()
            for name, path in shipped().items()
        }
    if as_json:
        print_json({"theories": [{"name": name, "summary": line} for name, line in about.items()]})
        return
    console().print(table(["theory", "what it is"], about.items(), len(about), most=len(about)))
    print("\nRun one: rhocalc run NAME.  Use it: import NAME;  Copy it out: rhocalc theories NAME.")


def _copy(name: str, to: Path) -> Path:
    if name not in shipped():
        hint = suggestion(name, shipped()) or "; `rhocalc theories` lists them"
        raise RhoError("io", f"there is no shipped theory named {name}{hint}")
    text, target = read_source(shipped()[name]).text, to
    try:
        target = to / f"{name}.rho" if to.is_dir() else to
        file = target.open("x", encoding="utf-8")  # exclusive, where `replacing` would overwrite
        try:
            with file:
                file.write(text)
        except OSError:
            target.unlink()
            raise
    except FileExistsError:
        raise RhoError("io", f"{target} already exists; name another file, or remove it") from None
    except OSError as error:
        raise RhoError("io", f"cannot write {target}: {error.strerror}") from None
    return target
