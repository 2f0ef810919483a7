"""The source of one entry of a theory's routine, and the operands that it reads.

Whatever is known before the configuration is (params, indices, literals, which entry of a table is meant)
becomes an *operand*, which is worked out for each reaction. So the source depends only on the shape of the
theory, and nothing that a user wrote appears in it.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Literal, NamedTuple

from attrs import Factory, define

from rhocalc.calculus.expressions import If, Op, Reading, suspended
from rhocalc.calculus.printing import brief
from rhocalc.calculus.terms import FALSE, READY, TRUE, Budget, Compound, Node, Term, Var, free_in, is_dynamic
from rhocalc.errors import RhoError
from rhocalc.native.primitives import prefetch

type OperandKind = Literal["constant", "cell", "loop", "arrival"]
type Kernels = dict[str, Callable[..., Any]]

_AHEAD = 24  # passes of a loop


class Operand(NamedTuple):
    kind: OperandKind
    term: Term | Block  # a Block for a loop
    guard: Term  # the static condition under which the code uses it

    @property
    def free(self) -> frozenset[Node]:
        return self.term.free if isinstance(self.term, Block) else free_in((self.term,))


class Write(NamedTuple):
    """An assignment to a weight or a trace."""

    operand: int
    table: str
    denominator: int  # of the fixed constants that it adds, assigns or clamps to; 0 if it does anything else
    constants: list[Term]  # those that depend on indices


@define(eq=False)
class Block:
    """The operands of an entry, or of one pass of a loop."""

    variable: Var | None = None
    source: Term = ()
    condition: Term = TRUE
    operands: dict[Operand, int] = Factory(dict)
    writes: list[Write] = Factory(list)
    # Constants that the code may never reach. One that has no value is a negative operand, and not an error.
    optional: set[Operand] = Factory(set)
    masked: bool = False  # it runs over a threshold's binds, so passes are skipped unless they were picked
    runs: bool = False  # passes over consecutive cells are merged into one, for the vector units
    free: frozenset[Node] = frozenset()

    def varies(self, operand: Operand) -> bool:
        """Whether each pass has its own. Each pass schedules an arrival, so those are never shared."""
        is_shared = operand.kind in ("constant", "cell") and self.variable not in operand.free
        return not is_shared or self.variable in free_in((operand.guard,))

    def columns(self, varying: bool) -> list[int]:
        """The positions of the operands that vary, or else of the others."""
        return [position for operand, position in self.operands.items() if self.varies(operand) == varying]

    @property
    def has_headers(self) -> bool:
        """Whether a row starts with the length of its run, or with its bind. No row may be empty."""
        return self.runs or self.masked or not self.columns(varying=True)


def prepared(term: Term) -> Term:
    """A static term with its constant parts worked out once."""
    return suspended(term, {READY: Budget()})


def refusal(term: Term) -> RhoError:
    rule = "weights and counts can only enter arithmetic, conditions, and sums or products over fixed lists"
    message = f"cannot work out {brief(term)} during a run: {rule}"
    return RhoError("model", message, getattr(term, "place", None))


class Writer:
    """Collects the lines of one entry. In them, `m` is the machine, `v` its cells and `o` its operands."""

    def __init__(self, kernels: Kernels, in_update: bool = False) -> None:
        self.kernels = kernels  # those that the routine calls, by their names in its source
        self.in_update = in_update
        self.block = self.top = Block()
        self.guard: Term = TRUE
        self.conditional = False  # whether it depends on the configuration that the present line is reached
        self.reports_faults = True
        self.lines: list[str] = []
        self._names = 0
        self._id = 0

    def source(self, result: str) -> str:
        return "\n".join([*_loads(self.top.operands.values(), 0, "base"), *self.lines, f"return {result}"])

    def call(self, kernel: Callable[..., Any], *arguments: object) -> str:
        """The source of a call. A lambda is named by its place, which tells it from the others."""
        code = kernel.__code__
        name = code.co_name if code.co_name.isidentifier() else f"line{code.co_firstlineno}"
        name = f"{kernel.__module__.rpartition('.')[2]}_{name}"
        while self.kernels.setdefault(name, kernel) is not kernel:
            name += "_"
        return f"{name}({', '.join(map(str, arguments))})"

    @contextmanager
    def branch(self, head: str, condition: Term = TRUE, taken: bool = True) -> Iterator[None]:
        """Indent lines under `head`. A static `condition` also guards the operands that they read."""
        outer, was_conditional, start = self.guard, self.conditional, len(self.lines)
        self.conditional |= is_dynamic(condition)
        if not (is_dynamic(condition) or (taken and condition is TRUE)):
            self.guard = prepared(If(outer, condition if taken else Op("not", (condition,)), FALSE))
        yield
        self.lines[start:] = [head, *_indented(self.lines[start:] or ["pass"])]
        self.guard, self.conditional = outer, was_conditional

    def constant(self, term: Term) -> str:
        """The value of a static term. If it has none, the code leaves its operand in `m.fault`."""
        cell, term = self.operand("constant", term), prepared(term)
        if not (self.conditional and isinstance(term, Compound)):
            return f"v[{cell}]"
        self.block.optional.add(Operand("constant", term, self.guard))
        if self.reports_faults:
            self.lines += [f"if {cell} < 0:", f"    m.fault, bad = {cell}, 1"]
        return f"(v[{cell}] if {cell} >= 0 else math.nan)"

    @contextmanager
    def loop(self, variable: Var, source: Term, condition: Term = TRUE) -> Iterator[None]:
        """A loop over a fixed list. Its operands are a count of rows, the rows, and what all passes share."""
        if is_dynamic(source):
            raise refusal(source)
        block = Block(variable, prepared(source), prepared(condition))
        block.masked = self.in_update and getattr(source, "collects", False)
        self._names += 1
        outer, start, n = (self.block, self.guard, self._id), len(self.lines), self._names
        self.block, self.guard, self._id = block, TRUE, n
        yield
        self.block, self.guard, self._id = outer
        used = [o.free for o in block.operands]
        block.free = free_in((block.source, block.condition, *(o.guard for o in block.operands))).union(*used)
        block.free -= {variable}
        block.runs = (
            not block.masked
            and all(
                o.kind == "constant" or (type(o.term) is Reading and o.term.kind == "weight")
                for o in block.operands
            )
            and all(not write.denominator for write in block.writes)
        )
        body, varying = self.lines[start:] or ["pass"], block.columns(varying=True)
        if block.runs:
            body = [f"for k{n} in range(o[p{n}]):", *_indented(body)]
        elif block.masked:
            body = [f"if o[p{n}] < 0 or m.picked[o[p{n}]]:", *_indented(body)]
        width, first = block.has_headers + len(varying), f"p{n} + {int(block.has_headers)}"
        self.lines[start:] = [
            f"p{n}, k{n} = {self.operand('loop', block)} + 1, 0",
            f"end{n} = p{n} + {width} * o[p{n} - 1]",
            *_loads(block.columns(varying=False), n, f"end{n}"),
            f"for _ in range(o[p{n} - 1]):",
            *_indented([*self._early_loads(block, n), *_loads(varying, n, first), *body, f"p{n} += {width}"]),
        ]

    def _early_loads(self, block: Block, n: int) -> list[str]:
        """Lines that start to load the synapses of a later pass, since a neuron's inputs lie far apart."""
        varying = [operand.term for operand in block.operands if block.varies(operand)]
        later = f"min(p{n} + {_AHEAD * len(varying)}, end{n} - {len(varying)})"
        return [
            self.call(prefetch, "v", f"o[{later} + {place}]")
            for place, term in enumerate(varying)
            if not block.has_headers and type(term) is Reading and len(term.args) > 1
        ]

    def operand(self, kind: OperandKind, term: Term | Block) -> str:
        operand = Operand(kind, term if isinstance(term, Block) else prepared(term), self.guard)
        name = f"a{self._id}_{self.block.operands.setdefault(operand, len(self.block.operands))}"
        return f"{name} + k{self._id}" if self.block.variable and self.block.varies(operand) else name

    def temporary(self, value: str) -> str:
        self._names += 1
        self.lines.append(f"t{self._names} = {value}")
        return f"t{self._names}"


def _loads(positions: Iterable[int], block: int, base: str) -> list[str]:
    return [f"a{block}_{position} = o[{base} + {place}]" for place, position in enumerate(positions)]


def _indented(lines: list[str]) -> list[str]:
    return ["    " + line for line in lines]
