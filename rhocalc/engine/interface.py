"""What the stepper, `check`, event logs, recordings and wiring diagrams may ask of an engine.

An *engine* holds one configuration of a model, in whatever form its kernels run on. Terms cross this
interface decoded, and cells never cross it. `engine.adapter.adapt(run.net)` gives the engine of a run.

    engine = adapt(run.net)
    family = next(engine.families(blocked=False))
    print(engine.inspect(family.redexes[0]).shape.label)
    run.fire(engine.choose(family.redexes[0]), at=None)
"""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol, Self, runtime_checkable

lazy import numpy as np
lazy from numpy.typing import NDArray

from rhocalc.calculus.expressions import Reading
from rhocalc.calculus.printing import brief, indexed
from rhocalc.calculus.processes import Send, parallel
from rhocalc.calculus.receipts import Arm, Receipt
from rhocalc.calculus.terms import Term
from rhocalc.engine.kernels.machine import Machine
from rhocalc.engine.network.network import Configuration
from rhocalc.engine.network.tables import Address as Address
from rhocalc.logic.formulae import Formula
from rhocalc.theory.keys import Key
from rhocalc.theory.theory import Theory

type Handle = Any  # stands for alike redexes in the engine that listed it and in its copies, until they move


class Shape(NamedTuple):
    """What a redex or an event is made of."""

    key: Key
    indices: tuple[Term, ...]
    receipt: Receipt | None  # the whole receipt, or None for a leak
    arm: Arm | None  # the group of it that fires
    messages: tuple[Send, ...]  # one for each bind that is not a threshold

    @property
    def label(self) -> str:
        return indexed(self.key.name, self.indices)

    @property
    def group(self) -> Receipt | None:
        """The receipt, with only the group that fires."""
        return Receipt((self.arm,), self.receipt.persistent) if self.receipt and self.arm else None

    def text(self, width: int = 80) -> str:
        return brief(parallel([(part, 1) for part in (*self.messages, self.group) if part]), width)


class Family(NamedTuple):
    """Redexes with one key and the same indices. Either all of them are blocked, or none is."""

    key: Key
    indices: tuple[Term, ...]
    redexes: Sequence[Handle]  # lazy and not empty; those that differ only in the copies taken are one item
    multiplicity: float  # of all of them together
    propensity: float  # at this moment; for an instant key, the weight by which one is drawn


# A named tuple evaluates its annotations at once, which would import NumPy. An alias waits.
type _Integers = NDArray[np.intp]
type _Floats = NDArray[np.float64]


class Census(NamedTuple):
    """Some families, as arrays."""

    numbers: _Integers  # by which the engine gives each family
    sizes: _Integers  # the length of its `redexes`
    propensities: _Floats


class Reactant(NamedTuple):
    species: Term
    copies: int  # in the configuration
    taken: int  # by one redex


class Inspection(NamedTuple):
    """Alike redexes, with each factor of their propensity.

    For a threshold that is not written out, `rate` is the mean over its groups.
    """

    shape: Shape
    rate: float
    multiplicity: float
    geometry: float
    funded: bool
    within_capacity: bool
    propensity: float
    reactants: tuple[Reactant, ...]
    occupancies: tuple[tuple[Term, int], ...]  # (channel, messages after firing), where a capacity may block

    @property
    def blocked(self) -> str:
        """What keeps it from firing: funding, geometry, rate or capacity. Empty if it can fire."""
        if self.propensity:
            return ""
        reasons = (("funding", not self.funded), ("geometry", not self.geometry), ("rate", not self.rate))
        return next((name for name, holds in reasons if holds), "capacity")


class Engine(Protocol):
    """Only `write`, `add`, `remove` and `choose` may change the configuration or a seed's path."""

    @property
    def theory(self) -> Theory: ...

    @property
    def machine(self) -> Machine:
        """Users of this interface read only its `time` and its number of `timers`."""

    @property
    def net(self) -> Any:
        """What a `Run` starts from or adopts. `adapt(engine.net)` is this engine again."""

    @property
    def output(self) -> tuple[str, ...]:
        """The lines that the first term printed."""

    def follows(self, term: Term) -> bool:
        """Whether the kernel follows all that an expression reads, and so can sample it during a run."""

    @property
    def size(self) -> int:
        """About how many machine words a copy takes."""

    def copy(self, following: Iterable[Reading] = ()) -> Self:
        """An independent engine that takes the same path. Its kernel follows these weights too."""

    def configuration(self) -> Configuration: ...

    def restored(self, saved: Configuration) -> Self:
        """A new engine of the same theory in that configuration, ready to be inspected."""

    def counts(self) -> dict[Term, int]:
        """The species that are present, in an order that follows from the path alone."""

    def read(self, reading: Reading) -> Term | None:
        """The exact value of a weight, a trace or a key's whole `fired`.

        For any other reading, it is the value if the engine has it at hand, and otherwise None.
        """

    def entries(self) -> Iterable[tuple[Address, Term]]:
        """The weights and traces that the run has come across, each with its first value."""

    def write(self, address: Address, value: Term) -> None:
        """Set a weight or a trace to a real number. Call the run's `changed` afterwards."""

    def add(self, process: Term, at: float) -> None:
        """Start a timer that brings a closed process, as an `after` does."""

    def remove(self, namespace: Formula) -> None:
        """Discard the messages on some channels, as an `at` does. Call the run's `changed` afterwards."""

    def families(self, blocked: bool) -> Iterator[Family]:
        """The redexes of propensity 0, or all the others, in an order that follows from the path alone.

        That an instant step is enabled does not make other redexes blocked here.
        """

    def census(self, blocked: bool) -> Census:
        """What `families` gives, in the same order, with little or no work in Python for each."""

    def family(self, number: int) -> Family:
        """One of those in a census. Its number is that of a reaction of the machine."""

    def inspect(self, redex: Handle) -> Inspection: ...

    def choose(self, redex: Handle) -> int:
        """The reaction that the run's `fire` must be given next. It then takes exactly this redex."""

    def event(self, number: int) -> Shape:
        """An event in the run's log. Its number means something only until the listener's `flush` returns."""


class Patch(Protocol):
    """The difference between two configurations of one engine."""

    @property
    def size(self) -> int:
        """In machine words."""

    def apply(self, engine: Any) -> None: ...


@runtime_checkable
class Incremental(Protocol):
    """Shortcuts that an engine may offer too. They change no answer."""

    @property
    def numbering(self) -> Hashable:
        """While this is the same object, the events whose numbers are not negative keep their shapes."""

    def reactions_of(self, events: NDArray[np.int32], same_receipt: bool) -> NDArray[np.int32]:
        """Fewer distinct numbers, whose shapes have these events' keys, indices and, if asked, receipts."""

    def patches(self, earlier: Self) -> tuple[Patch, Patch] | None:
        """What turns this engine into an earlier copy and what does the reverse, if those are small."""

    def differences(self, other: Self) -> tuple[dict[Term, tuple[int, int]], Iterable[Address]] | None:
        """The counts (there, here) that differ and the entries that may, if those are quick to find."""


class Entries:
    """Distinct entries of one table. An engine may remember where they are, by this object's identity."""

    def __init__(self, table: str, indices: NDArray[np.int64]) -> None:
        self.table = table
        self.indices = indices  # a row for each entry

    def __iter__(self) -> Iterator[Address]:
        return ((self.table, *row) for row in self.indices.tolist())


@runtime_checkable
class Bulk(Protocol):
    """An engine may offer this too. Otherwise, tables are read and written an entry at a time."""

    def read_all(self, entries: Entries) -> NDArray[np.float64]: ...

    def write_all(self, entries: Entries, values: NDArray[np.float64]) -> None:
        """Like `write` with a float for each entry."""


@runtime_checkable
class Ranking(Protocol):
    """An engine may offer this too. Each method gives the first few rows, and the number of all of them."""

    def commonest_messages(self, most: int) -> tuple[list[tuple[Term, int]], int]: ...

    def most_changed_weights(self, most: int) -> tuple[list[tuple[Address, Term, Term]], int]:
        """Each with its first value and its present one."""
