"""The statements of an update as source. The code sets `bad` if a value or a condition is undefined."""

from rhocalc.calculus.expressions import Reading
from rhocalc.calculus.terms import TRUE, Term, free_in, is_dynamic
from rhocalc.engine.codegen.lowering import Operand, Write, prepared
from rhocalc.engine.codegen.numbers import Points
from rhocalc.engine.kernels.timers import schedule
from rhocalc.engine.kernels.traces import write_trace
from rhocalc.expressions.floats import whole_part
from rhocalc.native.kernel import inline
from rhocalc.theory.keys import Add, Assign, Branch, Each, Local, Remove, Statement
from rhocalc.theory.lattice import denominator_of, lattice_constants


@inline
def snap(a: float, denominator: float) -> float:
    """The float nearest to the lattice point that `a` stands for, whatever sums led there."""
    if denominator > 0 and abs(a * denominator) < 2.0**50:
        return whole_part(a * denominator + 0.5) / denominator
    return a


def write_statements(code: Points, update: tuple[Statement, ...]) -> None:
    writer = code.writer
    for step in update:
        match step:
            case Assign(target, value):
                _assign(code, target, value)
            case Local(variable, value):
                code.locals[variable] = writer.temporary(code.number(value))
            case Each(variable, source, body):
                condition: Term = TRUE
                match body:
                    case (Branch(test, then, ()),) if not is_dynamic(test):
                        condition, body = test, then
                with writer.loop(variable, source, condition):
                    write_statements(code, body)
            case Branch(condition, then, otherwise):
                for taken in code.branches(condition, "bad = 1"):
                    write_statements(code, then if taken else otherwise)
            case Add(arrival) | Remove(arrival):
                writer.lines.append(writer.call(schedule, "m", "m.time", writer.operand("arrival", arrival)))


def _assign(code: Points, target: Reading, value: Term) -> None:
    writer = code.writer
    cell, result = writer.operand("cell", target), writer.temporary(code.number(value))
    constants = lattice_constants(value, target, code.definitions) if target.kind == "weight" else None
    position = writer.block.operands[Operand("cell", prepared(target), writer.guard)]
    known = [*map(prepared, constants or ())]
    denominator = 0 if constants is None else denominator_of(known)
    indexed = [constant for constant in known if free_in((constant,))]
    writer.block.writes.append(Write(position, target.subject, denominator, indexed))
    writer.lines.append(f"bad |= int(not abs({result}) < math.inf)")
    if target.kind == "trace":
        writer.lines.append(writer.call(write_trace, "m", cell, result))
    elif constants is not None and (is_dynamic(value) or code.reads_group(value)):
        writer.lines.append(f"v[{cell}] = {writer.call(snap, result, f'm.lattice[{cell}]')}")
    else:
        writer.lines.append(f"v[{cell}] = {result}")
