"""The lines that a program prints."""

from collections.abc import Iterable


class ErrorLine(str):
    """A line that was sent to `rho:io:stderr`. It stays among the other lines, to keep their order."""

    __slots__ = ()


def line_for(uri: str, text: str) -> str:
    return ErrorLine(text) if uri.startswith("rho:io:stderr") else text


def split_output(lines: Iterable[str]) -> tuple[list[str], list[str]]:
    """The lines for standard output, and those for standard error."""
    output: list[str] = []
    errors: list[str] = []
    for line in lines:
        (errors if isinstance(line, ErrorLine) else output).append(str(line))
    return output, errors
