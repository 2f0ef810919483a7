"""The stepper's commands. Each turns one line into a call of `Stepper`."""

import re
from collections.abc import Callable
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

from rhocalc.calculus.terms import Term
from rhocalc.calculus.values import as_float, whole, wrong
from rhocalc.errors import RhoError, suggestion
from rhocalc.files import protect_inputs
from rhocalc.simulate.stepper.display import Answer, Shown, Table, figure
from rhocalc.simulate.stepper.route import Route
from rhocalc.simulate.stepper.stepper import Stepper
from rhocalc.syntax.python_values import to_python


class Command(NamedTuple):
    usage: str
    purpose: str
    arguments: re.Pattern[str]  # its groups are passed on
    act: Callable[..., Shown]


COMMANDS: dict[str, Command] = {}
_PAGE = r"(?:\s*\bpage\s+(\d{1,9}))?"
_BOUNDED = r"(.+?)(?:\s+within\s+([\w.]+))?"
_Act = Callable[..., Shown]


def _command(usage: str, arguments: str = "") -> Callable[[_Act], _Act]:
    """The method's docstring is its line of help."""

    def register(act: _Act) -> _Act:
        COMMANDS[usage.split()[0]] = Command(usage, act.__doc__ or "", re.compile(arguments), act)
        return act

    return register


class Commands:
    def __init__(self, stepper: Stepper) -> None:
        self.stepper = stepper
        self.finished = False
        self._route: Route | None = None

    def execute(self, line: str) -> Shown | None:
        """Run one line, and give its reply. A blank line or a comment has none."""
        word, *rest = line.split(maxsplit=1) or ["//"]
        if word.startswith(("//", "#")):
            return None
        command = _named("quit" if word == "exit" else word)
        given = command.arguments.fullmatch("".join(rest).strip().removesuffix(";").rstrip())
        if given is None:
            raise RhoError("syntax", f"write it as: {command.usage}")
        return command.act(self, *given.groups())

    def _whole(self, text: str, what: str) -> int:
        return whole(self.stepper.exact_value(text), what)

    def _time(self, text: str) -> float:
        return as_float(self.stepper.exact_value(text), "a time")

    @_command("redexes [KEY] [blocked] [page N]", rf"(.+?)??\s*(\bblocked)?{_PAGE}")
    def redexes(self, key: str | None, blocked: str | None, page: str | None) -> Shown:
        """List what can fire and what is blocked. KEY is as in syn or syn[0, _]."""
        return self.stepper.redexes(key, blocked=bool(blocked) or None, page=int(page or 1))

    @_command("fire N [at T]", r"(\d{1,18})(?:\s+at\s+(.+))?")
    def fire(self, number: str, at: str | None) -> Shown:
        """Fire redex N, at time T or after a random wait."""
        return self.stepper.fire(int(number), None if at is None else self._time(at))

    @_command("step [N]", "(.+)?")
    def step(self, events: str | None) -> Shown:
        """Let N random events happen; by default one."""
        return self.stepper.step(self._whole(events or "1", "a number of events"))

    @_command("run T", "(.+)")
    def run(self, span: str) -> Shown:
        """Run for T more units of time."""
        if (length := self._time(span)) < 0:
            raise wrong("a length of time", "0 or more", self.stepper.exact_value(span))
        # Added as decimals, so that three runs of 0.1 end at the 0.3 of an `at 0.3`.
        end = Fraction(str(self.stepper.time)) + Fraction(str(length))
        return self.stepper.advance(max(self.stepper.time, float(min(end, Fraction(1e308)))))

    @_command("until CONDITION [within N]", _BOUNDED)
    def until(self, condition: str, bound: str | None) -> Shown:
        """Run until the condition holds, for at most N events; by default a million."""
        return self.stepper.until(condition, *[self._whole(bound, "the bound")] if bound else ())

    @_command("back [N]", "(.+)?")
    def back(self, steps: str | None) -> Shown:
        """Undo N events; by default one. A move with no event, such as add, counts as one."""
        return self.stepper.back(self._whole(steps or "1", "a number of steps"))

    @_command("undo")
    def undo(self) -> Shown:
        """Undo the whole of the last move."""
        return self.stepper.undo()

    @_command("history [page N]", _PAGE)
    def history(self, page: str | None) -> Shown:
        """List the moves so far."""
        return self.stepper.history(int(page) if page else None)

    @_command("reset")
    def reset(self) -> Shown:
        """Go back to the start, with the same seed."""
        return self.stepper.reset()

    @_command("why N", r"(\d{1,18})")
    def why(self, number: str) -> Shown:
        """Show which key claims redex N, and work out its propensity."""
        return self.stepper.why(int(number))

    @_command("find CONDITION [within N]", _BOUNDED)
    def find(self, condition: str, bound: str | None) -> Shown:
        """Find a shortest firing sequence to the condition, among N configurations; by default 20,000."""
        self._route = self.stepper.find(condition, *[self._whole(bound, "the bound")] if bound else ())
        return self._route

    @_command("follow")
    def follow(self) -> Shown:
        """Fire the sequence that find last found."""
        if self._route is None:
            raise RhoError("model", "there is nothing to follow until `find` has found a sequence")
        return self.stepper.follow(self._route)

    @_command("show term|weights [TEXT] [page N]", rf"(term|weights)\b\s*(.*?){_PAGE}")
    def show(self, what: str, text: str, page: str | None) -> Shown:
        """List the parts of the term, or the weights and traces; only those with TEXT in them."""
        return (self.stepper.term if what == "term" else self.stepper.weights).page(int(page or 1), text)

    @_command("print EXPR", "(.+)")
    def print(self, expression: str) -> Shown:
        """Work out anything that an observable could be, such as count(x) or w[0, 1]."""
        return _value("", self.stepper.exact_value(expression))

    @_command("watch EXPR", "(.+)")
    def watch(self, expression: str) -> Shown:
        """Print it after every move."""
        return _value(f"{expression} = ", self.stepper.watch(expression))

    @_command("unwatch [EXPR]", "(.+)?")
    def unwatch(self, expression: str | None) -> Shown:
        """Stop watching it, or everything."""
        self.stepper.unwatch(expression)
        return Answer()

    @_command("add PROCESS", "(.+)")
    def add(self, process: str) -> Shown:
        """Put a process beside the term."""
        return self.stepper.add(process)

    @_command("remove NAMESPACE", "(.+)")
    def remove(self, namespace: str) -> Shown:
        """Discard the messages on some channels, as in remove @[*net, _, 3]."""
        return self.stepper.remove(namespace)

    @_command("set WEIGHT = EXPR", r"([\w']+(?:\[.*?\])?)\s*:?=(?!=)\s*(.+)")
    def set(self, entry: str, expression: str) -> Shown:
        """Write a weight or a trace, as in set w[0, 1] = 2."""
        return self.stepper.set(entry, expression)

    @_command("save FILE", "(.+)")
    def save(self, file: str) -> Shown:
        """Save the configuration, the time and the generator."""
        protect_inputs(path := _path(file), ["/dev/stdin"])  # the script, if one is redirected in
        self.stepper.save(path)
        return Answer(f"saved {path}", saved=str(path))

    @_command("load FILE", "(.+)")
    def load(self, file: str) -> Shown:
        """Take up a saved state."""
        return self.stepper.load(_path(file))

    @_command("help [COMMAND]", r"(\w+)?")
    def help(self, name: str | None) -> Shown:
        """List the commands."""
        rows = [
            (command.usage, command.purpose) for command in ([_named(name)] if name else COMMANDS.values())
        ]
        return Answer(Table("lw", (), rows), help=dict(rows))

    @_command("quit")
    def quit(self) -> Shown:
        """Leave. So does Ctrl-D."""
        self.finished = True
        return Answer()


def _named(word: str) -> Command:
    if word not in COMMANDS:
        hint = suggestion(word, COMMANDS) or "; `help` lists them"
        raise RhoError("syntax", f"there is no command {word[:40]!r}{hint}")
    return COMMANDS[word]


def _value(prefix: str, value: Term | None) -> Answer:
    if value is None:
        return Answer(f"{prefix}undefined", value=None)
    return Answer(prefix + figure(value), value=to_python(value))


def _path(text: str) -> Path:
    quoted = len(text) > 1 and text[0] == text[-1] and text[0] in "\"'"
    try:
        if "\0" in text:
            raise RuntimeError
        return Path(text[1:-1] if quoted else text).expanduser()
    except RuntimeError:
        raise RhoError("io", f"{text!r} is not a file's name") from None
