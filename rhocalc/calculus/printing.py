"""Terms as source text that parses back to them."""

import json
from collections.abc import Iterable
from decimal import Context, Decimal
from fractions import Fraction
from math import inf

from rhocalc import limits
from rhocalc.calculus.expressions import Copies, If, Loop, Match, Op, Probe, Ranges
from rhocalc.calculus.processes import NIL, After, Bundle, New, Par, Send, written
from rhocalc.calculus.receipts import Bind, Receipt
from rhocalc.calculus.recursion import Call
from rhocalc.calculus.terms import Constant, Display, Name, Node, Pattern, Symbol, Term
from rhocalc.calculus.values import OPERATORS, Tuple

# How tightly a piece of text binds. It is bracketed where something tighter is wanted.
PROCESS, UNIT, EXPRESSION, OPERAND, ATOM = range(5)
_SHOWN_DEPTH = 60


def show(term: Term, exact: bool = True, depth: float = inf) -> str:
    """With `exact` off, floats lose the `float(...)` that keeps them from being read back as fractions."""
    try:
        text = (globals_seen := Printer(exact, depth=depth)).term(term)
        if globals_seen.constants.isdisjoint(globals_seen.names.values()):
            return text
        return Printer(exact, globals_seen.constants, depth).term(term)
    except RecursionError:
        raise limits.too_deep() from None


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
    def __init__(self, exact: bool = True, taken: Iterable[str] = (), depth: float = inf) -> None:
        self.exact = exact
        self.depth = depth  # below this many more levels, an ellipsis stands for a term
        self.names: dict[Node, str] = {}
        self.constants: set[str] = set()
        self.in_pattern = False  # where a bare identifier would bind afresh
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
            self.constants.add(name.text)
            return name.text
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
            case Probe():
                return self._probe(term), ATOM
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

    def _number(self, value: Term) -> tuple[str, int]:
        if type(value) is complex:
            return f"{value.real!r} + {value.imag!r}i", EXPRESSION
        text = str(value)
        if type(value) is float and self.exact:
            return f"float({text})", ATOM
        if type(value) is Fraction:
            if 10 ** value.denominator.bit_length() % value.denominator:
                return f"{value.numerator} / {value.denominator}", EXPRESSION
            text = str(Context(prec=1500).divide(Decimal(value.numerator), value.denominator)).lower()
        return text, OPERAND if value < 0 else ATOM

    def _operation(self, op: Op) -> tuple[str, int]:
        if op.name == "list":
            return f"[{self.each(op.args)}]", ATOM
        if op.name not in OPERATORS:
            return f"{op.name}({self.each(op.args)})", ATOM
        first = self.term(op.args[0], ATOM)
        if op.name == "index":
            subject = first if first[-1] not in '"}' else f"({first})"
            return f"{subject}[{self.term(op.args[1])}]", ATOM
        if len(op.args) == 1:
            return ("-" + first, OPERAND) if op.name == "negate" else (f"not {first}", EXPRESSION)
        return f"{first} {op.name} {self.term(op.args[1], ATOM)}", EXPRESSION

    def _probe(self, probe: Probe) -> str:
        self.constants.add(probe.subject)
        subject = f"{probe.subject}[{self.each(probe.args)}]" if probe.args else probe.subject
        if probe.kind == "draw":
            return f"{probe.subject}({self.each(probe.args)})"
        if probe.kind in ("weight", "trace", "now"):
            return subject
        return f"{probe.kind}({subject if probe.subject else self.each(probe.args)})"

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
