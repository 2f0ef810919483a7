"""The stepper's `why`: which key claims a redex, and each factor of its propensity."""

from collections import Counter

from rhocalc.calculus.expressions import Reading, readings_in
from rhocalc.calculus.printing import brief, channel_text, shortened
from rhocalc.calculus.processes import Send
from rhocalc.calculus.terms import TRUE, Term, evaluate
from rhocalc.calculus.values import NeedsGroups, whole
from rhocalc.engine.interface import Engine, Inspection, Shape
from rhocalc.engine.network.tables import is_private
from rhocalc.engine.readings import value_of
from rhocalc.simulate.stepper.display import Answer, Table, figure, plural
from rhocalc.simulate.stepper.listing import Numbering


def explain(numbering: Numbering, number: int) -> Answer:
    engine, found, redex = numbering.engine, numbering.inspect(number), numbering.redex(number)
    shape, key, theory = found.shape, found.shape.key, numbering.engine.theory
    wide = bool(shape.arm and shape.arm.is_wide)
    rows = [
        ("redex", shortened(redex.text, 400)),
        ("key", redex.label + (f" ({key.place})" if key.place else "")),
    ]
    if key.formula is None:
        rows.append(("because", "no other key claims it"))
    else:
        where = "" if key.where is TRUE else f" where {brief(key.where, 200)}"
        rows.append(("because", f"it satisfies {brief(key.formula, 200)}{where}"))
    if bindings := [
        f"{v.text} = {brief(x)}" for v, x in zip(key.indices, numbering.named(shape.indices), strict=True)
    ]:
        rows.append(("bindings", ", ".join(bindings)))
    rows.append(
        (
            "instant" if key.is_instant else "rate",
            figure(redex.rate) + (", the mean over its groups" if wide else _rate(engine, shape)),
        )
    )
    rows.append(("multiplicity", f"{figure(redex.multiplicity)}, from {_occurrences(found, wide)}"))
    factors = [redex.rate, redex.multiplicity]
    if theory.geometries and shape.receipt:
        each = [f"{figure(theory.geometry(m.channel))} on {channel_text(m.channel)}" for m in shape.messages]
        rows.append(("geometry", figure(redex.geometry) + (f", from {' and '.join(each)}" if each else "")))
        factors.append(redex.geometry)
    for gate, passes, reasons in (
        ("funding", found.funded, _funding(engine, shape)),
        ("capacity", found.within_capacity, _capacity(engine, found)),
    ):
        if reasons or not passes:
            rows.append((gate, "; ".join([str(int(passes)), *reasons])))
            factors.append(int(passes))
    rows.append(
        (
            "weight" if key.is_instant else "propensity",
            f"{' × '.join(map(figure, factors))} = {figure(redex.propensity)}",
        )
    )
    share = f"{figure(redex.propensity)} / {figure(numbering.total)} = {redex.probability:.4g}"
    rows.append(("probability", f"0 ({redex.reason})" if redex.blocked else share))
    return Answer(Table("lw", (), rows), redex=redex._asdict(), why=dict(rows))


def _rate(engine: Engine, shape: Shape) -> str:
    key = shape.key
    price: Term = evaluate(key.price, key.env(shape.indices))
    written = f"|{brief(price, 200)}|²" if key.is_amplitude else brief(price, 200)
    readings = [
        f"{brief(reading)} = {figure(value_of(engine, reading))}"
        for reading in dict.fromkeys(readings_in(price))
        if reading != price and not is_private(reading)
    ]
    if not (readings or key.is_amplitude or type(price) is Reading):
        return ""
    return f", from {written}" + (f" with {shortened(', '.join(readings), 400)}" if readings else "")


def _occurrences(found: Inspection, wide: bool) -> str:
    counts = [
        f"{copies} of {brief(species, 50)}" + f" (taken {taken} at a time)" * (taken > 1)
        for species, copies, taken in found.reactants
    ]
    return " and ".join(counts + ["the ways to fill its threshold"] * wide)


def _funding(engine: Engine, shape: Shape) -> list[str]:
    env, needs = shape.key.env(shape.indices), Counter[Term]()
    try:
        for amount, channel in shape.key.costs:
            needs[Send(evaluate(channel, env))] += whole(evaluate(amount, env), "a cost")
    except NeedsGroups:
        return []
    counts = engine.counts() if +needs else {}
    return [
        f"it costs {amount} of {brief(token)}"
        + f", and the term has {counts.get(token, 0)}" * (not is_private(token))
        for token, amount in (+needs).items()
    ]


def _capacity(engine: Engine, found: Inspection) -> list[str]:
    return [
        f"{channel_text(channel)} would hold {plural(messages, 'message')}, "
        f"and may hold {engine.theory.capacity(channel)[0]}"
        for channel, messages in found.occupancies
    ]
