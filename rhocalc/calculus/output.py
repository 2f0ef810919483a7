"""The system channels, on which a message prints a line."""

from collections.abc import Iterable

from rhocalc.calculus.printing import show
from rhocalc.calculus.processes import Send
from rhocalc.calculus.terms import Term

URIS = ("rho:io:stdout", "rho:io:stdoutAck", "rho:io:stderr", "rho:io:stderrAck")


class ErrorLine(str):
    """A line for standard error. It travels among the other lines, so that their order is kept."""

    __slots__ = ()


def printed_values(message: Send) -> tuple[Term, ...]:
    """On a channel that acknowledges, the second value is where to do so."""
    return message.values[:1] if message.channel.uri.endswith("Ack") else message.values


def line(message: Send) -> str:
    text = ", ".join(one if type(one) is str else show(one, exact=False) for one in printed_values(message))
    return ErrorLine(text) if "stderr" in message.channel.uri else text


def streams(lines: Iterable[str]) -> dict[str, list[str]]:
    """The lines as JSON has them, under "output" and "stderr"."""
    found: dict[str, list[str]] = {"output": [], "stderr": []}
    for text in lines:
        found["stderr" if type(text) is ErrorLine else "output"].append(str(text))
    return found
