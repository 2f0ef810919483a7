import csv
import json
import os
import resource
import signal
import subprocess
import sys
import time
import tomllib
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from xml.etree import ElementTree

import pytest
from typer.testing import CliRunner

from rhocalc.cli.commands.sweep import values
from rhocalc.cli.main import application
from rhocalc.simulate.ensemble.simulator import Recipe, Simulator

PAIR = "plastic_pair --until 3 --points 4 --seed 1"


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("rhocalc.cli.commands.sweep.cache_folder", lambda: tmp_path / "cache")


def rhocalc(line, status=0):
    words = line.split()
    result = CliRunner().invoke(application((words[0],)), words, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return json.loads(result.stdout) if "--json" in words else result.output


def rows(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


def test_the_summary_the_json_and_the_csv_agree():
    reply = rhocalc(f"run {PAIR} --runs 30 --json --out w.csv")
    assert reply["time"] == [0, 1, 2, 3]
    assert [float(row["mean(w01)"]) for row in rows("w.csv")] == reply["mean"]["w01"]
    assert [float(row["sd(w01)"]) for row in rows("w.csv")] == reply["sd"]["w01"]
    assert f"after {reply['events']:,} events in 30 runs. Seed 1." in rhocalc(f"run {PAIR} --runs 30")


def test_a_time_average_is_within_its_errors_of_the_closed_form():
    Path("queue.rho").write_text("""channel s, q; key serve = leak(q) { rate 2; } default { rate 6; }
        observe n = count(q); s!!() | for (_ <= s) { q!() }""")
    found = rhocalc("run queue.rho --until 5010 --average-from 10 --seed 1 --json")["average"]["n"]
    # The count is Poisson with mean 3, and its correlation time is 1/2.
    assert found["settled"] and found["mean"] == pytest.approx(3, abs=4 * found["standard_error"])
    assert found["standard_error"] == pytest.approx((2 * 3 * 0.5 / 5000) ** 0.5, rel=0.5)


def test_only_a_step_limit_that_was_not_given_is_called_the_default():
    assert "default limit" in rhocalc("run plastic_pair")
    assert "by the limit of 1,000,000 steps" in rhocalc("run plastic_pair --steps 1000000")


def test_standard_error_is_kept_apart_from_standard_output():
    Path("say.rho").write_text(
        "param r = 1; new o(`rho:io:stdout`), e(`rho:io:stderr`) in { o!(11) | e!(22) }"
    )
    done = CliRunner().invoke(application(("run",)), ["run", "say.rho", "--seed", "1"])
    assert done.stdout.startswith("11\n") and "22" not in done.stdout and done.stderr.endswith("22\n")
    reply = rhocalc("run say.rho --runs 2 --json")
    assert (reply["output"], reply["stderr"]) == (["11", "11"], ["22", "22"])
    for _ in range(2):  # the second time, from the store
        (point,) = rhocalc("sweep say.rho -p r=1 --store points --json")["points"]
        assert (point["output"], point["stderr"]) == (["11"], ["22"])


def test_watching_a_run_does_not_change_it():
    line = f"run {PAIR} --runs 3 --average-from 1 --json"
    assert rhocalc(f"{line} --events e.csv --plot p.svg") == (reply := rhocalc(line))
    assert len(rows("e.csv")) == reply["events"] and {row["run"] for row in rows("e.csv")} == {"0", "1", "2"}
    assert ElementTree.parse("p.svg").getroot().tag.endswith("svg")


def test_events_are_the_same_in_both_formats_and_explain_the_weight():
    reply = rhocalc(f"run {PAIR} -p eta=0.125 -p w_max=99 --events e.jsonl --json")
    rhocalc(f"run {PAIR} -p eta=0.125 -p w_max=99 --events e.csv")
    events = [json.loads(line) for line in Path("e.jsonl").read_text().splitlines()]
    for time_, weight in zip(reply["time"], reply["mean"]["w01"], strict=True):
        assert weight == 1 + sum(e["time"] <= time_ and e["indices"] == [0, 1] for e in events) / 8
    assert all(event["neuron"] == str(event["indices"][1]) for event in events)
    parsed = {"run": int, "time": float, "indices": json.loads}
    assert [{k: parsed.get(k, str)(v) for k, v in row.items()} for row in rows("e.csv")] == events


def test_events_can_be_limited_to_some_keys():
    reply = rhocalc("run membrane --until 20 --seed 1 --events e.csv --key evoke --json")
    assert [row["key"] for row in rows("e.csv")] == ["evoke"] * reply["fired"]["evoke"] != []
    assert "evoke?" in rhocalc("run membrane --until 1 --events e.csv --key evokes", 1)


def test_events_stay_right_while_the_network_is_rebuilt():
    Path("count.rho").write_text('channel c; contract c(@n, @t) = { c!(n + 1, t) } | c!(0, "%b,")')
    rhocalc("run count.rho --steps 3000 --events e.csv")
    assert [row["messages"] for row in rows("e.csv")] == [f'{{c!({n}, "%b,")}}' for n in range(3000)]


def test_a_resumed_run_equals_an_unbroken_one():
    rhocalc("run plastic_pair --until 6 --seed 4 --events whole.csv")
    rhocalc("run plastic_pair --until 2 --seed 4 --events first.csv --save state.json")
    reply = rhocalc("run plastic_pair --until 6 --resume state.json --events rest.csv --plot p.png --json")
    assert rows("first.csv") and rows("first.csv") + rows("rest.csv") == rows("whole.csv")
    assert reply["time"][0] == 2 and reply["seed"] is None
    assert "from 2 on" in rhocalc("run plastic_pair --until 1 --resume state.json", 2)


@pytest.mark.parametrize(
    ("options", "status", "why"),
    [
        ("--plot p.txt", 2, "should end in .png"),
        ("--events e.json", 2, "should end in .csv or .jsonl"),
        ("--out o.xlsx", 2, "should end in .csv"),
        ("--out a.csv --events a.csv", 2, "would overwrite --out"),
        ("--save m.rho", 2, "would overwrite the input"),
        ("--plot missing/p.png", 1, "cannot write"),
        ("--save .", 1, "it is a folder"),
        ("--resume missing.json", 1, "cannot read"),
        ("--save s.json --runs 2", 2, "one run"),
        ("--resume s.json --seed 1", 2, "no --seed"),
        ("--panel raster", 2, "needs --plot"),
        ("--scheduler nonsense://", 1, "cannot reach"),
        ("--until -1", 2, "finite time"),
        ("--runs 0", 2, "from 1 up"),
        ("--average-from 1", 2, "needs an end"),
    ],
)
def test_a_bad_option_is_refused_before_the_run(monkeypatch, options, status, why):
    Path("m.rho").write_text("Nil")
    monkeypatch.setattr(Simulator, "run", lambda *_, **__: pytest.fail("it ran"))
    assert why in rhocalc(f"run m.rho {options}", status)
    assert os.listdir() == ["m.rho"]


def has_logged():
    with suppress(FileNotFoundError):  # the check that the folder is writable makes a file too
        return any(path.stat().st_size > 100 for path in Path().glob(".*.csv"))


def contained():
    """Make a child hear Ctrl-C even in a background job, and end by itself if the tests are killed."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**29, 2**29))


def test_ctrl_c_keeps_what_was_computed():
    line = "run plastic_pair --until 1e12 --events e.csv --save s.json --json"
    call = [sys.executable, "-m", "rhocalc", *line.split()]
    with subprocess.Popen(call, stdout=subprocess.PIPE, preexec_fn=contained) as process:
        try:
            while process.poll() is None and not has_logged():
                time.sleep(0.01)
            process.send_signal(signal.SIGINT)
            reply = json.loads(process.communicate(timeout=60)[0])
        finally:
            process.kill()
    assert process.returncode == 130 and reply["stop"] == "interrupted" and reply["mean"]["w01"][-1] is None
    assert Path("e.csv").read_bytes().count(b"\n") - 1 == reply["events"] > 0
    assert rhocalc("run plastic_pair --resume s.json --steps 1 --json")["events"] == reply["events"] + 1


def test_values_split_at_top_level_commas_only():
    found = values("x", r'0, [1, [2, 3]],max(1, 2),"a,\",(",{a!(1, 2)}')
    assert [value.text for value in found] == ["0", "[1, [2, 3]]", "max(1, 2)", r'"a,\",("', "{a!(1, 2)}"]


def test_a_sweep_is_the_runs_of_its_points():
    reply = rhocalc(f"sweep {PAIR} -p eta=0,1/4 -p w_max=3 --runs 5 --out s.csv --plot s.png --json")
    assert reply["grid"] == {"eta": [0, 0.25]} and reply["complete"]
    alone = rhocalc(f"run {PAIR} -p eta=0.25 -p w_max=3 --runs 5 --json")
    assert reply["points"][1] == {"params": {"eta": 0.25}, **alone}
    assert [float(row["mean(w01)"]) for row in rows("s.csv") if row["eta"] == "0.25"] == alone["mean"]["w01"]
    assert Path("s.png").read_bytes().startswith(b"\x89PNG")


def test_the_same_command_resumes_an_interrupted_sweep(monkeypatch):
    built, build = [], Recipe.simulator

    def simulator(self, params):
        built.append(params["eta"].text)
        if built == ["0", "1"]:
            signal.raise_signal(signal.SIGINT)
        return build(self, params)

    monkeypatch.setattr(Recipe, "simulator", simulator)
    line = "sweep plastic_pair -p eta=0,1,2 --until 1 --runs 3 --jobs 1 --out s.csv"
    assert "with 1 of 3 points; the same command resumes" in rhocalc(line, 130)
    assert not Path("s.csv").exists()
    resumed = rhocalc(f"{line} --json")
    assert built == ["0", "1", "1", "2"] and resumed["resumed"] == 1 and not os.listdir("cache/sweeps")
    assert rhocalc(f"{line} --json --seed {resumed['seed']}")["points"] == resumed["points"]


@pytest.mark.parametrize(
    ("options", "status", "why"),
    [
        ("", 2, "at least one"),
        ("-p eta=1,,2", 2, "empty"),
        ("-p eat=1,2", 1, "eta?"),
        ("-p eta=1,x", 1, "at eta=x"),
    ],
)
def test_a_bad_sweep_says_why(options, status, why):
    assert why in rhocalc(f"sweep {PAIR} {options}", status)


def test_draw_shows_a_trained_network():
    weight = rhocalc(f"run {PAIR} -p eta=0.125 --save s.json --json")["mean"]["w01"][-1]
    rhocalc("draw plastic_pair -p eta=0.125 --resume s.json -o net.dot")
    (edge,) = [line for line in Path("net.dot").read_text().splitlines() if '"0" -> "1"' in line]
    assert weight > 1 and f'synaptic_weight="{weight}"' in edge
    assert rhocalc("draw plastic_pair --json")["connections"] == 2 and Path("plastic_pair.svg").exists()
    assert "should end in" in rhocalc("draw plastic_pair -o net.gif", 2)


def test_the_version_is_the_newest_in_the_changelog():
    root = Path(__file__).parents[2]
    newest = (root / "CHANGELOG.md").read_text("utf-8").split("\n## ")[1].split()[0]
    assert tomllib.loads((root / "pyproject.toml").read_text("utf-8"))["project"]["version"] == newest
    assert CliRunner().invoke(application(), ["--version"]).output == f"rhocalc {version('rhocalc')}\n"
