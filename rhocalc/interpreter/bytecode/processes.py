"""Compiles processes. Each receipt in the source becomes one *template*, whatever values it later captures.

A process's code leaves its parts on the stack. A receipt is left there as a closure: its template, and the
values of its free variables. `new` makes its names at once, unless the process is only being quoted.
"""

from collections.abc import Hashable, Mapping, Sequence
from functools import partial
from typing import cast

from rhocalc import limits
from rhocalc.calculus.expressions import Copies, If, Let, Loop, Match, Op
from rhocalc.calculus.processes import After, New, Par, Send, written
from rhocalc.calculus.receipts import Arm, Bind, Receipt
from rhocalc.calculus.recursion import Call, Definition
from rhocalc.calculus.terms import READY, Name, Node, Term, Var, free_in, is_dynamic, takes_draws
from rhocalc.calculus.values import whole
from rhocalc.interpreter.bytecode import instructions as op
from rhocalc.interpreter.bytecode.assembler import Closure, Label, Slot, Slots, Unsupported
from rhocalc.interpreter.bytecode.expressions import variables_of
from rhocalc.interpreter.bytecode.patterns import PatternCompiler, captures, projected
from rhocalc.interpreter.values import heap
from rhocalc.logic.formulae import ANYTHING, Formula
from rhocalc.logic.spatial import Out
from rhocalc.theory.rates import is_op
from rhocalc.theory.theory import Theory

ANY_ARITY = -1
_FEW_GROUPS = 2000  # a threshold above 1 is written out, if it is known to have no more groups than this


class ProcessCompiler(PatternCompiler):
    def __init__(self, theory: Theory) -> None:
        super().__init__(theory.tables)
        self.blocks = theory.blocks
        self._templates: dict[int, int] = {}  # by the `id` of their term
        self._closed_terms: dict[Term, Term] = {}
        self._filters: dict[Hashable, int] = {}  # the address of each shape of pattern's routine
        self._unfinished: list[int] = []

    def template(self, term: Term, variables: tuple[Node, ...] = ()) -> int:
        """The template of a receipt, or of a process that is run later. `finish` writes its code."""
        if id(term) not in self._templates:
            self._templates[id(term)] = offset = len(self.arguments)
            self.arguments.extend([0] * (len(op.Template.fields) + len(_arms(term))))
            self.closures[offset] = Closure(term, variables)
            self._unfinished.append(offset)
        return self._templates[id(term)]

    def closed_template(self, term: Term) -> int:
        """The template of a term that comes from Python. One that recurs is compiled once."""
        return self.template(self._closed_terms.setdefault(term, term))

    def finish(self) -> None:
        """Write the code of the templates that are waiting. It must not fall inside another routine."""
        while self._unfinished:
            template = op.Template(self.arguments, self._unfinished.pop())
            term, variables = self.closures[template.at]
            if type(term) is Receipt:
                self._receipt(template, term, variables)
            elif isinstance(term, Formula):
                template.routine, template.kind, slots = self.address, op.REMOVAL, self._captured(variables)
                self.match(Out(term), self.result(op.INPUT, 1), slots, failed := Label())
                self.push(self.constant(0))
                self.place(failed)
                self.emit(op.RETURN)
            else:
                template.routine, template.kind = self.address, op.PROCESS
                body = term.definition.body if type(term) is Call else term
                self.process(body, self._captured(variables), runs=True)
                self.emit(op.RETURN)

    def process(self, term: Term, slots: Slots, runs: bool) -> None:
        """Emit code that leaves a term's parts on the stack. Unless it `runs`, it is only quoted."""
        match term:
            case Par():
                for part, count in written(term):
                    self._copies(count, part, slots, runs)
            case Send():
                kind = heap.PERSISTENT_SEND if term.persistent else heap.SEND
                self._emit_node(
                    kind, [self._channel(term.channel, slots, None), *self.values(term.values, slots)]
                )
            case Call():
                self._emit_node(
                    heap.SCOPE, [self._definition(term.definition), *self.values(term.args, slots)]
                )
            case Receipt():
                self._emit_node(heap.RECEIPT, self._closed(*self._with_channels_read(term, slots)))
            case New() if runs:
                names = sorted(term.names, key=repr)
                self.process(term.body, slots | {name: self.result(op.FRESH) for name in names}, runs)
            case New():
                if is_dynamic(term):
                    raise Unsupported("a weight or a draw under a `new` that is quoted")
                self._emit_node(heap.SCOPE, self._closed(term, slots))
            case After():
                delay = self.value(term.delay, slots)
                delay = self.level(delay, "a delay", term.place, op.NOT_NEGATIVE) if runs else delay
                # The body's weights are read now, so a `new` around them makes its names now too.
                body = self._as_value(term.body, slots, runs=runs and is_dynamic(term.body))
                self._emit_node(heap.AFTER, [delay, body])
            case Copies():
                self._copies(term.count, term.body, slots, runs, term)
            case Loop(kind="par"):
                with self.loops(term.ranges, slots, term.place) as inner:
                    self.process(term.body, inner, runs)
            case If() | Let() | Match():
                for branch, inner in self.branches(term, slots):
                    self.process(branch, inner, runs)
            case _:
                self.emit(op.EMIT, self.value(term, slots))

    def quoted(self, term: Term, slots: Slots) -> Slot:
        if type(term) is Match:
            result = self.slots()
            for branch, inner in self.branches(term, slots):
                self.emit(op.MOVE, result, self.value(branch, inner))
            return result
        if not isinstance(term, Par | Send | Receipt | New | After | Copies | Loop | Call):
            return super().quoted(term, slots)
        return self._as_value(term, slots, runs=False)

    def _as_value(self, process: Term, slots: Slots, runs: bool) -> Slot:
        mark = self.result(op.MARK)
        self.process(process, slots, runs)
        return self.result(op.QUOTE, mark)

    def _with_channels_read(self, receipt: Receipt, slots: Slots) -> tuple[Receipt, Slots]:
        """A channel that reads a weight is fixed when the receipt is made, so the closure captures it."""
        reading = [bind.channel for arm in receipt.arms for bind in arm.binds if is_dynamic(bind.channel)]
        if not reading:
            return receipt, slots
        held = {id(channel): (Var("channel"), self.value(channel, slots)) for channel in reading}

        def fixed(bind: Bind) -> Bind:
            return bind._replace(channel=held[id(bind.channel)][0]) if id(bind.channel) in held else bind

        arms = tuple([Arm(tuple(map(fixed, binds)), body) for binds, body in receipt.arms])
        return Receipt(arms, receipt.persistent, receipt.place), slots | dict(held.values())

    def deferred(self, term: Term, slots: Slots) -> Slot:
        """A closure of a process that is evaluated only when it arrives, or of a namespace to empty."""
        wrapped = term if isinstance(term, Formula) else Let((), (), term)
        return self.build(heap.SCOPE, self._closed(wrapped, slots))

    def _emit_node(self, kind: int, slots: Sequence[Slot]) -> None:
        self.emit(op.EMIT_BUILT, 0, kind, self.listed(slots))

    def _closed(self, term: Term, slots: Slots) -> list[Slot]:
        offset = self.template(term, variables_of(term, slots))
        return [self.constant(offset), *(slots[name] for name in self.closures[offset].variables)]

    def _definition(self, definition: Definition) -> Slot:
        if id(definition) not in self._templates:
            self._templates[id(definition)] = self.template(
                Call(definition, definition.variables), definition.variables
            )
        return self.constant(self._templates[id(definition)])

    def _channel(self, term: Term, slots: Slots, receipt: Receipt | None) -> Slot:
        slot = self.value(term, slots)
        if type(term) is Name or type(term) is tuple or is_op(term, "list"):
            return slot
        return self.channel(slot, receipt is None, receipt.place if receipt else None)

    def _captured(self, variables: Sequence[Node]) -> Slots:
        return dict(zip(variables, self.unpack(op.UNPACK_INPUT, 0, len(variables)), strict=True))

    def _copies(
        self, count: Term, body: Term, slots: Slots, runs: bool, source: Copies | None = None
    ) -> None:
        if count == 1:
            self.process(body, slots, runs)
            return
        number, place, end = self.value(count, slots), source.place if source else None, Label()
        number = self.result(op.COUNTABLE, number, fallback=self.check(_countable, number, place))
        if takes_draws(body) or (runs and is_dynamic(body)):
            bounds = self.build(heap.TUPLE, [self.constant(0), number, self.constant(1)])
            refusal = self.check(partial(_refuse_copies), number, place)
            with self.loop(self.result(op.RANGE, bounds, fallback=refusal), place):
                self.process(body, slots, runs)
            return
        self.jump(op.UNLESS, end, self.result(op.UNEQUAL, number, self.constant(0)))
        mark = self.result(op.MARK)
        self.process(body, slots, runs=False)
        self.emit(op.MULTIPLY_PARTS, 0, mark, number)
        self.place(end)

    def _receipt(self, template: op.Template, receipt: Receipt, variables: tuple[Node, ...]) -> None:
        arms, bodies = _arms(receipt), {}
        if self.blocks and any(_sends_by_reading(arm.body, set()) for arm in arms):
            raise Unsupported(
                "a capacity that blocks, and a body whose channels depend on a weight or a draw"
            )
        for number, (binds, body) in enumerate(arms):
            # Arms that bind nothing share a body, and the store then knows that their products are the same.
            binders = [(n, bind) for n, bind in enumerate(binds) if bind.variables]
            known = id(body), *((n, id(bind.patterns or bind.as_list)) for n, bind in binders)
            if known not in bodies:
                bodies[known] = self.address if binders else -self.address
                self._body(binders, body, variables)
            self.arguments[template.end + number] = bodies[known]
        selectors = {
            id(bind.patterns or bind.as_list): self._filter(bind) for arm in arms for bind in arm.binds
        }
        template.routine, template.kind = self.address, op.PERSISTENT if receipt.persistent else op.LINEAR
        slots = self._captured(variables)
        for number, arm in enumerate(arms):
            self._listen(number, arm.binds, [], slots, selectors, receipt)
        self.emit(op.RETURN)

    def _body(self, binders: list[tuple[int, Bind]], body: Term, variables: Sequence[Node]) -> None:
        slots, never = self._captured(variables), Label()
        for position, bind in binders:
            for pattern, value in zip(_patterns(bind), self._received(bind, 1 + position), strict=True):
                if captures(pattern):
                    slots = self.match(pattern, value, slots, never)
        self.process(body, slots, runs=True)
        self.place(never)
        self.emit(op.RETURN)

    def _received(self, bind: Bind, number: int) -> Sequence[Slot]:
        """What a bind's patterns are matched with, in the message that is that input."""
        if bind.patterns is None:
            return [self.result(op.REST, self.result(op.INPUT, number), 1)]
        return self.unpack(op.UNPACK_INPUT, number, len(bind.patterns))

    def _filter(self, bind: Bind) -> tuple[int, tuple[Node, ...], list[Term]] | None:
        """The routine that tests a message for a bind, the variables it needs, and the values to compare."""
        compared: list[tuple[Var, Term]] = []
        parts = [projected(pattern, compared) for pattern in _patterns(bind)]
        if all(part is ANYTHING for part, _ in parts):
            return None
        patterns, shapes = zip(*parts, strict=True)
        shape = bind.patterns is None, shapes
        own = {variable for pattern in patterns for variable in captures(pattern)}
        outer = tuple(sorted(free_in(patterns) - own - {READY}, key=repr))
        if shape not in self._filters:
            self._filters[shape] = self.address
            slots, failed = self._captured(outer), Label()
            if bind.patterns is not None:
                self.jump(op.UNLESS_SIZE, failed, self.result(op.INPUT, 1), 1 + len(patterns))
            slots = self.match_each(patterns, self._received(bind, 1), slots, failed)
            self.push(self.result(op.INPUT, 0), *(slots[hole] for hole, _ in compared))
            self.place(failed)
            self.emit(op.RETURN)
        return self._filters[shape], outer, [value for _, value in compared]

    def _listen(
        self,
        number: int,
        binds: Sequence[Bind],
        done: list[Slot],
        slots: Slots,
        filters: Mapping[int, tuple[int, tuple[Node, ...], list[Term]] | None],
        receipt: Receipt,
    ) -> None:
        """Push an arm's number and size, and for each bind its channel, arity, peek and selector."""
        for position, bind in enumerate(binds):
            if any(map(is_dynamic, _patterns(bind))):
                raise Unsupported("a weight in a receipt's pattern")
            selector = self.constant(0)
            if found := filters[id(bind.patterns or bind.as_list)]:
                routine, outer, compared = found
                test = self.build(heap.LOOKUP, [self.constant(routine), *(slots[name] for name in outer)])
                selector = self.build(heap.TUPLE, [test, *self.values(compared, slots)])
            arity = ANY_ARITY if bind.patterns is None else len(bind.patterns)
            rest = [self.constant(arity), self.constant(int(bind.peek)), selector]
            if bind.threshold is None:
                done = [*done, self._channel(bind.channel, slots, receipt), *rest]
                continue
            with self.loop(self.value(bind.channel, slots), receipt.place, "any") as (channel, _):
                channel = self.channel(channel, False, receipt.place)
                self._listen(number, binds[position + 1 :], [*done, channel, *rest], slots, filters, receipt)
            return
        self.push(self.constant(number), self.constant(len(done) // 4), *done)


def _patterns(bind: Bind) -> Sequence[Formula]:
    return cast(Sequence[Formula], bind.patterns or ([bind.as_list] if bind.as_list else []))


def _arms(term: Term) -> list[Arm]:
    """A receipt's arms, with no threshold but `any 1`."""
    arms = []
    for arm in term.arms if type(term) is Receipt else ():
        if all(bind.threshold in (None, 1) for bind in arm.binds):
            arms.append(arm)
            continue
        arm = Arm(tuple(map(_with_listed_channels, arm.binds)), arm.body)
        if arm.groups > _FEW_GROUPS:
            raise Unsupported("a wide threshold")
        arms += arm.expanded()
    return arms


def _with_listed_channels(bind: Bind) -> Bind:
    if bind.threshold is None:
        return bind
    channels = bind.channel.args if type(bind.channel) is Op and bind.channel.name == "list" else bind.channel
    if type(channels) is not tuple or type(bind.threshold) is not int or bind.threshold < 1:
        raise Unsupported("a threshold whose size is not known before the run")
    if bind.threshold > 1 and bind.variables:
        raise Unsupported("a threshold that binds, which is an error")
    return bind._replace(channel=channels)


def _sends_by_reading(process: Term, seen: set[Definition]) -> bool:
    """Whether a weight or a draw may decide how many messages a body puts on some channel at once."""
    deciding: Sequence[Term] = ()
    inner: Sequence[Term] = ()
    match process:
        case Send():
            deciding = [process.channel]
        case Par() | New():
            inner = process.fields()
        case If():
            deciding, inner = [process.condition], [process.then, process.otherwise]
        case Match():
            deciding, inner = [process.subject], [case.body for case in process.cases]
        case Copies():
            deciding, inner = [process.count], [process.body]
        case Loop():
            deciding, inner = [*process.ranges.sources, process.ranges.condition], [process.body]
        case Let():
            deciding, inner = process.args, [process.body]
        case Call():
            deciding, inner = process.args, [] if process.definition in seen else [process.definition.body]
            seen.add(process.definition)
        case _ if not isinstance(process, After | Receipt):
            deciding = [process]
    return any(map(is_dynamic, deciding)) or any(_sends_by_reading(part, seen) for part in inner)


def _countable(count: Term) -> int:
    copies = whole(count, "a number of copies", least=0)
    limits.within(copies, limits.COUNT, "copies")
    return copies


def _refuse_copies(count: int) -> None:
    limits.within(count, limits.LIST_LENGTH, "copies of a process that draws or reads weights")
