"""Terms as source text that parses back to them."""

import json
from collections.abc import Iterable
from decimal import Context, Decimal
from fractions import Fraction
from itertools import batched, count
from math import inf

from rhocalc import limits
from rhocalc.calculus.collections import Map, Set, ordered
from rhocalc.calculus.expressions import Copies, If, Loop, Match, Op, Ranges, Reading
from rhocalc.calculus.operators import OPERATORS
from rhocalc.calculus.processes import NIL, After, Bundle, New, Par, Send, written
from rhocalc.calculus.receipts import Bind, Receipt
from rhocalc.calculus.recursion import Call
from rhocalc.calculus.terms import (
    Constant,
    Display,
    Name,
    Node,
    Number,
    Pattern,
    Private,
    Symbol,
    Term,
    free_in,
)
from rhocalc.calculus.values import Tuple

# How tightly a piece of text binds. It is bracketed where something tighter is wanted.
PROCESS, UNIT, EXPRESSION, OPERAND, ATOM = range(5)
_SHOWN_DEPTH = 60


def show(term: Term, exact: bool = True, depth: float = inf) -> str:
    """With `exact` off, floats lose the `float(...)` that keeps them from being read back as fractions."""
    return _written(term, exact, depth)[0]


def printed(term: Term) -> tuple[str, dict[str, Name | Private]]:
    """A term's text, and the name that each free identifier of that text stands for."""
    text, printer = _written(term, True, inf)
    private = {printer.names[name]: name for name in free_in((term,)) if type(name) is Private}
    return text, private | {word: name for name, word in printer.channels.items()}


def _written(term: Term, exact: bool, depth: float) -> tuple[str, Printer]:
    """A second pass is needed if a variable took the identifier of a constant that came after it."""
    try:
        text = (printer := Printer(exact, depth=depth)).term(term)
        if not printer.constants.isdisjoint(printer.names.values()):
            text = (printer := Printer(exact, printer.constants, depth)).term(term)
    except RecursionError:
        raise limits.too_deep() from None
    return text, printer


def brief(term: Term, width: int = 80) -> str:
    return shortened(show(term, exact=False, depth=_SHOWN_DEPTH), width)


Display.show, Display.brief = show, brief


def channel_text(channel: Term) -> str:
    return Printer(exact=False, depth=_SHOWN_DEPTH).name(channel)


def indexed(name: str, indices: Iterable[Term]) -> str:
    """As in `w[0, 1]`, or the bare name when there are no indices."""
    inside = Printer(exact=False, depth=_SHOWN_DEPTH).each(indices)
    return f"{name}[{inside}]" if inside else name


def shortened(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 1] + "…"


class Printer:
    """Writes terms, and gives distinct names and variables distinct identifiers in all that it writes."""

    def __init__(self, exact: bool = True, taken: Iterable[str] = (), depth: float = inf) -> None:
        self.exact = exact
        self.depth = depth  # below this many more levels, an ellipsis stands for a term
        self.names: dict[Node, str] = {}
        self.channels: dict[Name, str] = {}
        self.constants: set[str] = set()  # the identifiers written so far that no binder may take
        self.in_pattern = False  # where a bare identifier would bind afresh
        self._channel_words: set[str] = set()
        self._taken = dict.fromkeys(taken, 0)

    def term(self, term: Term, wanted: int = PROCESS) -> str:
        self.depth -= 1
        text, tightness = self._text(term) if self.depth >= 0 else ("…", ATOM)
        self.depth += 1
        if tightness >= wanted:
            return text
        return f"({text})" if tightness >= EXPRESSION else f"{{{text}}}"

    def value(self, term: Term, wanted: int) -> str:
        """A term inside a formula."""
        outer, self.in_pattern = self.in_pattern, False
        text = self.term(term, wanted)
        self.in_pattern = outer
        return text

    def _patterns(self, patterns: Iterable[Pattern]) -> list[str]:
        outer, self.in_pattern = self.in_pattern, True
        texts = list(map(self.name, patterns))
        self.in_pattern = outer
        return texts

    def each(self, terms: Iterable[Term]) -> str:
        return ", ".join(map(self.term, terms))

    def name(self, channel: Term) -> str:
        """A term in the place of a channel."""
        if isinstance(channel, Name | Symbol):
            return self.identifier(channel)
        if isinstance(channel, Pattern):
            text = channel.text(self)
            bare = text == "_" or text in self.constants or text in self._taken
            return text if bare and text not in ("true", "false") else f"@{{{text}}}"
        return "@" + self.term(channel, ATOM)

    def identifier(self, name: Name | Symbol) -> str:
        if isinstance(name, Name):
            if name not in self.channels:
                words = (f"{name.text}_{number}" if number > 1 else name.text for number in count(1))
                self.channels[name] = word = next(one for one in words if one not in self._channel_words)
                self._channel_words.add(word)
                self.constants.add(word)
            return self.channels[name]
        if name not in self.names:
            text = name.text
            while text in self._taken:
                self._taken[name.text] += 1
                text = f"{name.text}{self._taken[name.text]}"
            self._taken[text] = 0
            self.names[name] = text
        return self.names[name]

    def _block(self, term: Term) -> str:
        return f"{{ {self.term(term)} }}"

    def _text(self, term: Term) -> tuple[str, int]:
        match term:
            case int() | Fraction() | float() | complex():
                return self._number(term)
            case str():
                return json.dumps(term, ensure_ascii=False), ATOM
            case tuple():
                return f"[{self.each(term)}]", ATOM
            case Tuple():
                return f"({self.each(term.items)}{',' * (len(term.items) == 1)})", ATOM
            case Set():
                return f"Set({self.each(ordered(term.entries))})", ATOM
            case Map():
                return self._map((key, term.entries[key]) for key in ordered(term.entries)), ATOM
            case Name():
                return "*" + self.identifier(term), OPERAND
            case Symbol():
                return self.identifier(term), ATOM
            case Constant():
                self.constants.add(term.text)
                return term.text, ATOM
            case Pattern():
                return term.text(self), PROCESS
            case Send():
                return (
                    f"{self.name(term.channel)}{'!' * (1 + term.persistent)}({self.each(term.values)})",
                    UNIT,
                )
            case Par():
                units = [f"{n} of " * (n > 1) + self.term(part, UNIT) for part, n in written(term)]
                return (" | ".join(units), PROCESS) if units else ("Nil", ATOM)
            case Call():
                return f"{self.term(term.definition)}({self.each(term.args)})", ATOM
            case Bundle():
                rights = ("0", "-", "+", "")[2 * term.may_send + term.may_receive]
                return f"bundle{rights} {self._block(term.body)}", ATOM
            case Op():
                return self._operation(term)
            case Reading():
                return self._reading(term), ATOM
            case Loop(kind="list"):
                ranges = self._ranges(term.ranges)
                return f"[{self.term(term.body)} for {ranges}]", ATOM
            case If() if term.otherwise is not NIL and not isinstance(term.then, Send | Par | Receipt | New):
                condition, then, otherwise = (self.term(part, OPERAND) for part in term.fields())
                return f"{condition} ? {then} : {otherwise}", EXPRESSION
        return self._process(term), UNIT

    def _process(self, term: Term) -> str:
        match term:
            case Receipt():
                return self._receipt(term)
            case New():
                body = self._block(term.body)
                return f"new {', '.join(text for n, text in self.names.items() if n in term.names)} in {body}"
            case After():
                return f"after {self.term(term.delay, ATOM)} {self._block(term.body)}"
            case Copies():
                return f"{self.term(term.count, ATOM)} of {self._block(term.body)}"
            case Loop():
                return f"par ({self._ranges(term.ranges)}) {self._block(term.body)}"
            case If():
                rest = "" if term.otherwise is NIL else f" else {self._block(term.otherwise)}"
                return f"if ({self.term(term.condition, EXPRESSION)}) {self._block(term.then)}{rest}"
            case Match():
                patterns = self._patterns(case.pattern for case in term.cases)
                pairs = zip(patterns, term.cases, strict=True)
                cases = [f"{text.removeprefix('@')} => {self._block(case.body)}" for text, case in pairs]
                return f"match {self.term(term.subject, ATOM)} {{ {' '.join(cases)} }}"
        return f"<{type(term).__name__}>"

    def _number(self, value: Number) -> tuple[str, int]:
        if isinstance(value, complex):
            return f"{value.real!r} + {value.imag!r}i", EXPRESSION
        text = str(value)
        if type(value) is float and self.exact:
            return f"float({text})", ATOM
        if type(value) is Fraction:
            if 10 ** value.denominator.bit_length() % value.denominator:
                return f"{value.numerator} / {value.denominator}", EXPRESSION
            text = str(Context(prec=1500).divide(Decimal(value.numerator), value.denominator)).lower()
        return text, OPERAND if value < 0 else ATOM

    def _map(self, entries: Iterable[tuple[Term, ...]]) -> str:
        return f"{{{', '.join(f'{self.term(key, OPERAND)}: {self.term(value)}' for key, value in entries)}}}"

    def _operation(self, op: Op) -> tuple[str, int]:
        if op.name == "list":
            return f"[{self.each(op.args)}]", ATOM
        if op.name == "map":
            return self._map(batched(op.args, 2, strict=True)), ATOM
        notation = OPERATORS[op.name].notation
        if notation == "constant":
            self.constants.add(op.name)
            return op.name, ATOM
        if notation == "function" or op.name == "set":
            return f"{'Set' if op.name == 'set' else op.name}({self.each(op.args)})", ATOM
        first = self.term(op.args[0], ATOM)
        if notation == "method":
            return f"{first}{op.name}({self.each(op.args[1:])})", ATOM
        if op.name == "index":
            subject = first if first[-1] not in '"}' else f"({first})"
            return f"{subject}[{self.term(op.args[1])}]", ATOM
        if len(op.args) == 1:
            return ("-" + first, OPERAND) if op.name == "negate" else (f"not {first}", EXPRESSION)
        return f"{first} {op.name} {self.term(op.args[1], ATOM)}", EXPRESSION

    def _reading(self, reading: Reading) -> str:
        self.constants.add(reading.subject)
        subject = f"{reading.subject}[{self.each(reading.args)}]" if reading.args else reading.subject
        if reading.kind == "draw":
            return f"{reading.subject}({self.each(reading.args)})"
        if reading.kind in ("weight", "trace", "now"):
            return subject
        return f"{reading.kind}({subject if reading.subject else self.each(reading.args)})"

    def _ranges(self, ranges: Ranges) -> str:
        pairs = zip(ranges.variables, ranges.sources, strict=True)
        text = ", ".join(f"{self.identifier(v)} in {self.term(source, EXPRESSION)}" for v, source in pairs)
        condition = self.term(ranges.condition, EXPRESSION)
        return text if condition == "true" else f"{text} if {condition}"

    def _receipt(self, receipt: Receipt) -> str:
        if not receipt.arms:
            return "for (_ <= any 1 of []) { Nil }"
        groups = [" & ".join(self._bind(b, receipt.persistent) for b in arm.binds) for arm in receipt.arms]
        if receipt.persistent or len(groups) == 1:
            return f"for ({' ; '.join(groups)}) {self._block(receipt.arms[0].body)}"
        arms = [
            f"{group} => {self._block(arm.body)}" for group, arm in zip(groups, receipt.arms, strict=True)
        ]
        return f"select {{ {'  '.join(arms)} }}"

    def _bind(self, bind: Bind, persistent: bool) -> str:
        patterns = "_" if bind.patterns is None else ", ".join(self._patterns(bind.patterns))
        if bind.patterns and patterns == "_":
            patterns = "@_"
        if bind.as_list is not None:
            *first, rest = self._patterns((*bind.as_list.fields()[0], bind.as_list.fields()[1]))
            patterns = f"{', '.join(first)} ...{rest}".lstrip()
        arrow = "<=" if persistent else "<<-" if bind.peek else "<-"
        if bind.threshold is None:
            return f"{patterns} {arrow} {self.name(bind.channel)}".lstrip()
        source = f"any {self.term(bind.threshold, ATOM)} of {self.term(bind.channel, ATOM)}"
        return f"{patterns} {arrow} {source}".lstrip()
