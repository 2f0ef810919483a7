"""Computes the products of a firing or an arrival, as changes to counts."""

from math import inf
from typing import Literal

from attrs import Factory, define

from rhocalc import limits
from rhocalc.calculus.expressions import Copies, Reading
from rhocalc.calculus.processes import After, New, Par, Send, reach
from rhocalc.calculus.terms import (
    RENAMING,
    STATE,
    Env,
    Private,
    Term,
    evaluate,
    free_in,
    minted,
)
from rhocalc.calculus.values import as_float, wrong
from rhocalc.engine.kernels.machine import ASSUME, AT_MOST, BODY, DROP, LARGE, MINTED, PRINT, TIMER
from rhocalc.engine.network.pricing import CLOSED
from rhocalc.engine.network.species import inside, intern, prints, reached, tied, with_sums
from rhocalc.engine.network.tables import Step, Tables, is_private
from rhocalc.engine.output import printed_line, printed_values
from rhocalc.errors import RhoError
from rhocalc.logic.formulae import Formula

# What becomes of messages beyond a capacity. An arrival cannot be blocked, and the first term must fit.
Excess = Literal["as declared", "dropped", "refused"]
_WORTH_SHARING = 10_000  # parts in a body, times reactions; a small network is faster without the detour


@define
class Outcome:
    """Built up in order: take the reactants, `produce`, then `finish`."""

    net: Tables
    changes: dict[int, int] = Factory(dict)
    left: dict[Term, int] = Factory(dict)  # what remains of the species that were opened
    gains: dict[Term, int] = Factory(dict)  # by channel; kept only under capacities
    assumptions: list[Step] = Factory(list)
    steps: list[Step] = Factory(list)
    gates: dict[Term, Step] = Factory(dict)  # by channel
    touched: list[int] = Factory(list)  # cells that a step changes
    lines: list[str] = Factory(list)
    timers: int = 0

    def change(self, cell: int, by: int) -> None:
        self.changes[cell] = self.changes.get(cell, 0) + by

    def gain(self, message: Send, by: int) -> None:
        if self.net.theory.capacities:
            self.gains[message.channel] = self.gains.get(message.channel, 0) + by

    def assume(self, cell: int) -> float:
        """A cell's value, on which these products then depend."""
        level: float = self.net.machine.value[cell]
        self.assumptions.append((ASSUME, cell, self.net.constant(level)))
        return level

    def read(self, reading: Reading) -> Term:
        if reading.kind == "draw":
            message = (
                f"a draw from {reading.subject} gives new products each time, which a network cannot list"
            )
            raise RhoError("not-finite", message, reading.place)
        cell = self.net.entry((reading.subject, *reading.args))
        return self.net.exact(cell, self.assume(cell))

    def produce(self, body: Term, env: Env, excess: Excess) -> None:
        net = self.net
        if (
            type(body) is Par
            and excess == "as declared"
            and not (self.left or net.theory.blocks or net.writes_out)
            and self._share(body)
        ):
            return
        process = reach(body, {**env, STATE: self.read})
        if self.left or net.theory.capacities or not _is_plain(process):
            self._produce(process, excess)
        elif type(process) is Par:
            for part, count in process.parts.items():
                self._add(part, count)
        else:
            self._add(process, 1)

    def remove(self, namespace: Formula) -> None:
        """Discard the messages that are now in a namespace. The effect is right for this one occasion."""
        for species, cell in list(self.net.species.items()):
            if count := int(self.net.machine.value[cell]):
                parts = inside(species).items()
                kept = [(p, n) for p, n in parts if not (type(p) is Send and namespace.holds(p.channel))]
                if len(kept) < len(parts):
                    self.change(cell, -count)
                    for rest, n in tied(kept):
                        self._add(rest, n * count)

    def _share(self, body: Par) -> bool:
        """A neuron has one body and many dendrites, so a large body is written once, and referred to."""
        net = self.net
        if id(body) not in net.bodies:
            size = len(body.parts)
            if size < 5 or size * net.machine.reactions < _WORTH_SHARING or not _is_plain(body):
                return False
            alone = Outcome(net)
            alone.produce(body, {}, "dropped")
            first, last, steps = alone.finish([], [])
            net.bodies[id(body)] = body, net.operands([steps, 0, 0, first, last])
        self.steps.append((BODY, net.bodies[id(body)][1], 0))
        return True

    def _add(self, species: Term, count: int) -> None:
        if count > limits.COUNT:
            limits.within(count, limits.COUNT, "copies of one message or receipt")
        cell = intern(self.net, species)
        self.changes[cell] = self.changes.get(cell, 0) + count

    def _produce(self, process: Term, excess: Excess) -> None:
        theory = self.net.theory
        drops = excess != "refused" and any(excess == "dropped" or one.drops for one in theory.capacities)
        made = list(reached(process, in_bulk=not drops))
        kept = [(part, count) for part, count in self.left.items() if count > 0]
        leaving: list[Term] = [part for part, _ in made if type(part) is After]
        if not self.net.writes_out:  # a chain must stay finite, and prints nothing
            leaving += [printed_values(part) for part, _ in made if prints(part)]
        if leaving:
            kept, made = self._mint(leaving, kept, made)
        made = [(part, count) for part, count in made if not self._leaves_the_term(part, count)]
        if theory.capacities:
            made = self._within_capacity(kept, made, excess)
        for species, count in tied(kept + made):
            self._add(species, count)

    def _mint(self, leaving: list[Term], *sides: list[tuple[Term, int]]) -> list[list[tuple[Term, int]]]:
        """Make global the private names that leave the term, in a timer or in print.

        Instances of a species are only counted, so nothing else could tell whose names those are.
        """
        private = sorted(
            (name for name in free_in(leaving) if type(name) is Private), key=lambda name: name.text
        )
        if not private:
            return list(sides)
        renaming: Env = {RENAMING: True}
        for number, name in enumerate(private, int(self.assume(MINTED))):
            renaming[name] = minted(number)
        self.change(MINTED, len(private))
        return [[(evaluate(part, renaming), count) for part, count in side] for side in sides]

    def _leaves_the_term(self, part: Term, count: int) -> bool:
        if type(part) is After:
            try:
                delay = as_float(part.delay, "a delay")
                if delay < 0:
                    raise wrong("a delay", "0 or more", part.delay)
            except RhoError as error:
                raise error.at(part.place) from None
            body = part.body if count == 1 else evaluate(Copies(count, part.body, part.place))
            self.steps.append((TIMER, self.net.constant(delay), self.net.arrival(body)))
            self.timers += 1
        elif prints(part):
            limits.within(count, limits.LIST_LENGTH, "printed lines at once")
            self.lines += [printed_line(part)] * count
        return type(part) is After or prints(part)

    def _within_capacity(
        self, kept: list[tuple[Term, int]], made: list[tuple[Term, int]], excess: Excess
    ) -> list[tuple[Term, int]]:
        net = self.net
        held: dict[Term, int] = {}  # on private channels, which only this redex can reach
        for part, count in kept:
            if type(part) is Send and is_private(part.channel):
                held[part.channel] = held.get(part.channel, 0) + count
        entangled = {part.channel for part, _ in made if type(part) is Send and is_private(part)}
        admitted = []
        for part, count in made:
            bound, drops = net.theory.capacity(part.channel) if type(part) is Send else (inf, False)
            if (
                type(part) is Send
                and bound < inf
                and (excess == "dropped" or (drops and excess == "as declared"))
            ):
                if part.channel not in entangled:
                    self._drop_in_kernel(part, count, bound)
                    continue
                # Dropping a message may untie a species, so this is decided here.
                before = held.get(part.channel, 0) if is_private(part.channel) else self._after(part.channel)
                count = int(max(0, min(count, bound - before)))
            admitted += [(part, count)] * (count > 0)
            for message, n in inside(part).items():
                if type(message) is Send:
                    own = type(part) is New and is_private(message.channel)  # each copy has its own channel
                    self.gain(message, n if own else n * count)
                    held[message.channel] = held.get(message.channel, 0) + (n if own else n * count)
        for channel, gain in self.gains.items():
            bound = net.theory.capacity(channel)[0]
            if excess == "refused" and held[channel] > bound:
                raise net.theory.overfull(channel, held[channel])
            if gain > 0 and bound < inf and is_private(channel):
                self.gates |= {channel: CLOSED} if held[channel] > bound else {}
            elif gain > 0 and bound < inf and not net.theory.capacity(channel)[1]:
                self.gates[channel] = AT_MOST, net.occupancy(channel), net.constant(bound - gain)
        return admitted

    def _after(self, channel: Term) -> float:
        return self.assume(self.net.occupancy(channel)) + self.gains.get(channel, 0)

    def _drop_in_kernel(self, message: Send, count: int, bound: float) -> None:
        net = self.net
        one = with_sums(net, {intern(net, message): 1})
        self.touched += one if net.writes_out else ()  # a search undoes a step by its list of changes
        operands = [
            net.constant(count),
            net.occupancy(message.channel),
            net.constant(bound),
            *net.changes(one),
        ]
        self.steps.append((DROP, net.operands(operands), 0))

    def finish(self, first: list[Step], last: list[Step]) -> tuple[int, int, int]:
        """The effect's range of changes and its steps."""
        net = self.net
        changes = with_sums(net, self.changes)
        steps = self.assumptions + first + self.steps + last
        for cell, change in changes.items():
            if change > 1000:
                steps.append((LARGE, cell, 0))
        if self.lines:
            steps.append((PRINT, 0, 0))
        for cell in self.touched:
            changes.setdefault(cell, 0)
        if self.steps:
            net.room_to_take(len(self.steps))
        if self.timers:
            net.machine.most_timers = max(net.machine.most_timers, self.timers)
        start, end = net.changes(changes)
        return start, end, net.steps(steps) if steps else 0


def _is_plain(process: Term) -> bool:
    """Whether it is closed, and each of its parts is a species as it stands."""
    if getattr(process, "free", None):
        return False
    if type(process) is Par:
        return all(map(_is_plain, process.parts))
    return not (type(process) is New or type(process) is After or prints(process))
