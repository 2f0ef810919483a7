"""MathML, as libSBML parses it, to formulas. Calls of function definitions are written out."""

import math
from collections.abc import Callable, Mapping
from decimal import Decimal
from itertools import pairwise

import libsbml
from attrs import evolve, frozen

from rhocalc.formats.sbml.document import Document, Element
from rhocalc.formats.sbml.formulas import (
    FALSE,
    TRUE,
    Apply,
    Constant,
    Formula,
    apply,
    as_number,
    as_truth,
    is_truth,
    joined,
    varies,
)

LARGEST = 100_000  # parts of one formula, with its functions written out

# libSBML's kinds of node, such as 43 for AST_PLUS, by lower-case names such as "plus".
_KINDS = {
    value: name.lower().removeprefix("ast_").removeprefix("function_")
    for name, value in vars(libsbml).items()
    if name.startswith("AST_") and not name.startswith("AST_TYPECODE")
}
_CONSTANTS: dict[str, Formula] = {
    "constant_e": math.e,
    "constant_pi": math.pi,
    "constant_true": TRUE,
    "constant_false": FALSE,
    "name_avogadro": 6.02214179e23,  # the value that SBML fixes
}
_COMPARISONS = {"eq": "==", "neq": "!=", "lt": "<", "leq": "<=", "gt": ">", "geq": ">="}
_UNARY = {"ln": "log", "ceiling": "ceil"} | {n: n for n in ("abs", "exp", "floor", "sin", "cos", "tanh")}
_BINARY = {"minus": "-", "divide": "/", "power": "^"}
# Functions that the language lacks, in libSBML's notation.
_DERIVED = {
    "log": "lambda(base, x, ln(x) / ln(base))",
    "root": "lambda(n, x, x ^ (1 / n))",
    "tan": "lambda(x, sin(x) / cos(x))",
    "cot": "lambda(x, cos(x) / sin(x))",
    "sec": "lambda(x, 1 / cos(x))",
    "csc": "lambda(x, 1 / sin(x))",
    "sinh": "lambda(x, (exp(x) - exp(-x)) / 2)",
    "cosh": "lambda(x, (exp(x) + exp(-x)) / 2)",
    "coth": "lambda(x, 1 / tanh(x))",
    "sech": "lambda(x, 1 / cosh(x))",
    "csch": "lambda(x, 1 / sinh(x))",
    "arcsinh": "lambda(x, ln(x + sqrt(x * x + 1)))",
    "arccosh": "lambda(x, ln(x + sqrt(x * x - 1)))",
    "arctanh": "lambda(x, ln((1 + x) / (1 - x)) / 2)",
    "quotient": "lambda(a, b, piecewise(ceil(a / b), a / b < 0, floor(a / b)))",
    "rem": "lambda(a, b, a - b * quotient(a, b))",
    "logical_implies": "lambda(a, b, !a || b)",
}


@frozen
class Reader:
    """Reads the mathematics of one element."""

    document: Document
    element: Element
    meaning: Callable[[str], Formula | None]  # of an id
    time: Formula
    bound: Mapping[str, Formula] = {}  # local parameters, or a function's arguments
    calling: tuple[str, ...] = ()

    def math(self) -> Formula:
        if self.element.getMath() is None:
            raise self.document.refusal(self.element, "has no mathematics")
        return self._read(self.element.getMath())

    def _read(self, node: Element) -> Formula:
        kind = _KINDS.get(node.getType(), "unknown")
        if node.isNumber():
            return self._number(node, kind)
        if kind == "name":
            return self._named(node.getName())
        if kind == "name_time":
            return self.time
        if kind in _CONSTANTS:
            return _CONSTANTS[kind]
        operands = [self._read(operand) for operand in _operands(node, kind)]
        if kind == "function":
            found = self._called(node.getName(), operands)
        else:
            found = self._applied(kind, operands)
        if isinstance(found, Apply) and found.size > LARGEST:
            raise self.document.refusal(self.element, f"has more than {LARGEST:,} parts when written out")
        return found

    def _number(self, node: Element, kind: str) -> Formula:
        if kind == "rational":
            return apply("/", float(node.getNumerator()), float(node.getDenominator()))
        value = float(node.getValue())
        if not math.isfinite(value):
            raise self.document.refusal(self.element, f"uses the number {value}, which is not finite")
        return (
            float(Decimal(repr(node.getMantissa())).scaleb(node.getExponent())) if kind == "real_e" else value
        )

    def _named(self, name: str) -> Formula:
        found = self.bound[name] if name in self.bound else self.meaning(name)
        if found is None:
            raise self.document.refusal(self.element, f"uses {name}, which the model does not define")
        return found

    def _called(self, name: str, arguments: list[Formula]) -> Formula:
        definition = self.document.model.getFunctionDefinition(name)
        if definition is None or definition.getBody() is None:
            raise self.document.refusal(self.element, f"calls {name}, which the model does not define")
        if name in self.calling:
            raise self.document.refusal(definition, "calls itself")
        # Tools mark a random draw by an annotation, and give its mean as the function's body.
        if "annotations/distribution" in definition.getAnnotationString():
            raise self.document.refusal(definition, "draws from a distribution, which is not read")
        return evolve(self, calling=(*self.calling, name))._substituted(name, definition.getMath(), arguments)

    def _substituted(self, name: str, function: Element, arguments: list[Formula]) -> Formula:
        *variables, body = _operands(function, "lambda")
        if len(variables) != len(arguments):
            raise self.document.refusal(self.element, f"gives {name} the wrong number of arguments")
        bound = {variable.getName(): value for variable, value in zip(variables, arguments, strict=True)}
        return evolve(self, bound=bound)._read(body)

    def _applied(self, kind: str, operands: list[Formula]) -> Formula:
        numbers, truths = list(map(as_number, operands)), list(map(as_truth, operands))
        match kind, numbers:
            case "plus", _:
                return joined("+", numbers, 0.0)
            case "times", _:
                return joined("*", numbers, 1.0)
            case "minus", [only]:
                return apply("negate", only)
            case "root", [2.0, square]:
                return apply("sqrt", square)
            case "min" | "max", [first, *_]:
                return joined(kind, numbers, first)
            case "factorial", [n] if not varies(n):
                return apply("prod", apply("range", 1.0, apply("+", n, 1.0)))
            case "piecewise", _:
                return _piecewise(operands)
            case "logical_and", _:
                return joined("and", truths, TRUE)
            case "logical_or", _:
                return joined("or", truths, FALSE)
            case "logical_not", [_]:
                return apply("not", *truths)
            case "logical_xor", _:
                return apply("==", apply("%", joined("+", list(map(as_number, truths)), 0.0), 2.0), 1.0)
            case _, [_] if kind in _UNARY:
                return apply(_UNARY[kind], *numbers)
            case _, [_, _] if kind in _BINARY:
                return apply(_BINARY[kind], *numbers)
        if operator := _COMPARISONS.get(kind.removeprefix("relational_")):
            return joined("and", [apply(operator, *pair) for pair in pairwise(numbers)], TRUE)
        if kind in _DERIVED:
            return self._substituted(kind, libsbml.parseL3Formula(_DERIVED[kind]), operands)
        why = "has no meaning in a chain" if kind in ("delay", "rate_of") else "is not supported in this form"
        raise self.document.refusal(self.element, f"uses {kind.replace('_of', 'Of')}, which {why}")


def _operands(node: Element, kind: str) -> list[Element]:
    """libSBML nests a long sum or product to the left, and this flattens it."""
    found = [node.getChild(n) for n in range(node.getNumChildren())]
    while kind in ("plus", "times") and found and found[0].getType() == node.getType():
        found[:1] = [found[0].getChild(n) for n in range(found[0].getNumChildren())]
    return found


def _piecewise(operands: list[Formula]) -> Formula:
    values, conditions = operands[::2], operands[1::2]
    if not all(map(is_truth, values)):
        values = list(map(as_number, values))
    undefined = apply("fail", Constant('"no case of a piecewise function applies"'))
    result = values.pop() if len(operands) % 2 else undefined
    for value, condition in reversed(list(zip(values, conditions, strict=True))):
        result = apply("?", as_truth(condition), value, result)
    return result
