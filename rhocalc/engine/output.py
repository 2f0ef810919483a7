"""The lines that a program prints."""

from collections.abc import Iterable

from rhocalc.calculus.printing import show
from rhocalc.calculus.processes import Send
from rhocalc.calculus.terms import Name, Term


class ErrorLine(str):
    """A line that was sent to `rho:io:stderr`. It stays among the other lines, to keep their order."""

    __slots__ = ()


def _uri(message: Send) -> str:
    return message.channel.uri if type(message.channel) is Name else ""


def printed_values(message: Send) -> tuple[Term, ...]:
    """The second value of a message that asks for an acknowledgement is the channel for that."""
    return message.values[:1] if _uri(message).endswith("Ack") else message.values


def printed_line(message: Send) -> str:
    text = ", ".join(v if type(v) is str else show(v, exact=False) for v in printed_values(message))
    return ErrorLine(text) if _uri(message).startswith("rho:io:stderr") else text


def split_output(lines: Iterable[str]) -> tuple[list[str], list[str]]:
    """The lines for standard output, and those for standard error."""
    output: list[str] = []
    errors: list[str] = []
    for line in lines:
        (errors if isinstance(line, ErrorLine) else output).append(str(line))
    return output, errors
