"""`rhocalc quantum`."""

import csv
import json

import pytest
from typer.testing import CliRunner

from rhocalc.cli.main import application


def command(line):
    return CliRunner().invoke(application(("quantum",)), ["quantum", *line.split()], catch_exceptions=False)


def reply(line):
    return json.loads(command(f"{line} --json").stdout)


@pytest.mark.parametrize("how", ["", "--runs 50 --seed 3"])
def test_the_files_hold_what_is_reported(how, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    answer = reply(f"tunnelling --until 2 --points 5 --out q.csv --plot q.svg {how}")
    rows = list(csv.DictReader((tmp_path / "q.csv").read_text().splitlines()))
    assert [float(row["learned"]) for row in rows] == answer["mean"]["learned"]
    assert (answer["dimension"], answer["classical"]) == (18, False)
    assert "classical shadow" in (tmp_path / "q.svg").read_text()
    assert f"{answer['mean']['learned'][-1]:.6g}" in command(f"tunnelling --until 2 --points 5 {how}").stdout


def test_a_model_without_equations_is_called_classical():
    assert "no equation is withheld, so the model is classical" in command("plastic_pair --until 1").stdout
    assert reply("plastic_pair --long-time")["long_time"]["mean"] == pytest.approx({"w01": 2})
    assert reply("plastic_pair --until 2 --jumps key")["deviation"] > 0.01


@pytest.mark.parametrize(
    "options",
    ["", "--until -1", "--until nan", "--until 1 --runs 0", "--long-time --runs 5", "--until 1 --spike fire"],
)
def test_a_bad_command_line_has_status_2(options):
    assert command(f"tunnelling {options}").exit_code == 2


@pytest.mark.parametrize(
    ("line", "kind"),
    [
        ("stdp --until 1", "not-finite"),
        ("tunnelling --until 1 --max-states 5", "limit"),
        ("tunnelling --until 1 --runs 5 --spike fir", "model"),
        ("tunnelling --until 1 --runs 5 --spike fire[0] --jumps key", "model"),
        ("tunnelling --until 1 -p h=1i", "model"),
    ],
)
def test_a_refusal_has_its_kind(line, kind):
    assert reply(line)["error"]["kind"] == kind
