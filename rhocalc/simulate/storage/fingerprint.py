"""Telling whether a saved state belongs to a model. Params, observables and `at`s are free to differ."""

import re
from collections.abc import Iterable
from hashlib import blake2b
from typing import NamedTuple

from rhocalc.calculus.graphs import Graph
from rhocalc.calculus.printing import shortened, show
from rhocalc.calculus.processes import Scope, written
from rhocalc.calculus.terms import Term, subterms
from rhocalc.syntax.parser import Syntax, parse
from rhocalc.syntax.program import Program
from rhocalc.theory.keys import assignments

FIRST_TERM = "the process"
_NAMED = ("key", "weight", "trace", "update")
_UNNAMED = ("default", "capacity", "geometry")
_LAYOUT = re.compile(r'("(?:\\.|[^"\\])*")|\s+|//[^\n]*|/\*[\s\S]*?\*/')  # but not inside a string


class Fingerprint(NamedTuple):
    source: str  # a digest of the model's files
    declarations: dict[str, str]  # a digest of each, as written
    start: dict[str, str]  # a digest of each thing that a state replaces, with the params worked in
    params: dict[str, str]

    def objection(self, saved: Fingerprint) -> str:
        """Why a state with that fingerprint does not belong here, or nothing."""
        if (self.source, self.params) == (saved.source, saved.params):
            return ""  # even if another release parses or prints it differently
        if changed := _differing(self.declarations, saved.declarations):
            verdicts = [
                f"{what} is new"
                if what not in saved.declarations
                else f"{what} {'differs' if what in self.declarations else 'is missing'}"
                for what in changed
            ]
            return _some(verdicts)
        if changed := _differing(self.start, saved.start):
            then = [
                f"{name} = {saved.params[name]}"
                for name in _differing(self.params, saved.params)
                if name in saved.params
            ]
            return f"{changed[0]} differs" + (f" (it was saved with {_some(then)})" if then else "")
        return ""


def fingerprint(program: Program, process: Iterable[str]) -> Fingerprint:
    """`process` is the text of each part of the first term."""
    wordings: dict[str, list[str]] = {}
    for source in program.sources:
        for node in parse(source, "file").children:
            kind = str(getattr(node, "data", ""))
            if kind in _NAMED or kind in _UNNAMED:
                what = f"the {kind} {node.children[0]}" if kind in _NAMED else f"the {kind}"
                wordings.setdefault(what, []).append(_wording(node, source.text))
    theory = program.theory
    start = {FIRST_TERM: _digest(process)}
    for key in theory.all_keys:
        for step in assignments(key.update):
            if step.target.kind == "weight":
                table = theory.tables[step.target.subject]
                start[f"the starting value of {table.name}"] = _digest([show(table.value)])
    return Fingerprint(
        _digest({source.text for source in (*program.sources, *program.files.values())}),
        {what: _digest(texts) for what, texts in wordings.items()},
        start,
        {name: _value(value) for name, value in program.params.items()},
    )


def keeps_order(term: Term) -> bool:
    """Whether some `new` in a term is printed as it was written, and not narrowed."""
    return any(type(part) is Scope for one in subterms(term) for part, _ in written(one))


def _wording(node: Syntax, text: str) -> str:
    """A declaration without its layout and comments. Its tree would change with the grammar."""
    tokens = list(node.scan_values(lambda token: token is not None))
    span = text[min(token.start_pos for token in tokens) : max(token.end_pos for token in tokens)]
    return _LAYOUT.sub(lambda found: found[1] or "", span).rstrip("()[]{};")


def _digest(texts: Iterable[str]) -> str:
    return blake2b("\n".join(sorted(texts)).encode(), digest_size=8).hexdigest()


def _value(value: Term) -> str:
    if type(value) is Graph:
        return f"a graph ({_digest([repr((value.post, value.attributes))])})"
    text = show(value)
    return text if len(text) <= 60 else f"{shortened(text, 40)} ({_digest([text])})"


def _differing(one: dict[str, str], other: dict[str, str]) -> list[str]:
    return [name for name in one | other if one.get(name) != other.get(name)]


def _some(clauses: list[str]) -> str:
    return ", ".join(clauses[:4]) + (f" and {len(clauses) - 4} more" if len(clauses) > 4 else "")
