"""Saved states: a checkpoint as JSON, with its terms as source text. docs/saved-states.md has the format."""

import json
import math
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from rhocalc import limits
from rhocalc.calculus.expressions import Reading
from rhocalc.calculus.printing import channel_text, shortened
from rhocalc.calculus.processes import After, New, Par, Send, parts
from rhocalc.calculus.receipts import Receipt
from rhocalc.calculus.terms import Name, Term, is_dynamic, minted
from rhocalc.engine.kernels.clock import low_part
from rhocalc.engine.kernels.machine import FIRST_SCALE
from rhocalc.engine.kernels.timers import AT_SPACING, FIRST_AT
from rhocalc.engine.network.network import Configuration, Remainders, StoreLayout
from rhocalc.engine.network.species import inside, prints
from rhocalc.engine.network.tables import LARGEST_LATTICE, Address, is_private
from rhocalc.errors import RhoError
from rhocalc.files import FilePath, replacing
from rhocalc.simulate.run.trajectory import Checkpoint, Collection
from rhocalc.simulate.storage.fingerprint import FIRST_TERM, Fingerprint, Identity, keeps_order
from rhocalc.simulate.storage.term_text import TermText
from rhocalc.syntax.elaboration.scope import CONSTANT, OBSERVABLE, PROCESS, Access
from rhocalc.syntax.elaboration.terms import PRINTERS
from rhocalc.syntax.program import Program
from rhocalc.theory.theory import Intervention, Theory

FORMAT, VERSION = "rhocalc state", 1
LARGEST_FILE = 2_000_000_000  # bytes


def _whole(least: int, most: int) -> Callable[[Any], bool]:
    return lambda value: type(value) is int and least <= value <= most


def _real(value: Any) -> bool:
    return math.isfinite(value) if type(value) is float else _whole(-(2**53), 2**53)(value)


def _time(value: Any) -> bool:
    return _real(value) and value >= 0


def _text(value: Any) -> bool:
    return type(value) is str


_COUNT = _whole(0, 2**53)
_INDICES = [lambda index: type(index) is int or _text(index)]

# A tuple is a list of just those items, [x] is any number of x, and {str: x} an object of any number of x.
_LAYOUT: dict[str, Any] = {
    "source": _text,
    "declarations": {str: _text},
    "defs": {str: _text},
    "start": {str: _text},
    "params": {str: _text},
    "time": _time,
    "events": _COUNT,
    "next_event": lambda value: value is None or _time(value),
    "generator": (_whole(0, 2**64 - 1),) * 4,
    "scale": _whole(-1020, 1002),
    "names": {str: lambda origin: _COUNT(origin) or origin in PRINTERS},
    "minted": _COUNT,
    "species": [(_whole(0, 2 * limits.COUNT), _text)],
    "weights": [(_text, _INDICES, _real, _whole(0, LARGEST_LATTICE))],
    "traces": [(_text, _INDICES, _real, _time)],
    "delayed": [(_time, _whole(FIRST_AT, 2**53), _text)],
    "scheduled": _COUNT,
    "interventions": (_time, _COUNT),
    "fired": {str: _COUNT},
    "remainders": (_real, _real, [_real], [_real]),
    "weight_seed": (_whole(0, 2**64 - 1),) * 2,
    "collection": (_whole(1, 2**53), _COUNT, _COUNT),
    "store": (_COUNT,) * 3,
    "linear": _COUNT,
    "closures": [(_COUNT, _COUNT, _INDICES)],
}
# Fields that earlier releases did not write, with what their absence means.
_OPTIONAL: dict[str, Any] = {
    "scale": None,
    "defs": {},
    "remainders": None,
    "weight_seed": [0, 0],
    "store": None,
    "linear": 0,
    "closures": [],
}


def save(path: FilePath, program: Program, checkpoint: Checkpoint) -> None:
    with limits.nesting(), limits.bulk():
        fields = {"format": FORMAT, "version": VERSION, **_encoded(program, checkpoint)}
    lines = []
    for name, value in fields.items():
        is_table = type(value) is list and value and type(value[0]) is tuple
        text = "[\n  " + ",\n  ".join(map(_json, value)) + "\n ]" if is_table else _json(value)
        lines.append(f' "{name}": {text}')
    with replacing(path, program.inputs) as scratch:
        scratch.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")


def load(path: FilePath, program: Program) -> Checkpoint:
    """The state in a file. It must be of this model, give or take params, observables and `at`s."""
    fields = _fields(Path(path))
    with limits.nesting(), limits.bulk():
        names = TermText(program)
        identity, known = _identity(program, names)
        here, saved = identity.fingerprint, Fingerprint(*(fields[name] for name in Fingerprint._fields))
        if fields["scale"] is None and keeps_order(tuple(parts(program.term))):
            saved.start[FIRST_TERM] = here.start[FIRST_TERM]  # 0.1.0 took its digest in another order
        if difference := identity.difference(saved):
            raise RhoError("model", f"{path} was saved from a different model: {difference}")
        try:
            configuration = _Decoder(program.theory, names, known).configuration(fields)
        except RhoError as error:
            raise _damaged(path, error.message) from None
    pending = [what for _, _, what in configuration.timers if type(what) is Intervention]
    if hidden := identity.hidden_param(saved, {address[0] for address in configuration.weights}, pending):
        raise RhoError("model", f"{path} cannot be resumed: {hidden}")
    _check_capacities(path, program.theory, configuration)
    # The wait was drawn at the old rates. It has no memory, so at other rates it is drawn afresh.
    same_rates = (here.params, here.declarations) == (saved.params, saved.declarations)
    due = fields["next_event"] if same_rates else None
    collection = Collection(*fields["collection"])
    return Checkpoint(configuration, fields["events"], math.nan if due is None else due, collection)


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _identity(program: Program, names: TermText) -> tuple[Identity, dict[str, Term]]:
    """Also gives the first term's receipts by their text. Those need no parsing, and keep their places."""
    texts = [(names.write(part), part, count) for part, count in parts(program.term).items()]
    known: dict[str, Term] = {text: part for text, part, _ in texts if type(part) is Receipt}
    return Identity(program, [f"{count} {text}" for text, _, count in texts]), known


def _encoded(program: Program, checkpoint: Checkpoint) -> dict[str, Any]:
    saved, names = checkpoint.configuration, TermText(program)
    write = names.write

    def values(terms: Iterable[Term]) -> list[int | str]:
        return [term if type(term) is int else write(term) for term in terms]

    def entries(table: dict[Address, Any]) -> list[tuple[Any, ...]]:
        return [(name, values(indices), *state) for (name, *indices), state in table.items()]

    interventions = program.theory.interventions
    done = interventions[: len(interventions) - sum(type(t[2]) is Intervention for t in saved.timers)]
    horizon = max([saved.time, *(event.time for event in done[-1:])])
    delayed = sorted((due, n, write(what)) for due, n, what in saved.timers if type(what) is not Intervention)
    is_drawn, lows = math.isfinite(checkpoint.due), saved.remainders
    layout = {}
    if saved.layout:
        closures = [(n, template, values(held)) for n, (template, held) in saved.layout.closures.items()]
        layout = {"store": saved.layout.rebuild, "linear": saved.layout.parked, "closures": closures}
    return {
        **_identity(program, names)[0].fingerprint._asdict(),
        "time": saved.time,
        "events": checkpoint.events,
        "next_event": checkpoint.due if is_drawn else None,
        "generator": saved.random,
        "scale": round(math.log2(saved.scale)),
        "species": [(count, write(term)) for term, count in saved.species],
        "weights": entries(saved.weights),
        "traces": entries(saved.traces),
        "delayed": delayed,
        "scheduled": saved.sequence,
        "interventions": (horizon, sum(event.time == horizon for event in done)),
        "fired": {write(Reading("fired", k, ()) if type(k) is str else k): n for k, n in saved.fired.items()},
        "names": {
            word: name.uri or int(name.text.removeprefix("fresh_")) for word, name in names.undeclared.items()
        },
        "minted": saved.minted,
        "remainders": [
            _low(lows.time, saved.time),
            lows.due if is_drawn else 0.0,
            [_low(lows.traces.get(address), time) for address, (_, time) in saved.traces.items()],
            [_low(lows.timers.get(order), due) for due, order, _ in delayed],
        ],
        "weight_seed": saved.weight_seed,
        "collection": checkpoint.collection,
        **layout,
    }


def _low(known: float | None, time: float) -> float:
    return low_part(time) if known is None else known


def _damaged(path: FilePath, why: str) -> RhoError:
    return RhoError("io", f"{path} is damaged: {why}")


def _fields(path: Path) -> dict[str, Any]:
    try:
        limits.within(path.stat().st_size, LARGEST_FILE, f"bytes in {path}")
        fields = json.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise RhoError("io", f"cannot read {path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise RhoError("io", f"{path} is not a saved state, or is damaged: {error}") from None
    if type(fields) is not dict or fields.get("format") != FORMAT:
        raise RhoError("io", f"{path} is not a saved state")
    if fields.get("version") != VERSION:
        version = shortened(ascii(fields.get("version")), 20)
        raise RhoError("io", f"{path} has format version {version}, and this rhocalc reads version {VERSION}")
    for name, shape in _LAYOUT.items():
        if not (_fits(fields[name], shape) if name in fields else name in _OPTIONAL):
            raise _damaged(path, f'"{name}" is {"malformed" if name in fields else "missing"}')
    return _OPTIONAL | fields


def _fits(value: Any, shape: Any) -> bool:
    if type(shape) is dict:
        return type(value) is dict and all(map(shape[str], value.values()))
    if type(shape) is tuple:
        return type(value) is list and len(value) == len(shape) and all(map(_fits, value, shape))
    if type(shape) is list:
        return type(value) is list and all(_fits(item, shape[0]) for item in value)
    return bool(shape(value))


def _require(condition: object, otherwise: str) -> None:
    if not condition:
        raise RhoError("io", otherwise)


class _Decoder:
    """The kernel trusts what it is given, so all that a file says is checked here."""

    def __init__(self, theory: Theory, names: TermText, known: dict[str, Term]) -> None:
        self.theory = theory
        self.names = names
        self.known = known

    def configuration(self, fields: dict[str, Any]) -> Configuration:
        for word, origin in fields["names"].items():
            _require(_text(origin) or origin < fields["minted"], '"minted" is too small for the names')
            self.names.meanings[word] = Name(word, origin) if _text(origin) else minted(origin)
        now = float(fields["time"])
        species = [(self._species(text), count) for count, text in fields["species"]]
        _require(fields["store"] or len(dict(species)) == len(species), "a species is listed twice")
        timers = [(float(due), n, self.names.read(text, PROCESS, "")) for due, n, text in fields["delayed"]]
        coming = [fields["next_event"], fields["interventions"][0], *(due for due, _, _ in timers)]
        _require(all(time is None or time >= now for time in coming), "something is due in the past")
        _require(all(row[3] <= now for row in fields["traces"]), "a trace was written in the future")
        _require(any(fields["generator"]), "the generator is all zeros")
        traces = self._entries(fields["traces"], is_trace=True)
        closures = {n: (template, self._values(held, PROCESS)) for n, template, held in fields["closures"]}
        return Configuration(
            species=species,
            weights=self._entries(fields["weights"], is_trace=False),
            traces=traces,
            timers=timers + self._pending(*fields["interventions"]),
            sequence=fields["scheduled"],
            minted=fields["minted"],
            fired={self._counter(text): count for text, count in fields["fired"].items()},
            time=now,
            random=tuple(fields["generator"]),
            scale=FIRST_SCALE if fields["scale"] is None else 2.0 ** fields["scale"],
            remainders=_remainders(fields, list(traces)) if fields["remainders"] else Remainders(),
            weight_seed=tuple(fields["weight_seed"]),
            layout=StoreLayout(tuple(fields["store"]), closures, fields["linear"])
            if fields["store"]
            else None,
        )

    def _values(self, written: list[int | str], access: Access) -> tuple[Term, ...]:
        return tuple([self.names.read(one, access, "") if isinstance(one, str) else one for one in written])

    def _species(self, text: str) -> Term:
        term = self.known.get(text) or self.names.read(text, PROCESS, "")
        if type(term) is New:
            names, body = term.opened()
            term = New(frozenset(names), body)
        waits = any(type(part) is After or prints(part) for part in inside(term))
        _require(not (type(term) is Par or waits or is_dynamic(term)), f"{text[:60]!a} is not a species")
        return term

    def _entries(self, rows: list[Any], is_trace: bool) -> dict[Address, Any]:
        entries = {}
        for name, indices, value, extra in rows:
            table = self.theory.tables.get(name)
            fits = table and table.is_trace == is_trace and len(table.indices) == len(indices)
            _require(fits, f"the model has no {name[:60]!a} with {len(indices)} indices")
            entries[name, *self._values(indices, CONSTANT)] = float(value), extra
        return entries

    def _counter(self, text: str) -> Reading | str:
        reading = self.names.read(text, OBSERVABLE, "")
        _require(
            type(reading) is Reading and reading.kind == "fired", f"{text[:60]!a} is not a count of events"
        )
        assert type(reading) is Reading
        return reading if reading.args else reading.subject

    def _pending(self, horizon: float, done: int) -> list[tuple[float, int, Term | Intervention]]:
        """The model's `at`s from the horizon on, except the first `done` of those that fall exactly on it."""
        events = self.theory.interventions
        first = sum(event.time < horizon for event in events)
        first += min(done, sum(event.time == horizon for event in events))
        return [(events[n].time, FIRST_AT + n * AT_SPACING, events[n]) for n in range(first, len(events))]


def _remainders(fields: dict[str, Any], traces: list[Address]) -> Remainders:
    now, due, written, delayed = fields["remainders"]
    advice = "; delete that field if you edit the times, the traces or what is delayed"
    fits = len(written) == len(traces) == len(fields["traces"]) and len(delayed) == len(fields["delayed"])
    _require(fits, f'"remainders" has the wrong number of items{advice}')
    due = 0.0 if fields["next_event"] is None else due
    times = [fields["time"], fields["next_event"] or 0]
    times += [row[3] for row in fields["traces"]] + [row[0] for row in fields["delayed"]]
    pairs = zip(times, [now, due, *written, *delayed], strict=True)
    _require(all(abs(low) <= math.ulp(time) for time, low in pairs), f'"remainders" are too large{advice}')
    orders = [order for _, order, _ in fields["delayed"]]
    return Remainders(
        now, due, dict(zip(traces, written, strict=True)), dict(zip(orders, delayed, strict=True))
    )


def _check_capacities(path: FilePath, theory: Theory, saved: Configuration) -> None:
    held: Counter[Term] = Counter()
    for species, count in saved.species if theory.capacities else ():
        for part, n in inside(species).items():
            if type(part) is Send and count:
                held[part.channel] += n if is_private(part.channel) else n * count
    for channel, count in held.items():
        if count > (bound := theory.capacity(channel)[0]):
            where = f"{count} messages on {channel_text(channel)}"
            raise RhoError("model", f"{path} has {where}, above this model's capacity of {bound}")
