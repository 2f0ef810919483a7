"""The models in tests/cases carry their own commands and right answers, in comments.

//> ARGS                   run `rhocalc COMMAND FILE REST --json`
//= PATH JSON [TOLERANCE]  the field at PATH equals JSON; numbers agree to 1e-6, relative, by default
//~ PATH TEXT              the field at PATH contains TEXT
"""

import json
import re
import shlex
from functools import reduce
from pathlib import Path

import pytest
from typer.testing import CliRunner

from rhocalc.cli.main import application

CALLS = [
    pytest.param(path, args, checks, id=f"{path.parent.name}/{path.stem}: {args}"[:100])
    for path in sorted((Path(__file__).parent / "cases").rglob("*.rho"))
    for args, checks in re.findall(r"^//> (.*)\n((?://[=~] .*\n)+)", path.read_text(encoding="utf-8"), re.M)
]


@pytest.mark.parametrize(("path", "args", "checks"), CALLS)
def test_case(path, args, checks):
    command, *rest = shlex.split(args)
    done = CliRunner().invoke(
        application((command,)), [command, str(path), *rest, "--json"], catch_exceptions=False
    )
    reply = json.loads(done.stdout)
    for line in checks.splitlines():
        mark, field, wanted = line.split(" ", 2)
        got = reduce(
            lambda part, name: part[int(name) if isinstance(part, list) else name], field.split("."), reply
        )
        if mark == "//~":
            assert wanted in json.dumps(got, ensure_ascii=False), field
            continue
        value, end = json.JSONDecoder().raw_decode(wanted)
        if wanted[end:].strip():
            value = pytest.approx(value, abs=float(wanted[end:]), rel=0)
        elif float in (type(value), type(got)):
            value = pytest.approx(value, rel=1e-6, abs=1e-12)
        assert got == value, field
    assert done.exit_code == int(" error." in checks or "admissible false" in checks)
