"""What the elaborator and the checker say about a file, in stages from the quickest to the slowest."""

import re
from collections.abc import Iterator
from itertools import islice, product
from pathlib import Path
from typing import NamedTuple

from rhocalc import limits
from rhocalc.api.check import check, initial_price
from rhocalc.calculus.expressions import suspended
from rhocalc.calculus.printing import brief, indexed
from rhocalc.calculus.processes import Send
from rhocalc.calculus.receipts import Arm, Receipt
from rhocalc.calculus.terms import READY, Budget, Term, is_closed, is_dynamic
from rhocalc.errors import Place, RhoError, Source
from rhocalc.logic.spatial import Redex
from rhocalc.report.text.tables import figure
from rhocalc.syntax.program import Program, elaborate
from rhocalc.theory.admissibility import decide
from rhocalc.theory.analysis.survey import Survey, is_known
from rhocalc.theory.analysis.warnings import reads_only_channels, remarks
from rhocalc.theory.keys import Key
from rhocalc.theory.theory import Theory

type Notes = dict[tuple[str, str | int], str]  # Markdown, by ("key", name) or ("receipt", offset)

CLAIMING = "looking up each receipt's key"  # the stages from here on are for hover
_SAMPLED = 200  # receipts from one place in the source whose claims are looked up
_LISTED = 5


class Job(NamedTuple):
    source: Source
    folder: Path
    files: dict[str, Source]  # its imports, as the editor has them
    is_whole: bool = True  # false if pieces that do not parse were blanked out


class Finding(NamedTuple):
    code: str  # an error's kind, a problem's kind, "warning" or "note"
    message: str
    place: Place | None
    related: tuple[tuple[Place, str], ...] = ()


class Stage(NamedTuple):
    findings: list[Finding]
    notes: Notes
    following: str  # what is worked on next


def fenced(code: str) -> str:
    fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", code)))
    return f"{fence}rho\n{code.strip()}\n{fence}"


def stages(job: Job) -> Iterator[Stage]:
    errors: list[RhoError] = []
    try:
        with limits.nesting():
            program = elaborate(job.source, job.folder, {}, job.files, report=errors.append)
            if job.is_whole and not errors:
                yield from _checks(program)
    except RhoError as error:
        errors.append(error)
    yield Stage(list(dict.fromkeys(Finding(one.kind, one.message, one.place) for one in errors)), {}, "")


def _checks(program: Program) -> Iterator[Stage]:
    theory = program.theory
    yield Stage([], {}, "proving the keys admissible")
    verdict = decide(theory)
    findings = []
    for problem in verdict.problems:
        lines = [
            problem.summary,
            problem.witness and f"witness: {problem.witness}",
            f"repair: {problem.repair}",
        ]
        keys = [
            (p, f"{key} is declared here") for key, p in zip(problem.keys, problem.places, strict=True) if p
        ]
        for place in dict.fromkeys(problem.places or [None]):
            others = tuple(other for other in keys if other[0] != place)
            findings.append(Finding(problem.kind, "\n".join(filter(None, lines)), place, others))
    if verdict.admissible is None:
        findings.append(Finding("note", f"undecided: {verdict.reason}. A run checks each redex.", None))
    yield Stage(findings, {}, "building the network")
    survey = Survey(theory, program.term)
    warnings = [Finding("warning", *remark) for remark in remarks(theory, survey, program.scope.used)]
    yield Stage(warnings, {}, CLAIMING)
    yield Stage([], _receipt_notes(program, survey), "pricing the first redexes")
    if verdict.admissible is not False:
        yield Stage([], _key_notes(program), "")


def _key_notes(program: Program) -> Notes:
    report, notes = check(program), dict[tuple[str, str | int], str]()
    for row in report.keys:
        name = row.key.partition("[")[0]
        count = f"{figure(row.redexes)} redex{'es' * (row.redexes != 1)}"
        examples = [one.redex for one in report.redexes if one.key.partition("[")[0] == name][:_LISTED]
        notes["key", name] = f"At the start it claims {count}, of total propensity {figure(row.propensity)}."
        if examples:
            notes["key", name] += "\n\n" + fenced("\n".join(examples))
    return notes


def _receipt_notes(program: Program, survey: Survey) -> Notes:
    written: dict[int, list[Receipt]] = {}
    for receipt in survey.receipts:
        if receipt.place and receipt.place.source.name == program.sources[-1].name:
            written.setdefault(receipt.place.offset, []).append(receipt)
    notes: Notes = {}
    for offset, receipts in written.items():
        groups = [*islice(((one, group) for one in receipts for group in _groups(one, survey)), _SAMPLED + 1)]
        claims = list(dict.fromkeys(_claim(program.theory, *group) for group in groups))
        more = ["…and more."] * (len(claims) > _LISTED or len(groups) > _SAMPLED)
        notes["receipt", offset] = "\n\n".join(claims[:_LISTED] + more)
    return notes


def _groups(receipt: Receipt, survey: Survey) -> Iterator[Arm]:
    for arm in receipt.arms:
        binds = [bind._replace(channel=survey.channel(bind.channel)) for bind in arm.binds]
        if all(
            bind.threshold is None or (is_known(bind.channel) and is_closed(bind.threshold)) for bind in binds
        ):
            choices = product(*(islice(bind.subsets(), _SAMPLED + 1) for bind in binds))
            yield from (Arm(sum(choice, ()), arm.body) for choice in choices)
        else:
            yield Arm(tuple(binds), arm.body)


def _claim(theory: Theory, receipt: Receipt, group: Arm) -> str:
    """A sentence that says which key claims a group, and at what rate."""
    channels = [bind.channel for bind in group.binds]
    if theory.keys and (group.is_wide or not all(map(is_known, channels))):
        return "Its channels are computed during a run, so its key is chosen then."
    redex = Redex(group, receipt.persistent, [Send(channel) for channel in channels])
    certain, possible = [], []
    for key in theory.rivals(channels) if theory.keys else ():
        assert key.formula
        least, most = key.formula.sizes()
        if reads_only_channels(key.formula):
            certain += [_priced(key, values, theory) for values in key.bindings(redex) if None not in values]
        elif least <= 1 + len(channels) <= most:
            possible.append(_priced(key, None, theory))
    if certain:
        return f"Claimed by {' and by '.join(certain)}."
    default = _priced(theory.default, (), theory) if theory.default else ""
    if possible:
        return f"Depending on the message, claimed by {', or by '.join(filter(None, [*possible, default]))}."
    return f"Claimed by {default}." if default else "No key claims it."


def _priced(key: Key, values: tuple[Term, ...] | None, theory: Theory) -> str:
    price = initial_price(key.price, theory)
    if values:
        price = suspended(price, {READY: Budget(), **key.env(values)})
    word = "instant weight" if key.is_instant else "amplitude" if key.is_amplitude else "rate"
    when = " at the start" * is_dynamic(key.price)
    return f"`{indexed(key.name, values or ())}`, with {word} `{brief(price, 80)}`{when}"
