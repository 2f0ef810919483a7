"""Kernel: the bytecode loop. `bytecode/instructions.py` says what each instruction does."""

from rhocalc import limits
from rhocalc.calculus.terms import SAMPLE, foreseen
from rhocalc.interpreter.bytecode.instructions import (
    ADD,
    APPLY,
    AT_MOST,
    BUILD,
    CASE,
    CHANNEL,
    COUNTABLE,
    DIVIDE,
    DRAW,
    EMIT,
    EMIT_BUILT,
    EQUAL,
    FIND_ENTRY,
    FLOOR,
    FRESH,
    FUNCTION,
    GATHER,
    GREATER,
    GREATEST,
    INDEX,
    INPUT,
    INPUTS,
    JOIN,
    JUMP,
    LEAST,
    LENGTH,
    LESS,
    LESSER,
    LEVEL,
    MARK,
    MOVE,
    MULTIPLY,
    MULTIPLY_PARTS,
    NEXT,
    NOT,
    NOT_NEGATIVE,
    PART,
    POSITIVE,
    POWER,
    PRODUCT,
    PUSH,
    QUOTE,
    QUOTIENT,
    RANGE,
    REGISTER,
    REMAINDER,
    REST,
    RESTRICT,
    RETURN,
    SEQUENCE,
    SUBTRACT,
    SUM,
    TRY,
    UNEQUAL,
    UNLESS,
    UNLESS_EQUAL,
    UNLESS_KIND,
    UNLESS_LONGER,
    UNLESS_MATCH,
    UNLESS_SIZE,
    UNPACK,
    UNPACK_INPUT,
    WIDTH,
)
from rhocalc.interpreter.evaluator.binding import bind, look_up_arguments
from rhocalc.interpreter.evaluator.fallbacks import FAULT, matches_in_python, result_in_python
from rhocalc.interpreter.state import State
from rhocalc.interpreter.values.arithmetic import (
    UNORDERED,
    add,
    compare,
    divide,
    floor,
    multiply,
    power,
    quotient,
    remainder,
    to_float,
    to_level,
)
from rhocalc.interpreter.values.equality import canonical, equal
from rhocalc.interpreter.values.functions import call
from rhocalc.interpreter.values.heap import (
    BUNDLE,
    CANONICAL,
    FALSE,
    LIST,
    NAME,
    NIL,
    NOTHING,
    PAR,
    SCOPE,
    TRUE,
    allocate,
    gather,
    is_empty_map,
    is_node,
    item,
    kind_of,
    link_of,
    measure_list,
    pair,
    push,
    set_item,
    set_link,
    size_of,
    truth,
)
from rhocalc.interpreter.values.heap import CASE as CASE_KEY
from rhocalc.interpreter.values.methods import ADD_KEY, DELETE_KEY, UNION, apply, of_keyed
from rhocalc.interpreter.values.sequences import extreme, has_items, index, join, length, section, span, total
from rhocalc.limits import COUNT, EXPANSION
from rhocalc.native.host import hosted
from rhocalc.native.kernel import inline, kernel

_SAFE = 2**62  # the words of small integers lie below this
_SAFE_FACTOR = 2**31


@kernel
def run(s: State, address: int) -> bool:
    """Run a routine on `s.inputs`. If it gives False, a fault is waiting in Python."""
    code, slots = s.code, s.slots
    rescue = height = passes = 0
    while True:
        operation, a, b, c = code[address], code[address + 1], code[address + 2], code[address + 3]
        following, result = address + WIDTH, NOTHING
        if operation == ADD or operation == SUBTRACT:
            x, y = slots[b], slots[c]
            result = x + y if operation == ADD else x - y
            if is_node(x | y) or abs(result) >= _SAFE:
                result = add(s, x, y, 1 if operation == ADD else -1)
        elif operation == MULTIPLY:
            x, y = slots[b], slots[c]
            small = not is_node(x | y) and abs(x) < _SAFE_FACTOR and abs(y) < _SAFE_FACTOR
            result = (x >> 1) * y if small else multiply(s, x, y)
        elif operation == REMAINDER:
            x, y = slots[b], slots[c]
            result = x % y if not is_node(x | y) and y > 0 else remainder(s, x, y)
        elif operation == LESS and not is_node(slots[b] | slots[c]):
            result = truth(slots[b] < slots[c])
        elif operation == AT_MOST and not is_node(slots[b] | slots[c]):
            result = truth(slots[b] <= slots[c])
        elif operation == EQUAL or operation == UNEQUAL:
            result = truth(_equal(s, slots[b], slots[c]) == (operation == EQUAL))
        elif operation == MOVE or (operation == CHANNEL and kind_of(s, slots[b]) != BUNDLE):
            result = slots[b]
        elif operation == BUILD:
            result = _build(s, b, c)
        elif operation == FRESH:
            result = allocate(s, NAME | CANONICAL, 1)
            set_item(s, result, 0, s.names << 1)
            s.names, s.impure = s.names + 1, 1
        elif operation == EMIT_BUILT or operation == EMIT:
            push(s, slots[a] if operation == EMIT else _build(s, b, c))
            push(s, 2)
            address = following
            continue
        elif operation == UNPACK_INPUT or operation == UNPACK:
            node, first = (slots[b], 0) if operation == UNPACK else (int(s.inputs[b]), 1)
            for n in range(c):
                slots[a + n] = item(s, node, first + n)
            address = following
            continue
        elif operation == PUSH:
            for n in range(s.arguments[c]):
                push(s, slots[s.arguments[c + 1 + n]])
            address = following
            continue
        elif operation == RETURN:
            return True
        elif operation == JUMP:
            address = a
            continue
        elif operation == UNLESS and (slots[b] == TRUE or slots[b] == FALSE):
            address = following if slots[b] == TRUE else a
            continue
        elif operation == UNLESS_EQUAL:
            address = following if _equal(s, slots[b], slots[c]) else a
            continue
        elif operation == UNLESS_KIND:
            if kind_of(s, slots[b]) == SCOPE:  # a `new` may turn out to bind nothing
                twin = canonical(s, slots[b])
                slots[b] = twin
            address = following if c >> kind_of(s, slots[b]) & 1 else a
            continue
        elif operation == UNLESS_SIZE or operation == UNLESS_LONGER:
            size = size_of(s, slots[b])
            address = following if size == c or (size > c and operation == UNLESS_LONGER) else a
            continue
        elif operation == NEXT:
            passes += 1
            if passes > EXPANSION or 2 * s.stack_size > EXPANSION:
                _refuse_passes(s, max(passes, 2 * s.stack_size))
            if slots[c] == 0:
                slots[c + 2] = passes
            elif slots[c] >> 1 == SAMPLE:
                _foresee(s, slots[c + 2], passes, size_of(s, slots[b]))
            if slots[c] >> 1 < size_of(s, slots[b]):
                slots[c + 1] = item(s, slots[b], slots[c] >> 1)
                slots[c] += 2
                a = following
            address = a
            continue
        elif operation == TRY:
            rescue, height, address = a, s.stack_size, following
            continue
        elif operation == UNLESS_MATCH:
            result = matches_in_python(s, address)
            if result != FAULT:
                address = following if result != 0 else a
                continue
        elif operation >= FIND_ENTRY and operation != DRAW:
            address = bind(s, address)
            continue
        elif operation == MULTIPLY_PARTS or operation == CASE or operation == REGISTER:
            address = _rare_statement(s, operation, a, b, c, following)
            continue
        else:
            result = _rare_result(s, operation, b, c)
        if result == NOTHING:
            result = _other_result(s, address)
        if result != FAULT:
            slots[a], address = result, following
        elif rescue != 0:
            rescue, s.stack_size, address = 0, height, rescue
        else:
            return False


@kernel
def _foresee(s: State, before: int, passes: int, length: int) -> None:
    """Refuse a vast loop after its first few passes, as the term evaluator does."""
    if foreseen(before, passes, length) > EXPANSION:
        _refuse_passes(s, foreseen(before, passes, length))


@kernel
def _other_result(s: State, address: int) -> int:
    """The result of an instruction whose operands were not of the usual kinds."""
    operation, result = s.code[address], NOTHING
    if operation == ADD or operation == SUBTRACT or operation == JOIN:
        method = ADD_KEY if operation == ADD else DELETE_KEY if operation == SUBTRACT else UNION
        result = of_keyed(s, method, s.slots[s.code[address + 2]], s.slots[s.code[address + 3]], 0)
    return result if result != NOTHING else result_in_python(s, address)


@inline
def _equal(s: State, left: int, right: int) -> bool:
    return equal(s, left, right) if is_node(left | right) and left != right else left == right


@inline
def _build(s: State, kind: int, arguments: int) -> int:
    node = allocate(s, kind, s.arguments[arguments])
    for n in range(s.arguments[arguments]):
        set_item(s, node, n, s.slots[s.arguments[arguments + 1 + n]])
    return measure_list(s, node) if kind == LIST else node


@kernel
def _rare_result(s: State, operation: int, b: int, c: int) -> int:
    if operation == MARK:
        return s.stack_size << 1
    if operation == APPLY:
        return apply(s, b, c)
    if operation == INPUT:
        return int(s.inputs[b])
    if operation == GATHER:
        return gather(s, b, s.slots[c] >> 1)
    if operation == INPUTS:
        for n in range(1, s.input_count):
            push(s, s.inputs[n])
        return gather(s, LIST, s.stack_size - s.input_count + 1)
    if operation <= INDEX:
        return _binary(s, operation, s.slots[b], s.slots[c])
    return NOTHING if operation >= UNLESS and operation != DRAW else _unary(s, operation, s.slots[b], c)


@inline
def _binary(s: State, operation: int, x: int, y: int) -> int:
    if operation == DIVIDE:
        return divide(s, x, y)
    if operation == QUOTIENT:
        return quotient(s, x, y)
    if operation == POWER:
        return power(s, x, y)
    if operation == JOIN:
        return join(s, x, y)
    if operation == INDEX:
        return index(s, x, y)
    order = compare(s, x, y)
    if order == UNORDERED or (operation <= GREATER and to_float(s, x) != to_float(s, x)):
        return NOTHING
    if operation <= GREATER:
        return y if order == (1 if operation == LESSER else -1) else x
    return truth(order < 0 or (order == 0 and operation == AT_MOST))


@inline
def _unary(s: State, operation: int, x: int, c: int) -> int:
    if operation == NOT:
        return truth(x == FALSE) if x == TRUE or x == FALSE else NOTHING
    if operation == FLOOR:
        return floor(s, x)
    if operation == LENGTH:
        return length(s, x)
    if operation == SUM or operation == PRODUCT:
        return total(s, x, operation == PRODUCT)
    if operation == LEAST or operation == GREATEST:
        return extreme(s, x, -1 if operation == LEAST else 1)
    if operation == FUNCTION:
        return call(s, c, x, 0)
    if operation == RANGE:
        return span(s, item(s, x, 0), item(s, x, 1), item(s, x, 2))
    if operation == LEVEL:
        level = to_level(s, x)
        return (
            x if level > 0 or (level == 0 and c != POSITIVE) or (level < 0 and c < NOT_NEGATIVE) else NOTHING
        )
    if operation == COUNTABLE:
        return x if not is_node(x) and 0 <= x >> 1 <= COUNT else NOTHING
    if operation == CHANNEL:
        return item(s, x, 0) if item(s, x, 1) >> 1 & c else NOTHING
    if operation == RESTRICT and kind_of(s, x) == BUNDLE:
        return pair(s, BUNDLE, item(s, x, 0), item(s, x, 1) & c << 1)
    if operation == RESTRICT:
        return pair(s, BUNDLE, x, c << 1)
    if operation == SEQUENCE:
        return x if has_items(s, x) else NOTHING
    if operation == REST:
        return section(s, LIST, x, c, size_of(s, x))
    if operation == PART:
        return item(s, x, c) if kind_of(s, x) == LIST and c < size_of(s, x) else NIL
    if operation == QUOTE:
        return _quote(s, x >> 1)
    if operation == DRAW:
        s.impure = 1
        return call(s, c, item(s, x, 0), item(s, x, size_of(s, x) - 1))
    return NOTHING


@kernel
def _quote(s: State, start: int) -> int:
    """The parts on the stack as one flat composition."""
    end = s.stack_size
    for at in range(start, end, 2):
        part, copies = s.stack[at], s.stack[at + 1]
        if kind_of(s, part) == PAR:
            for n in range(0, size_of(s, part), 2):
                push(s, item(s, part, n))
                push(s, times(s, item(s, part, n + 1), copies))
        elif not is_empty_map(s, part):
            push(s, part)
            push(s, copies)
    if s.stack_size == end:
        result = NIL
    elif s.stack_size == end + 2 and s.stack[end + 1] == 2:
        result = s.stack[end]
    else:
        result = gather(s, PAR, end)
    s.stack_size = start
    return int(result)


@inline
def times(s: State, copies: int, factor: int) -> int:
    """The product of two numbers of copies, as words."""
    if factor != 2 and float(copies) * float(factor) > 4.0 * COUNT:
        _refuse_copies(s, copies >> 1, factor >> 1)
    return (copies >> 1) * factor


@kernel
def _rare_statement(s: State, operation: int, a: int, b: int, c: int, following: int) -> int:
    if operation == MULTIPLY_PARTS:
        for at in range((s.slots[b] >> 1) + 1, s.stack_size, 2):
            s.stack[at] = times(s, s.stack[at], s.slots[c])
        return following
    key = look_up_arguments(s, CASE_KEY, c)
    if operation == REGISTER:
        set_link(s, key, a)
    return link_of(s, key) if operation == CASE and link_of(s, key) != 0 else following


@hosted
def _refuse_passes(s: State, passes: int) -> None:
    limits.within(passes, EXPANSION, "terms to unfold from this loop")


@hosted
def _refuse_copies(s: State, copies: int, factor: int) -> None:
    limits.within(copies * factor, COUNT, "copies")
