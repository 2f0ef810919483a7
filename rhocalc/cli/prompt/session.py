"""Where the stepper's commands come from: a person at a terminal, or a script."""

import io
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

lazy from prompt_toolkit import PromptSession
lazy from prompt_toolkit.history import FileHistory, History, InMemoryHistory
lazy from prompt_toolkit.lexers import PygmentsLexer
lazy from rich.console import Group

from rhocalc.cli.common import console, print_json
from rhocalc.cli.prompt.commands import Commands
from rhocalc.errors import RhoError
from rhocalc.files import cache_folder
from rhocalc.simulate.stepper.changes import Change
from rhocalc.simulate.stepper.display import Answer, Shown, figure
lazy from rhocalc.cli.prompt.completion import Completions
lazy from rhocalc.editor.lexer import RhoLexer, coloured

PROMPT = "rho> "


def run_prompt(commands: Commands, file: str) -> None:
    screen = console()
    session = PromptSession[str](
        PROMPT,
        history=_history(),
        completer=Completions(commands.stepper.program),
        lexer=PygmentsLexer(RhoLexer),
        complete_while_typing=False,
    )
    screen.print(_greeting(commands, file, " Type help for the commands."))
    while not commands.finished:
        try:
            line = session.prompt()
        except KeyboardInterrupt:
            continue
        except EOFError:
            return
        try:
            for one in line.splitlines():  # several may have been pasted
                if (reply := commands.execute(one)) is not None:
                    screen.print(Group(*reply.rendered(screen.width, coloured)))
        except RhoError as error:
            screen.print(_complaint(error), style="red")
        except KeyboardInterrupt:
            screen.print("interrupted")


def run_script(commands: Commands, file: str, as_json: bool, strict: bool) -> int:
    """Run the commands on standard input, and give the exit status. The output reads as a session would."""
    replies: list[dict[str, Any]] = []
    status = 0
    if not as_json:
        print(repr(_greeting(commands, file, "")))
    try:
        for line in _script():
            if not as_json:
                print(PROMPT + line, flush=True)
            reply: Shown | None
            try:
                reply = commands.execute(line)
            except RhoError as error:
                reply, status = _complaint(error), int(strict)
            if reply is not None and as_json:
                replies.append({"command": line, **reply.as_dict()})
            elif reply is not None and (text := repr(reply)):
                print(text, flush=True)
            if isinstance(reply, Change) and reply.stop == "interrupted":
                raise KeyboardInterrupt
            if status or commands.finished:
                break
    except KeyboardInterrupt:
        status = 130
    if as_json:
        failure = {"error": replies[-1]["error"]} if status == 1 else {}
        print_json(
            {**commands.stepper.as_dict(), "output": commands.stepper.opening, "replies": replies, **failure}
        )
    return status


def _script() -> Iterator[str]:
    if isinstance(sys.stdin, io.TextIOWrapper):
        sys.stdin.reconfigure(encoding="utf-8-sig", errors="replace")
    return filter(None, map(str.strip, sys.stdin))


def _greeting(commands: Commands, file: str, advice: str) -> Answer:
    stepper = commands.stepper
    return Answer(
        f"{file} at time {figure(stepper.time)}, with seed {stepper.seed}.{advice}", *stepper.opening
    )


def _complaint(error: RhoError) -> Answer:
    return Answer(f"error: {error}", error={"kind": error.kind, "message": error.message})


def _history() -> History:
    with suppress(OSError):
        cache_folder().mkdir(parents=True, exist_ok=True)
        (path := cache_folder() / "step-history").open("a").close()
        return FileHistory(path)
    return InMemoryHistory()
