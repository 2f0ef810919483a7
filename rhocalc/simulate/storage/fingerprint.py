"""Tells whether a saved state belongs to a model, and whether it would hide a change to a param."""

from collections.abc import Collection, Iterable
from functools import cached_property
from hashlib import blake2b
from typing import NamedTuple

from rhocalc.calculus.graphs import Graph
from rhocalc.calculus.printing import shortened, show
from rhocalc.calculus.processes import Scope, written
from rhocalc.calculus.terms import Term, subterms
from rhocalc.errors import Source
from rhocalc.simulate.storage.outline import PROCESS, Declaration, Outline
from rhocalc.syntax.program import Program
from rhocalc.syntax.released import as_released
from rhocalc.theory.keys import assignments
from rhocalc.theory.theory import Intervention

FIRST_TERM = "the process"
_THEORY = ("key", "weight", "trace", "update", "default", "capacity", "geometry")


class Fingerprint(NamedTuple):
    source: str  # a digest of the model's files
    declarations: dict[str, str]  # a digest of each, as written
    defs: dict[str, str]  # the same for the defs that those or the process use
    start: dict[str, str]  # a digest of each thing that a state replaces, with the params worked in
    params: dict[str, str]


class Identity:
    """A model, as saved states know it. `process` is the text of each part of its first term."""

    def __init__(self, program: Program, process: Iterable[str]) -> None:
        self._program = program
        self._outline = Outline(program.sources)
        theory, start = program.theory, {FIRST_TERM: _digest(process)}
        for step in assignments(*(key.update for key in theory.all_keys)):
            if step.target.kind == "weight":
                table = theory.tables[step.target.subject]
                start[f"the starting value of {table.name}"] = _digest([show(table.value)])
        params = {name: _value(value) for name, value in program.params.items()}
        source = _source_digest([*program.sources, *program.files.values()])
        self.fingerprint = Fingerprint(source, *_wordings(self._outline), start, params)

    @cached_property
    def _released(self) -> Fingerprint:
        """The fingerprint with each shipped theory in its earlier text."""
        sources = list(map(as_released, self._program.sources))
        if sources == self._program.sources:
            return self.fingerprint
        source = _source_digest([*sources, *map(as_released, self._program.files.values())])
        return Fingerprint(
            source, *_wordings(Outline(sources)), self.fingerprint.start, self.fingerprint.params
        )

    def difference(self, saved: Fingerprint) -> str:
        """Why a state with that fingerprint is of another model, or nothing."""
        here, params = self.fingerprint, self._changed_params(saved)
        if not params and saved.source in (here.source, self._released.source):
            return ""  # even if another release parses or prints it differently
        if (edits := _edits(here, saved)) and _edits(self._released, saved):
            return _some(edits)
        if changed := _differing(here.start, saved.start):
            then = [f"{name} = {saved.params[name]}" for name in params]
            return f"{changed[0]} differs" + (f" (it was saved with {_some(then)})" if then else "")
        return ""

    def hidden_param(self, saved: Fingerprint, tables: Collection[str], pending: list[Intervention]) -> str:
        """Why a changed param would be ignored, given the state's weight tables and its `at`s to come."""
        outline, params = self._outline, self._changed_params(saved)

        def complaint(names: set[str], why: str) -> str:
            hidden = [name for name in params if name in names]
            then = _some([f"{name} = {saved.params[name]}" for name in hidden])
            return f"it was saved with {then}, and a new value would be ignored: {why}" if hidden else ""

        for table in outline.of("weight") if params else ():
            why = f"the saved weights take the place of the starting value of {table.name}"
            if table.name in tables and (found := complaint(outline.used_by([table]), why)):
                return found
        places = {event.block.place for event in pending}
        coming = [block for block in outline.of("at") if any(map(block.contains, places))]
        live = outline.used_by([*coming, *outline.of(*_THEORY, "observe", "equation", PROCESS)])
        return complaint(outline.used_by(outline.of("at")) - live, "the `at` that uses it is in the past")

    def _changed_params(self, saved: Fingerprint) -> list[str]:
        params = self.fingerprint.params
        return [name for name, value in saved.params.items() if params.get(name, value) != value]


def keeps_order(term: Term) -> bool:
    """Whether some `new` in a term is printed as it was written, and not narrowed."""
    return any(type(part) is Scope for one in subterms(term) for part, _ in written(one))


def _wordings(outline: Outline) -> tuple[dict[str, str], dict[str, str]]:
    used = outline.used_by(outline.of(*_THEORY, PROCESS))
    return _digests(outline.of(*_THEORY)), _digests(one for one in outline.of("define") if one.name in used)


def _digests(declarations: Iterable[Declaration]) -> dict[str, str]:
    texts: dict[str, list[str]] = {}
    for one in declarations:
        texts.setdefault(one.title, []).append(one.wording)
    return {title: _digest(wordings) for title, wordings in texts.items()}


def _edits(here: Fingerprint, saved: Fingerprint) -> list[str]:
    """A def that only one side uses is left out, since whatever uses it differs too."""
    edits = [
        f"{what} is new"
        if what not in saved.declarations
        else f"{what} differs"
        if what in here.declarations
        else f"{what} is missing"
        for what in _differing(here.declarations, saved.declarations)
    ]
    return edits + [
        f"{what} differs" for what, digest in saved.defs.items() if here.defs.get(what, digest) != digest
    ]


def _source_digest(sources: Iterable[Source]) -> str:
    return _digest({source.text for source in sources})


def _digest(texts: Iterable[str]) -> str:
    return blake2b("\n".join(sorted(texts)).encode(), digest_size=8).hexdigest()


def _value(value: Term) -> str:
    if type(value) is Graph:
        return f"a graph ({_digest([value.canonical_text()])})"
    text = show(value)
    return text if len(text) <= 60 else f"{shortened(text, 40)} ({_digest([text])})"


def _differing(one: dict[str, str], other: dict[str, str]) -> list[str]:
    return [name for name in one | other if one.get(name) != other.get(name)]


def _some(clauses: list[str]) -> str:
    return ", ".join(clauses[:4]) + (f" and {len(clauses) - 4} more" if len(clauses) > 4 else "")
