"""Parse trees to terms. This resolves names and evaluates nothing, so a dead branch costs nothing."""

import json
from collections.abc import Callable
from typing import Any

from lark import Token

from rhocalc import limits
from rhocalc.calculus.collections import Collection
from rhocalc.calculus.expressions import Case, Copies, If, Let, Loop, Match, Op, Ranges
from rhocalc.calculus.operators import OPERATORS
from rhocalc.calculus.processes import NIL, After, Bundle, New, Par, Send, parallel, restrict
from rhocalc.calculus.receipts import Receipt
from rhocalc.calculus.recursion import Call, Definition
from rhocalc.calculus.terms import (
    FALSE,
    READY,
    TRUE,
    Compound,
    Name,
    Term,
    Var,
    channel,
    free_in,
    is_closed,
    takes_draws,
)
from rhocalc.calculus.values import Tuple, numeral, wrong
from rhocalc.errors import Place, RhoError, placed, suggestion
from rhocalc.logic.formulae import ANYTHING, Capture
from rhocalc.syntax.elaboration import formulae, readings, receipts
from rhocalc.syntax.elaboration.scope import EMPTY_MAP, Declared, Scope
from rhocalc.syntax.parser import Syntax
lazy from rhocalc.formats.graph_files import read_graph

FUNCTIONS = [name for name, row in OPERATORS.items() if row.notation == "function"]
METHODS = [name.removeprefix(".") for name, row in OPERATORS.items() if row.notation == "method"]
_UNSUPPORTED = dict.fromkeys(
    ("toByteArray", "toUtf8Bytes", "hexToBytes", "bytesToHex"),
    "Rholang's byte arrays are not supported; use a string",
)
PRINTERS = ("rho:io:stdout", "rho:io:stdoutAck", "rho:io:stderr", "rho:io:stderrAck")
WRITTEN_OUT = 10_000_000
SHORT_CHAIN = 24  # operands; a longer chain is regrouped


def term(node: Syntax, scope: Scope) -> Term:
    if not isinstance(node, Token):
        elaborated: Term = _RULES[node.data](scope, *node.children)
        return elaborated
    if node.type == "NAME":
        meaning = scope.meaning(node)
        return meaning if _is_value(node, meaning, scope) else readings.named(node, (), scope)
    try:
        return numeral(node) if node.type == "NUMBER" else _string(node)
    except RhoError as error:
        raise error.at(scope.place(node)) from None


def terms(args: Syntax, scope: Scope) -> tuple[Term, ...]:
    return tuple([term(arg, scope) for arg in args.children]) if args else ()


def shared(node: Syntax, scope: Scope) -> Term:
    """A term that gets a name. Each use repeats it, so a chain of such names can double at every link."""
    sizes: dict[int, int] = {}

    def size(part: Any) -> int:
        if isinstance(part, tuple):
            return sum(map(size, part))
        if not (isinstance(part, Compound) and part.free):
            return 1
        if id(part) not in sizes:
            sizes[id(part)] = 1 + size(part.fields())
        return sizes[id(part)]

    found = term(node, scope)
    if size(found) > WRITTEN_OUT:
        raise scope.error(node, f"written out, this has more than {WRITTEN_OUT:,} parts", "limit")
    return found


def ranges(node: Syntax, scope: Scope) -> tuple[Ranges, Scope]:
    *pairs, condition = node.children
    variables, sources = [], []
    for name, source in zip(pairs[::2], pairs[1::2], strict=True):
        sources.append(term(source, scope))
        (variable,), scope = scope.fresh([name])
        variables.append(variable)
    return Ranges(
        tuple(variables), tuple(sources), TRUE if condition is None else term(condition, scope)
    ), scope


def printer(fresh: Syntax, scope: Scope) -> Name | None:
    """The channel that a `new` with a URI names."""
    name, uri = fresh.children
    if uri is None:
        return None
    if uri[1:-1] not in PRINTERS:
        raise scope.error(uri, f"{uri} is not supported; the system channels are `{'`, `'.join(PRINTERS)}`")
    return channel(str(name), uri[1:-1])


def _is_value(name: Syntax, meaning: Term | Declared | None, scope: Scope) -> bool:
    return not (meaning is None or type(meaning) is Declared or readings.is_observable(name, meaning, scope))


def _string(token: str) -> str:
    try:
        text: str = json.loads(token, strict=False)
        text.encode()
    except ValueError:
        raise RhoError("syntax", "this string has an unknown escape; write a backslash as \\\\") from None
    return text


def _new(scope: Scope, *children: Syntax) -> Term:
    *fresh, body = children
    variables, inner = scope.fresh(one.children[0] for one in fresh)
    printers = {found.text: found for one in fresh if (found := printer(one, scope))}
    return restrict(variables, inner.binding(printers).process(body))


def _match(scope: Scope, keyword: Syntax, subject: Syntax, *cases: Syntax) -> Term:
    built = []
    for shape, body in zip(cases[::2], cases[1::2], strict=True):
        captured: dict[str, Var] = {}
        pattern = formulae.pattern(shape, scope, captured)
        built.append(Case(pattern, tuple(captured.values()), term(body, scope.binding(captured))))
    return Match(term(subject, scope), tuple(built), scope.place(keyword))


def _after(scope: Scope, word: Syntax, delay: Syntax, body: Syntax) -> Term:
    return After(term(delay, scope.in_delay()), scope.process(body), scope.place(word))


def _bundle(scope: Scope, word: Syntax, body: Syntax) -> Term:
    rights = word.removeprefix("bundle")
    bundle = Bundle(
        NIL if body.data == "empty" else term(body, scope), rights in ("", "+"), rights in ("", "-")
    )
    bundle.free |= {READY}  # so that a message or a bind on it is checked, and opens it
    return bundle


def _loop(scope: Scope, kind: str, header: Syntax, body: Syntax) -> Term:
    over, inner = ranges(header, scope)
    return Loop(
        "par" if kind == "par" else "list",
        over,
        inner.process(body) if kind == "par" else term(body, inner),
        scope.place(header),
    )


def _operators(scope: Scope, first: Syntax, *rest: Syntax) -> Term:
    left = term(first, scope)
    is_long = len(rest) > 2 * SHORT_CHAIN and set(rest[::2]) in ({"+"}, {"-"}, {"+", "-"}, {"*"}, {"++"})
    is_collection = isinstance(left, Collection) or (type(left) is Op and left.name in ("map", "set"))
    if is_long and not is_collection:
        return _long_chain(scope, left, rest)
    limits.allow_frames(5 * min(len(rest), limits.UNFINISHED))  # the chain nests to the left
    for operator, operand in zip(rest[::2], rest[1::2], strict=True):
        left = Op(str(operator), (left, term(operand, scope)), scope.place(operator))
    return left


def _long_chain(scope: Scope, first: Term, rest: tuple[Syntax, ...]) -> Term:
    name, place = "+" if rest[0] == "-" else str(rest[0]), scope.place(rest[0])
    # Only a sum of numbers may be regrouped, so the product refuses a set.
    operands = [Op("*", (1, first), place) if name == "+" else first]
    for operator, operand in zip(rest[::2], rest[1::2], strict=True):
        value = term(operand, scope)
        operands.append(Op("negate", (value,), scope.place(operator)) if operator == "-" else value)
    return _balanced(operands, lambda left, right: Op(name, (left, right), place))


def _balanced(operands: list[Term], join: Callable[[Term, Term], Term]) -> Term:
    """An associative operator over many operands, as a tree too shallow to exhaust the stack."""
    half = len(operands) // 2
    return join(_balanced(operands[:half], join), _balanced(operands[half:], join)) if half else operands[0]


def _logical(scope: Scope, operands: tuple[Syntax, ...], decisive: Term) -> Term:
    """`and` and `or` stop at the first operand that decides them."""

    def join(left: Term, right: Term, place: Place | None = None) -> Term:
        return If(left, TRUE, right, place) if decisive is TRUE else If(left, right, FALSE, place)

    chains: list[Term] = []
    for start in range(0, len(operands), SHORT_CHAIN):
        chain: Term = TRUE if decisive is FALSE else FALSE
        for operand in reversed(operands[start : start + SHORT_CHAIN]):
            chain = join(term(operand, scope), chain, scope.place(operand))
        chains.append(chain)
    return _balanced(chains, join)


def _conditional(scope: Scope, condition: Syntax, then: Syntax, otherwise: Syntax) -> Term:
    rest = NIL if otherwise is None else term(otherwise, scope)
    return If(term(condition, scope), term(then, scope), rest, scope.place(condition))


def _list(scope: Scope, args: Syntax, dots: Syntax = None, rest: Syntax = None) -> Term:
    if dots:
        raise scope.error(dots, "`...` belongs in a pattern; join lists with ++")
    values = terms(args, scope)
    return Op("list", values, scope.place(args)) if free_in(values) else values


def _index(scope: Scope, subject: Syntax, args: Syntax) -> Term:
    if getattr(subject, "type", "") == "NAME" and not _is_value(subject, scope.meaning(subject), scope):
        return readings.named(subject, args.children, scope)
    if len(args.children) != 1:
        raise scope.error(args, "a list takes one index; write xs[i][j] for a list of lists")
    return Op("index", (term(subject, scope), *terms(args, scope)), scope.place(subject))


def _call(scope: Scope, name: Syntax, args: Syntax, dots: Syntax, rest: Syntax) -> Term:
    meaning = scope.globals.get(name)
    given = args.children if args else []
    if name == "Set" and type(meaning) is not Declared:
        if dots:
            raise scope.error(dots, "`...` belongs in a pattern; join sets with ++")
        return Op("set", terms(args, scope), scope.place(name))
    if dots or (name in formulae.FORMS and type(meaning) is not Declared):
        raise scope.error(name, f"{name}(...) is a formula; use it in a key, a pattern or holds(...)")
    if type(meaning) is Declared and meaning.kind in ("def", "recursive def"):
        scope.check_arity(name, len(given), meaning.arity, meaning.arity)
        return _use(scope, name, terms(args, scope), meaning.definition)
    if name in readings.FUNCTIONS or name == "graph":
        scope.check_arity(name, len(given), 1, 1)
        return _graph(given[0], scope) if name == "graph" else readings.call(name, given[0], scope)
    if name not in FUNCTIONS:
        if scope.meaning(name) is None:
            raise scope.undeclared(name, [*FUNCTIONS, *readings.FUNCTIONS, "graph", "Set"])
        raise scope.error(
            name, f"{name} is not a function or a def; to send on a channel, write {name}!(...)"
        )
    row = OPERATORS[name]
    scope.check_arity(name, len(given), row.least, row.most)
    if name in readings.DRAWS:
        return readings.draw(name, terms(args, scope), scope)
    return Op(str(name), terms(args, scope), scope.place(name))


def _method(scope: Scope, subject: Syntax, name: Syntax, args: Syntax) -> Term:
    if name not in METHODS:
        raise scope.error(
            name, _UNSUPPORTED.get(name, f"there is no method {name}{suggestion(name, METHODS)}")
        )
    row, given = OPERATORS[f".{name}"], terms(args, scope)
    scope.check_arity(name, len(given), row.least - 1, row.most - 1)
    return Op(row.name, (term(subject, scope), *given), scope.place(name))


def _map(scope: Scope, brace: Syntax, *children: Syntax) -> Term:
    *entries, dots, _ = children
    if dots:
        raise scope.error(dots, "`...` belongs in a pattern; join maps with ++")
    return Op("map", tuple([term(entry, scope) for entry in entries]), scope.place(brace))


def _matches(scope: Scope, subject: Syntax, word: Syntax, shape: Syntax) -> Term:
    cases = Case(formulae.test(shape, scope), (), TRUE), Case(ANYTHING, (), FALSE)
    return Match(term(subject, scope), cases, scope.place(word))


def _use(scope: Scope, name: Syntax, args: tuple[Term, ...], recursive: Definition | None) -> Term:
    """A use of a def. A value that draws is drawn once, however often the body mentions it."""
    values = tuple([Var("drawn") if takes_draws(arg) and not _is_process(arg) else arg for arg in args])
    if recursive is None or recursive not in scope.cycle:
        variables, body = scope.macros[name].get()
        readings.check(body, name, scope)
    use: Term = Call(recursive, values) if recursive else Let(variables, values, body)
    for value, arg in zip(values, args, strict=True):
        if value is not arg and type(value) is Var:
            use = Match(arg, (Case(Capture(value), (value,), use),), scope.place(name))
    return use


def _is_process(term: Term) -> bool:
    """Whether it is written as a process, of which each copy takes its own draws."""
    if type(term) is If:
        return _is_process(term.then) or _is_process(term.otherwise)
    if type(term) is Match:
        return any(_is_process(case.body) for case in term.cases)
    if type(term) is Let:
        return _is_process(term.body)
    is_product = type(term) is Loop and term.kind == "par"
    return is_product or isinstance(term, Send | Par | New | After | Copies | Receipt | Call)


def _graph(argument: Syntax, scope: Scope) -> Term:
    name = scope.constant(argument)
    with placed(scope.place(argument)):
        if not is_closed(name) or type(name) is not str:
            raise wrong("the argument of graph", "a file name", name)
        return read_graph(scope.folder / name, f"graph({json.dumps(name, ensure_ascii=False)})")


def _misplaced(what: str) -> Callable[..., Term]:
    def refuse(scope: Scope, first: Syntax, *_: Syntax) -> Term:
        raise scope.error(first, what)

    return refuse


def _name(scope: Scope, name: Syntax) -> Term:
    meaning = scope.meaning(name)
    return meaning if type(meaning) is Name else term(name, scope)


def _inner(scope: Scope, only: Syntax) -> Term:
    return term(only, scope)


# For each rule of the grammar, a function of the scope and the rule's children.
_RULES: dict[str, Any] = {
    "name": _name,
    "proc": lambda scope, *units: parallel([(scope.process(unit), 1) for unit in units]),
    "copies": lambda scope, n, of, body: Copies(term(n, scope), scope.process(body), scope.place(n)),
    "new": _new,
    "conditional": _conditional,
    "ternary": _conditional,
    "receipt": receipts.receipt,
    "contract": receipts.contract,
    "select": receipts.select,
    "match": _match,
    "after": _after,
    "product": lambda scope, header, body: _loop(scope, "par", header, body),
    "comprehension": lambda scope, body, word, header: _loop(scope, "list", header, body),
    "send": lambda scope, name, bang, args: Send(term(name, scope), terms(args, scope), bang == "!!"),
    "disj": lambda scope, *operands: _logical(scope, operands, TRUE),
    "conj": lambda scope, *operands: _logical(scope, operands, FALSE),
    "not_": lambda scope, operand: Op("not", (term(operand, scope),), scope.place(operand)),
    "minus": lambda scope, operand: Op("negate", (term(operand, scope),), scope.place(operand)),
    "tuple": lambda scope, first, rest: Tuple((term(first, scope), *terms(rest, scope))),
    "bundle": _bundle,
    "list": _list,
    "map": _map,
    "method": _method,
    "matches": _matches,
    "empty": lambda scope, bracket: EMPTY_MAP if bracket == "{" else (),
    "index": _index,
    "call": _call,
    "outer": _misplaced("`=` refers to an outer variable in a pattern; here, leave it out"),
    "in_": _misplaced("in(...) is a formula; use it in a key, a pattern or holds(...)"),
    "arg": _misplaced("`&` joins binds, or the channels of comm(...) and in(...); for logic, write `and`"),
}
_RULES |= dict.fromkeys(("block", "quote", "drop", "parens", "phrase"), _inner)
_RULES |= dict.fromkeys(("compare", "sum", "term", "power"), _operators)
