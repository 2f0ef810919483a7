"""`rhocalc theories` and `rhocalc anticipate`."""

import json

import pytest
from typer.testing import CliRunner

from rhocalc.cli.main import application
from rhocalc.syntax.imports import shipped


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "rhyme.txt").write_text("one two three.\n" * 20 + "[red] four", encoding="utf-8")
    (tmp_path / "blank.txt").write_text(" \n", encoding="utf-8")
    (tmp_path / "binary.txt").write_bytes(b"\xff\xfe")


def command(*words):
    return CliRunner().invoke(application((words[0],)), words, catch_exceptions=False)


def reply(*words):
    return json.loads(command(*words, "--json").stdout)


def test_each_theory_is_listed_with_a_whole_sentence():
    listed = reply("theories")["theories"]
    assert [one["name"] for one in listed] == [*shipped()]
    assert all(one["summary"][0].isupper() and one["summary"].endswith(".") for one in listed)
    assert all(one["summary"] in command("theories").stdout for one in listed)


def test_a_copy_runs_and_is_never_overwritten(tmp_path):
    assert command("theories", "stdp").exit_code == 0
    copy = tmp_path / "stdp.rho"
    assert reply("run", "stdp.rho", "--seed", "1") == reply("run", "stdp", "--seed", "1")
    copy.write_text("edited")
    assert "already exists" in reply("theories", "stdp")["error"]["message"]
    assert command("theories", "hebbian", "stdp.rho").exit_code == 1
    assert copy.read_text() == "edited"


def test_anticipate_shows_what_follows():
    answer = reply("anticipate", "rhyme.txt")
    assert (answer["ticks"], answer["tokens"], answer["rare"]) == (84, 8, 0)
    assert [next(iter(answer["anticipated"][cue])) for cue in ("one", "two", ".")] == ["two", "three", "one"]
    assert "'two'" in command("anticipate", "rhyme.txt", "--after", "one").stdout
    letters = reply("anticipate", "rhyme.txt", "--characters", "--after", "w", "--top", "1")
    assert {cue: [*row] for cue, row in letters["anticipated"].items()} == {"w": ["o"]}


def test_anticipate_says_when_rare_tokens_share_cells():
    words = ("anticipate", "rhyme.txt", "-p", "cells=6", "--after", "red")
    assert reply(*words)["rare"] == 3
    assert "3 rarest" in command(*words).stdout


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (("theories", "hebian"), "did you mean hebbian"),
        (("theories", "stdp", "missing/stdp.rho"), "cannot write"),
        (("anticipate", "missing.txt"), "cannot read"),
        (("anticipate", "blank.txt"), "no tokens"),
        (("anticipate", "binary.txt"), "is UTF-16; save it as UTF-8"),
        (("anticipate", "rhyme.txt", "--after", "thre"), "did you mean three"),
        (("anticipate", "rhyme.txt", "-p", "cells=1"), "raise the param cells"),
    ],
)
def test_bad_input_is_refused(words, complaint):
    assert command(*words).exit_code == 1
    assert complaint in reply(*words)["error"]["message"]
