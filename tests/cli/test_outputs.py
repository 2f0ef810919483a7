"""Output files never replace an input, and survive a full disk and a closed pipe."""

import json
import os
import resource
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from rhocalc.cli.main import application

RHOCALC = [sys.executable, "-B", "-m", "rhocalc"]  # the limit on file size would cut bytecode files short


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("run plastic_pair --until 9 --out", "good.csv"),
        ("run plastic_pair --until 9 --events", "good.csv"),
        ("run plastic_pair --until 9 --save", "good.json"),
        ("explore plastic_pair --out", "good.drn"),
        ("explore plastic_pair --out", "good.mtx"),
    ],
)
def test_a_full_disk_leaves_the_old_file(tmp_path, command, name):
    (tmp_path / name).write_text("good")
    done = subprocess.run(
        [*RHOCALC, *command.split(), name],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)),
    )
    assert done.returncode == 1 and f"error: cannot write {name}" in done.stderr
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {name: "good"}


def test_a_closed_pipe_ends_a_run_quietly(tmp_path):
    (tmp_path / "chatty.rho").write_text(
        'new a, out(`rho:io:stdout`) in { a!!() | for (_ <= a) { out!("spike") } }'
    )
    call = [*RHOCALC, "run", "chatty.rho", "--out", "samples.csv"]
    with subprocess.Popen(call, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"spike\n"
        process.stdout.close()
        assert b"Traceback" not in process.stderr.read()
    assert [path.name for path in tmp_path.iterdir()] == ["chatty.rho"]


GRAPHML = """<graphml xmlns="http://graphml.graphdrawing.org/xmlns"><graph edgedefault="directed">
<node id="0"/><node id="1"/><edge source="0" target="1"/></graph></graphml>"""
INPUTS = {
    "net.rho": 'import neurons; import "rules.rho"; param g = graph("edges.csv"); Network()',
    "rules.rho": "channel a;",
    "edges.csv": "source,target\n0,1\n1,0\n",
    "other.csv": "source,target\n0,1\n",
    "net.graphml": GRAPHML,
}


@pytest.mark.parametrize(
    "line",
    [
        "run net.rho --until 1 --out edges.csv",
        "run net.rho --until 1 --events link.csv",
        "run net.rho --until 1 --save ./rules.rho",
        'run net.rho --until 1 -p g=graph("other.csv") --out other.csv',
        "run net.rho --until 1 --resume other.csv --out other.csv",
        'sweep net.rho --until 1 -p g=graph("edges.csv"),graph("other.csv") --out other.csv',
        "sweep net.rho --until 1 -p theta=1,2 --store rules.rho",
        'draw net.rho -p g=graph("net.graphml") --out net.graphml',
    ],
)
def test_no_output_replaces_an_input(tmp_path, monkeypatch, line):
    monkeypatch.chdir(tmp_path)
    for name, text in INPUTS.items():
        Path(name).write_text(text)
    os.symlink("edges.csv", "link.csv")
    done = CliRunner().invoke(application((line.split()[0],)), line.split(), catch_exceptions=False)
    assert done.exit_code == 2 and "would overwrite the input" in done.output
    assert {name: Path(name).read_text() for name in INPUTS} == INPUTS


def test_standard_output_is_written_to_whether_a_pipe_or_a_log(tmp_path):
    call = [*RHOCALC, "run", "plastic_pair", "--until", "1", "--seed", "1", "--json", "--out", "/dev/stdout"]
    piped = subprocess.run(call, capture_output=True, text=True, check=True).stdout
    assert piped.startswith("time,w01\n") and json.loads(piped.splitlines()[-1])["seed"] == 1
    (log := tmp_path / "log").write_text("earlier\n")
    with log.open("a") as stream:
        subprocess.run(call, stdout=stream, check=True)
    assert log.read_text() == "earlier\n" + piped


def test_a_run_that_is_killed_while_it_saves_leaves_the_old_state(tmp_path):
    (tmp_path / "state.json").write_text("good")
    script = (
        "import os; from rhocalc.cli.main import main; os.fsync = lambda _: os.kill(os.getpid(), 9); main()"
    )
    arguments = ["run", "plastic_pair", "--until", "9", "--save", "state.json"]
    done = subprocess.run([sys.executable, "-c", script, *arguments], cwd=tmp_path, capture_output=True)
    assert done.returncode == -9 and (tmp_path / "state.json").read_text() == "good"
    assert any(left.stat().st_size for left in tmp_path.glob(".*.json"))
