"""What the decision procedure reports."""

from typing import Any, Literal, NamedTuple

from rhocalc.errors import Place, RhoError


class Problem(NamedTuple):
    kind: Literal["overlap", "gap", "not-a-refinement", "not-structural"]
    keys: tuple[str, ...]
    places: tuple[Place | None, ...]  # one for each key
    summary: str
    witness: str | None  # source text, confirmed by the matcher
    repair: str

    def as_dict(self) -> dict[str, Any]:
        return {
            "kind": self.kind,
            "keys": list(self.keys),
            "witness": self.witness,
            "message": self.summary,
            "repair": self.repair,
            "places": [
                p and {"file": p.source.name, "line": p.line, "column": p.column} for p in self.places
            ],
        }

    def error(self) -> RhoError:
        """The first key's position heads the text, and the other's follows."""
        lines = [self.summary]
        for key, place in zip(self.keys[1:], self.places[1:], strict=True):
            lines += [f"{place}: {key} is declared here", place.excerpt()] if place else []
        lines += [f"witness: {self.witness}"] * (self.witness is not None) + [f"repair: {self.repair}"]
        return RhoError("inadmissible", "\n".join(lines), self.places[0] if self.places else None)

    def __str__(self) -> str:
        return str(self.error())


class Verdict(NamedTuple):
    admissible: bool | None  # None is undecided
    depth: int | None  # of the deepest key; None if one is not structural
    problems: tuple[Problem, ...] = ()
    reason: str = ""  # what was left undecided and why, or that the list of problems was cut short
