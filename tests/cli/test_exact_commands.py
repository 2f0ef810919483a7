"""`rhocalc explore` and `rhocalc solve`."""

import json

import pytest
from typer.testing import CliRunner

from rhocalc.cli.main import application


@pytest.fixture
def command(tmp_path):
    model = tmp_path / "decay.rho"
    model.write_text("channel a; param mu = 2; key k = leak(a) { rate mu; } default { rate 0; } 2 of a!()")

    def invoke(name, *arguments):
        result = CliRunner().invoke(application((name,)), [name, str(model), *arguments])
        return result.exit_code, json.loads(result.stdout) if "--json" in arguments else result.stdout

    return invoke


def test_explore(command, tmp_path):
    out = tmp_path / "chain.mtx"
    assert command("explore", "--out", str(out), "--json") == (0, {"states": 3, "transitions": 2})
    assert out.read_text().startswith("%%MatrixMarket")
    status, reply = command("explore", "--max-states", "2", "--json")
    assert (status, reply["error"]["kind"]) == (1, "limit")
    assert command("explore", "--max-states", "0")[0] == 2


def test_solve(command):
    extinct, never = "R{1}=? [ F count(a) == 0 ]", "R{1}=? [ F false ]"
    _, reply = command("solve", extinct, never, "-p", "mu=3", "--json")
    assert reply["results"] == [{"query": extinct, "value": 0.5}, {"query": never, "value": "inf"}]
    assert command("solve", extinct) == (0, f"{extinct}  0.75\n")
    assert command("solve", extinct, "--symbolic", "mu") == (0, f"{extinct}  3/(2*mu)  where mu > 0\n")
    status, reply = command("solve", "S=? [ count(b) == 0 ]", "--json")
    assert (status, reply["error"]["column"]) == (1, 13)
