"""Terms and formulae of the calculus as Python values.

>>> Term("a!(1) | b!()") == Term("b!()") | Term("a!(1)")
True
"""

from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, Self

from rhocalc import limits
from rhocalc.calculus import terms
from rhocalc.calculus.printing import indexed, printed
from rhocalc.calculus.processes import parallel, parts
from rhocalc.calculus.recursion import Definition
from rhocalc.calculus.terms import Name, Private, subterms
from rhocalc.errors import RhoError, Source, suggestion
from rhocalc.logic import formulae
from rhocalc.logic.whole_term import solutions
from rhocalc.syntax import phrases
from rhocalc.syntax.latex import latex
from rhocalc.syntax.program import PROCESS_OVERRIDE, Program, Written, elaborate
from rhocalc.syntax.python_values import from_python, to_python
lazy from rhocalc.simulate.successors import firings
lazy from rhocalc.theory.admissibility import require


@cache
def _no_model() -> Program:
    return elaborate(Source("<no model>", ""), Path(), {})


class _Phrase:
    """What terms and formulae share: equality up to congruence, and text."""

    __slots__ = ("_program", "_tree")
    _program: Program | None
    _tree: terms.Term

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, _Phrase):
            return NotImplemented
        with limits.nesting():
            return bool(self._tree == other._tree)

    def __hash__(self) -> int:
        with limits.nesting():
            return hash(self._tree)

    def __str__(self) -> str:
        return printed(self._tree)[0]

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self)!r})"

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def latex(self) -> str:
        """Its text for math mode."""
        return latex(str(self))

    def _repr_latex_(self) -> str:
        return f"${self.latex()}$"


class Formula(_Phrase):
    """A formula, as a key has one. The identifiers in `variables` bind, and all others are values."""

    __slots__ = ("_variables",)
    _tree: formulae.Formula

    def __init__(self, text: str, *variables: str, program: Program | None = None) -> None:
        self._program = program
        self._tree, self._variables = phrases.formula(
            program or _no_model(), text, variables, program is None
        )


class Step(NamedTuple):
    """One way for a term to move. `rate` is the total over the redexes that lead there under this key."""

    key: str  # with its indices, as in "syn[0, 1]"
    rate: float  # for an instant key, the weight with which it is chosen
    term: Term
    is_instant: bool


class Term(_Phrase):
    """A process or a value. Two are equal when they are structurally congruent.

    In `Term(text)`, each identifier that nothing binds is a channel. `Model.term(text)` reads the text under
    a model's declarations instead.
    """

    __slots__ = ()

    def __init__(self, text: str, *, program: Program | None = None) -> None:
        self._program = program
        self._tree = phrases.process(program or _no_model(), text, program is None)

    @classmethod
    def of(cls, tree: terms.Term, program: Program | None) -> Self:
        """Wrap a term of the `calculus` package."""
        term = cls.__new__(cls)
        term._tree, term._program = tree, program
        return term

    def __str__(self) -> str:
        text, names = printed(self._tree)
        undeclared = _undeclared(names, self._program)
        return _under_new({word: name for word, name in undeclared.items() if getattr(name, "uri", "")}, text)

    def __reduce__(self) -> tuple[Any, ...]:
        if self._program is None:
            return Term, (str(self),)
        program = self._program
        return _reread, (
            str(self),
            program.sources[-1],
            program.scope.folder,
            program.overrides,
            program.files,
        )

    def __or__(self, other: Term) -> Term:
        if not isinstance(other, Term):
            return NotImplemented
        return Term.of(parallel([(self._tree, 1), (other._tree, 1)]), _common(self, other))

    @property
    def parts(self) -> dict[Term, int]:
        """Its parallel parts, each with its number of copies. Parts that share a private name are one."""
        return {Term.of(part, self._program): count for part, count in parts(self._tree).items()}

    @property
    def value(self) -> Any:
        """The nearest plain Python value. That of a process is its text."""
        return to_python(self._tree)

    @property
    def free_names(self) -> frozenset[str]:
        """The channels that it mentions and does not bind, also through recursive defs."""
        return frozenset(self._names())

    def _names(self) -> dict[str, Name | Private]:
        _, shown = printed(self._tree)
        in_defs = {part.text: part for part in subterms(self._tree) if type(part) is Name}
        return in_defs | shown

    def substitute(self, **values: Any) -> Term:
        """Replace free names, all at once and without capture, by terms or by values such as params take."""
        text, names = printed(self._tree)
        for name in values.keys() - self.free_names:
            hint = suggestion(name, self.free_names)
            raise RhoError("model", f"{name} is not a free name of this term{hint}")
        for definition in (part for part in subterms(self._tree) if type(part) is Definition):
            for name in {part.text for part in subterms(definition) if type(part) is Name} & values.keys():
                message = f"the recursive def {definition.text} holds {name}; make it a parameter of the def"
                raise RhoError("model", message)
        program = _common(self, *(value for value in values.values() if isinstance(value, Term)))
        given = {n: v._tree if isinstance(v, Term) else from_python(v, n) for n, v in values.items()}
        return Term.of(phrases.process(program or _no_model(), text, False, names | given), program)

    def match(self, formula: Formula | str, *variables: str) -> list[dict[str, Term]]:
        """Each distinct way in which the whole term satisfies a formula. There is none if it does not."""
        if isinstance(formula, str):
            formula = Formula(formula, *variables, program=self._program)
        elif variables:
            raise TypeError("a Formula has its variables already")
        program, own = _common(self, formula), formula._variables
        with limits.nesting():
            rows = dict.fromkeys(
                tuple(map(env.get, own)) for env in solutions(parts(self._tree), formula._tree)
            )
        return [
            {v.text: Term.of(value, program) for v, value in zip(own, row, strict=True) if value is not None}
            for row in rows
        ]

    def successors(self) -> list[Step]:
        """Its steps, at the model's initial weights. With no model, each redex has rate 1."""
        theory = (self._program or _no_model()).theory
        theory.require_classical()
        require(theory)
        rates: dict[tuple[str, terms.Term, bool], float] = {}
        for key, indices, propensity, result in firings(theory, self._tree):
            step = indexed(key.name, indices), result, key.is_instant
            rates[step] = rates.get(step, 0.0) + propensity
        return [
            Step(key, rate, Term.of(result, self._program), is_instant)
            for (key, result, is_instant), rate in rates.items()
        ]

    def as_program(self, program: Program) -> Program:
        """That program, with this term as its process. `Model.starting_from` is the way to use it."""
        if self._program and self._program.theory is not program.theory:
            raise ValueError("this term belongs to another model; pass its text instead")
        text, names = printed(self._tree)
        undeclared = _undeclared(names, program)
        for word, name in undeclared.items():
            if type(name) is Name and not (name.uri or name.restricted):
                raise RhoError("model", f"the model declares no channel {word}")
        return program.with_params({PROCESS_OVERRIDE: Written(_under_new(undeclared, text))})


def _undeclared(names: dict[str, Name | Private], program: Program | None) -> dict[str, Name | Private]:
    known = (program or _no_model()).scope.globals
    return {word: name for word, name in names.items() if known.get(word) is not name}


def _under_new(names: dict[str, Name | Private], text: str) -> str:
    binders = [f"{word}(`{n.uri}`)" if type(n) is Name and n.uri else word for word, n in names.items()]
    return f"new {', '.join(binders)} in {{ {text} }}" if binders else text


def _reread(text: str, *model: Any) -> Term:
    return Term(text, program=elaborate(*model))


def _common(*phrases: _Phrase) -> Program | None:
    """The model that these are read under, if any is."""
    programs = {phrase._program.theory: phrase._program for phrase in phrases if phrase._program}
    if len(programs) > 1:
        raise ValueError("these terms belong to different models; read both with one model's `term`")
    return next(iter(programs.values()), None)
