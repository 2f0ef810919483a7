"""The results of a run, for a person at a terminal."""

import math
from collections.abc import Iterator, Sequence

from rich.console import Group, RenderableType
from rich.text import Text

from rhocalc.calculus.printing import brief, indexed
from rhocalc.engine.adapter import adapt
from rhocalc.engine.interface import Engine
from rhocalc.engine.readings import commonest_messages, most_changed_weights
from rhocalc.report.text.tables import figure, table
from rhocalc.simulate.ensemble.results import Results
from rhocalc.simulate.run.event_loop import ABSORBED
lazy from rhocalc.simulate.ensemble.sweep import Sweep

_BARS = "▁▂▃▄▅▆▇█"
_WIDTH = 32
_ROWS = 12
_SWEPT_COLUMNS = 4


def summary(results: Results, observes: bool) -> RenderableType:
    sections = [_observables(results), *_averages(results), _keys(results)]
    if results.final:
        engine, whose = adapt(results.final.net), " (first run)" * (results.runs > 1)
        if not observes:
            sections += _configuration(engine, whose)
        if results.final.sampler.stop[0] == ABSORBED:
            sections.append(_remaining_redexes(engine, whose))
    return Group(*(part for section in sections for part in (section, Text())), Text(_ending(results)))


def sweep_summary(work: Sweep) -> RenderableType:
    """A row for each finished point: the first few observables at the end, or their time averages."""
    plan, done = work.plan, work.done()
    names = list(dict.fromkeys(name for _, results in done for name in results.names))
    shown = names[:_SWEPT_COLUMNS]

    def cells(results: Results) -> Iterator[str]:
        averages, column = results.averages(), {name: n for n, name in enumerate(results.names)}
        for name in shown:
            if name not in column:
                yield figure(math.nan)
            elif averages:
                mean, error, settled = averages[name]
                yield f"{figure(mean)} ± {figure(error, 2)}" + " (not settled)" * (not settled)
            else:
                mean, sd = results.samples.mean[-1, column[name]], results.samples.sd[-1, column[name]]
                yield figure(mean) + f" ± {figure(sd, 3)}" * (plan.runs > 1)

    rows = ([*map(str, at.values()), *cells(one), f"{one.events:,}", one.stop] for at, one in done)
    what = "Values at the end" if plan.runs == 1 else f"Mean ± sd of {plan.runs:,} runs at the end"
    if plan.average_from is not None:
        what = f"Averages from {plan.average_from:g} ± standard error"
    notes = [what + f", for {len(shown)} of {len(names):,} observables" * (len(shown) < len(names))] * bool(
        done
    )
    if work.interrupted:
        again = "; the same command resumes" * bool(work.store and done)
        notes.append(f"Interrupted, with {len(done):,} of {len(work.points):,} points{again}")
    ending = Text(". ".join([*notes, f"Seed {plan.seed}."]))
    headers = [*work.grid.labels, *shown, "events", "stop"]
    return Group(table(headers, rows, len(done), most=50), Text(), ending) if done else ending


def _observables(results: Results) -> RenderableType:
    mean, sd, several = results.samples.mean, results.samples.sd, results.runs > 1
    starts, curves = len(mean) > 1, len(mean) > 2
    headers = [
        "observable",
        *["start"] * starts,
        "mean at end" if several else "end",
        *["sd"] * several,
        *["over time"] * curves,
    ]
    rows = (
        [
            name,
            *[figure(mean[0, n])] * starts,
            figure(mean[-1, n]),
            *[figure(sd[-1, n])] * several,
            *[_sparkline(mean[:, n].tolist())] * curves,
        ]
        for n, name in enumerate(results.names)
    )
    return table(headers, rows, len(results.names), most=24)


def _averages(results: Results) -> Iterator[RenderableType]:
    if averages := results.averages():
        rows = (
            [name, figure(mean), figure(error, 2), "" if settled else "not settled: run for longer"]
            for name, (mean, error, settled) in averages.items()
        )
        title = f"average from {results.experiment.average_from:g}"
        yield table(["observable", title, "standard error", ""], rows, len(averages), most=24)


def _keys(results: Results) -> RenderableType:
    counts = sorted(zip(results.keys, results.fired, strict=True), key=lambda pair: -pair[1])
    return table(["key", "events"], ([key, f"{count:,.0f}"] for key, count in counts), len(counts))


def _configuration(engine: Engine, whose: str) -> Iterator[RenderableType]:
    pending, count = commonest_messages(engine, _ROWS)
    if pending:
        rows = ([brief(message), f"{n:,}"] for message, n in pending)
        yield table([f"pending{whose}", "count"], rows, count, _ROWS)
    changed, count = most_changed_weights(engine, _ROWS)
    if changed:
        rows = ([indexed(a[0], a[1:]), figure(first), figure(last)] for a, first, last in changed)
        yield table([f"changed weight{whose}", "start", "end"], rows, count, _ROWS)


def _remaining_redexes(engine: Engine, whose: str) -> RenderableType:
    censuses = [engine.census(blocked=True), engine.census(blocked=False)]
    if not (total := sum(int(census.sizes.sum()) for census in censuses)):
        return Text(f"No redex remains{whose}.")
    families = (engine.family(int(number)) for census in censuses for number in census.numbers)
    found = (engine.inspect(redex) for family in families for redex in family.redexes)
    rows = ([one.shape.text(60), one.shape.label, one.blocked] for one in found)
    return table([f"remaining redex{whose}", "key", "held by"], rows, total)


def _ending(results: Results) -> str:
    plan, end = results.experiment, figure(results.ends.mean)
    at = f"at time {end}" if results.runs == 1 else f"at mean time {end}"
    default = plan.default_steps
    why = {
        "until": f"Reached time {figure(plan.until or 0)}",
        "absorbed": f"Absorbed {at}",
        "steps": f"Stopped {at} by the {'default ' * default}limit of {plan.steps or 0:,} steps",
        "interrupted": f"Interrupted {at}"
        if plan.runs == 1
        else f"Interrupted, with {results.runs:,} of {plan.runs:,} runs",
        "mixed": "Runs ended differently ("
        + ", ".join(f"{stop}: {n:,}" for stop, n in results.stops.items())
        + ")",
    }[results.stop]
    runs = f" in {results.runs:,} runs" * (results.runs > 1)
    hint = " Give --until or --steps to go further." * (default and "steps" in results.stops)
    origin = f"Resumed at time {figure(plan.start)}" if plan.resumed else f"Seed {plan.seed}"
    return f"{why}, after {results.events:,} event{'s' * (results.events != 1)}{runs}. {origin}.{hint}"


def _sparkline(values: Sequence[float]) -> str:
    shown = (
        [values[round(n * (len(values) - 1) / (_WIDTH - 1))] for n in range(_WIDTH)]
        if len(values) > _WIDTH
        else values
    )
    known = [value for value in shown if math.isfinite(value)]
    low, high = min(known, default=0), max(known, default=0)
    return "".join(
        _BARS[round((v - low) / (high - low or 1) * 7)] if math.isfinite(v) else " " for v in shown
    )
