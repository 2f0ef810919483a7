import json
import subprocess
import sys

import pytest
from typer.testing import CliRunner

import rhocalc
from rhocalc.api.check import MOST_ROWS
from rhocalc.cli.main import application

PRICED = """
channel net, full, energy;
weight w[j] = j + 1;
key syn[j] = comm(@[*net, j]) where j < 2 or j == 5 and true { rate 2 * w[j]; }
key paid = comm(@[*net, 2]) { rate 7; cost 1 from energy; }
default { rate 3; }
geometry @[*net, 1] = 0.5;
capacity full <= 0;
par (j in range(4)) { for (_ <= @[*net, j]) { if (j == 3) { full!() } } | (j + 1) of @[*net, j]!() }
"""
REFUTED = "channel a;\nkey k = comm(a) { rate 1; }\nkey all = comm(_) { rate 1; }\ndefault { rate 0; }"


def test_the_four_factors_are_apart():
    report = rhocalc.parse(PRICED).check()
    assert (report.admissible, report.depth, report.propensity) == (True, 3, 6)
    assert [(row.key, *row[2:]) for row in report.redexes] == [
        ("syn[0]", 1, 2, 1, True, True, 2),
        ("syn[1]", 2, 4, 0.5, True, True, 4),
        ("paid", 3, 7, 1, False, True, 0),
        ("default", 4, 3, 1, True, False, 0),
    ]
    assert report.keys[0] == ("syn[j]", "comm(@[*net, j]) where (j < 2 or j == 5)", 3, "2 * (j + 1)", 3, 6)


def test_a_large_network_gives_a_short_report_in_which_every_key_shows():
    report = rhocalc.parse(
        "channel net, z; key syn[j] = comm(@[*net, j]) { rate 1; } key last = comm(z) { rate 1; }"
        "default { rate 0; }"
        "par (c in [[*net, j] for j in range(500)] ++ [*z]) { for (_ <= c) { Nil } | c!() }"
    ).check()
    assert (len(report.redexes), report.redex_kinds, report.redexes[-1].key) == (MOST_ROWS, 501, "last")
    assert f"and {501 - MOST_ROWS} more" in repr(report) and len(repr(report).splitlines()) < 35


def test_a_models_text_stays_text():
    report = rhocalc.parse('key k = comm(@"[bold]<b>") { rate 1; } default { rate 0; }').check()
    assert "[bold]<b>" in repr(report)
    assert "[bold]&lt;b&gt;" in report._repr_html_()


def test_an_undecided_set_says_why():
    keys = "".join(f"key k{n}[x] = comm(x) where x * x {sign} 2 {{ rate 1; }}" for n, sign in enumerate("<>"))
    report = rhocalc.parse(keys + "default { rate 0; }").check()
    assert report.as_dict()["admissible"] is None
    assert "Undecided" in repr(report) and "non-linear" in repr(report)


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_a_refutation_exits_with_1(tmp_path, flags):
    (file := tmp_path / "m.rho").write_text(REFUTED)
    result = CliRunner().invoke(application(("check",)), ["check", str(file), *flags])
    assert result.exit_code == 1 and "for (_ <- a) { Nil } | a!()" in result.output
    if flags:
        (problem,) = json.loads(result.output)["problems"]
        assert (problem["kind"], problem["keys"]) == ("overlap", ["k", "all"])
        assert [place["line"] for place in problem["places"]] == [2, 3]


def test_check_loads_no_heavy_library(tmp_path):
    (file := tmp_path / "m.rho").write_text(REFUTED.replace("comm(_)", "leak(_)") + "for (_ <= a) {} | a!()")
    command = [sys.executable, "-X", "importtime", "-m", "rhocalc", "check", str(file)]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "lark" in loaded and loaded.isdisjoint({"numba", "numpy", "llvmlite", "z3"})
