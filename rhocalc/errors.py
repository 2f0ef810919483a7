"""The one root exception, and the place in a source file that it points at."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Literal, NamedTuple
lazy from difflib import get_close_matches

Kind = Literal["syntax", "model", "inadmissible", "runtime", "limit", "not-finite", "quantum-only", "io"]


class Source(NamedTuple):
    name: str
    text: str


class Place(NamedTuple):
    source: Source
    offset: int

    @property
    def line(self) -> int:
        return self.source.text.count("\n", 0, self.offset) + 1

    @property
    def column(self) -> int:
        return self.offset - self.source.text.rfind("\n", 0, self.offset)

    def __str__(self) -> str:
        return f"{self.source.name}:{self.line}:{self.column}"

    def excerpt(self) -> str:
        """The line, cut to a screen's width, above a caret."""
        skipped = max(0, self.column - 61)
        line = self.source.text.split("\n")[self.line - 1][skipped : skipped + 100]
        shown = "".join(c if c.isprintable() else " " for c in line)
        return f"  {shown}\n  {' ' * (self.column - 1 - skipped)}^"


class RhoError(Exception):
    """Anything wrong with a model, a file or a query, or a limit reached."""

    def __init__(self, kind: Kind, message: str, place: Place | None = None) -> None:
        super().__init__(kind, message, place)
        self.kind = kind
        self.message = message
        self.place = place

    def at(self, place: Place | None) -> RhoError:
        """This error, placed here unless it already has a more exact place."""
        return type(self)(self.kind, self.message, self.place or place)

    def during_run(self, context: str = "") -> RhoError:
        """This error as a run reports it: a fault in the model becomes a `runtime` one."""
        kind = "runtime" if self.kind == "model" else self.kind
        return RhoError(kind, f"{context}: {self.message}" if context else self.message, self.place)

    def __str__(self) -> str:
        if self.place is None:
            return self.message
        first, _, rest = self.message.partition("\n")
        return f"{self.place}: {first}\n{self.place.excerpt()}\n{rest}".rstrip()


@contextmanager
def placed(place: Place | None) -> Iterator[None]:
    """Give this place to an error that has none."""
    try:
        yield
    except RhoError as error:
        raise error.at(place) from None


def suggestion(word: str, known: Iterable[str]) -> str:
    """A clause that offers the nearest known word, or nothing."""
    folded = {candidate.casefold(): candidate for candidate in known}
    nearest = get_close_matches(word.casefold(), folded, n=1, cutoff=0.5)
    return f"; did you mean {folded[nearest[0]]}?" if nearest else ""
