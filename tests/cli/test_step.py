import json
import os
import sys
from pathlib import Path

import pexpect
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from simulate.stepped_models import PAIR, fingerprint
from typer.testing import CliRunner

import rhocalc
from rhocalc.cli.main import application
from rhocalc.cli.prompt.commands import COMMANDS, Commands
from rhocalc.files import cache_folder


@pytest.fixture(autouse=True)
def pair(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("pair.rho").write_text(PAIR)


def step(script, *options):
    return CliRunner().invoke(
        application(("step",)), ["step", "pair.rho", "--seed", "1", *options], input=script
    )


def test_the_transcript():
    expected = Path(__file__).with_name("step_transcript.txt").read_text("utf-8")
    script = [line.removeprefix("rho> ") for line in expected.splitlines() if line.startswith("rho> ")]
    result = step("\n".join(script))
    assert (result.stdout, result.exit_code) == (expected, 0)


def test_json_is_one_object():
    reply = json.loads(step("redexes\nfire 1 at 2\nprint w01\nfire 7\nrun 0.1\nrun 0.2\n", "--json").stdout)
    listing, fired, printed, refused, *_ = reply["replies"]
    assert [redex["propensity"] for redex in listing["redexes"]] == [2]
    assert (fired["weights"], printed["value"]) == ({"w[0, 1]": [1, 1.5]}, 1.5)
    assert "no redex 7" in refused["error"]["message"]
    assert reply["time"] == 2.3


def test_every_command_answers_in_json():
    script = """redexes;why 1;fire 1;step;run 1;until true;back;undo;history;find w01 == 2;follow;show term
        show weights;print 1;watch w01;unwatch;add Nil;remove net;
        set w[0, 1] = 1;save s;load s;reset;help;quit"""
    replies = json.loads(step(script.replace(";", "\n"), "--json", "--strict").stdout)["replies"]
    assert {reply["command"].split()[0] for reply in replies if "error" not in reply} == set(COMMANDS)


def test_a_strict_script_ends_at_its_first_bad_command():
    result = step("fire 7\nstep\n", "--strict")
    assert result.exit_code == 1 and "rho> step" not in result.stdout


def test_resume():
    saved = json.loads(step("step 3\nsave 'my state.json'\nstep 2\n", "--json").stdout)
    resumed = json.loads(step("step 2\n", "--json", "--resume", "my state.json").stdout)
    assert (resumed["time"], resumed["events"]) == (saved["time"], 5)


MODEL = rhocalc.parse(PAIR)
WORDS = ["1", "0", "-1", "1e308", "2.5", "at", "page", "within", "blocked", "term", "weights", "=", "w[0, 1]"]
WORDS += ["syn", "energy!()", "count(_)", ">", "w01", "[", ")", '"x"', "2i", "true", "Neuron(0)", "|", "now"]


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(st.sampled_from(sorted(set(COMMANDS) - {"save"})), st.lists(st.sampled_from(WORDS), max_size=3))
def test_any_line_is_obeyed_or_changes_nothing(tmp_path_factory, command, words):
    folder = tmp_path_factory.getbasetemp()
    commands = Commands(MODEL.start(1))
    commands.execute("step")
    before = fingerprint(commands.stepper, folder)
    try:
        reply = commands.execute(" ".join([command, *words]))
    except rhocalc.RhoError:
        assert fingerprint(commands.stepper, folder) == before
    else:
        assert "Traceback" not in repr(reply) and json.dumps(reply.as_dict())


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")  # the child only calls exec
def test_the_prompt_in_a_terminal(tmp_path):
    rhocalc.parse(PAIR).start(1).step()  # so that the kernel is compiled
    (tmp_path / "cache").mkdir()
    for kernel in cache_folder().glob("*.o"):
        (tmp_path / "cache" / kernel.name).symlink_to(kernel)
    env = {
        **os.environ,
        "TERM": "xterm",
        "PROMPT_TOOLKIT_NO_CPR": "1",
        "RHOCALC_CACHE": str(tmp_path / "cache"),
    }
    command = ["-m", "rhocalc", "step", "pair.rho", "-p", "budget=10^14"]
    with pexpect.spawn(sys.executable, command, env=env, encoding="utf-8", timeout=60) as terminal:

        def enter(keys, *answers):
            terminal.expect_exact("\x1b[?2004h")  # the prompt has taken the terminal
            terminal.send(keys)
            for answer in answers:
                terminal.expect_exact(answer)

        enter("red\t", "exes")
        terminal.send("\r")
        terminal.expect_exact("1 can fire, 0 blocked")
        enter("fire 1 at 0.5\r", "time 0.5")
        enter("back\r", "1 event undone")
        enter("\x1b[A\r", "nothing can be undone")
        enter("half a line\x03")
        enter("run 1e13\r", "\x1b[?2004l")
        terminal.expect(pexpect.TIMEOUT, timeout=1)
        terminal.sendintr()
        terminal.expect_exact("paused by Ctrl-C")
        enter("print w01 * 1000 + 1\r", "2001")
        enter("\x04")
        terminal.expect(pexpect.EOF)
    assert terminal.exitstatus == 0
    assert "+fire 1 at 0.5" in (tmp_path / "cache" / "step-history").read_text()
