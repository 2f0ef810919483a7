"""Writes a model's events: one at a set time as an `at`, and any other as three instant keys.

`noticed()` holds back every event's assignments until each trigger has been looked at, so events that
share a trigger all fire, and all see the state as it was when they were triggered.
"""

from collections.abc import Iterator

from rhocalc.formats.sbml.document import Element, label
from rhocalc.formats.sbml.formulas import (
    NOW,
    Apply,
    Constant,
    Formula,
    Variable,
    apply,
    simplified,
    text,
    varies,
)
from rhocalc.formats.sbml.names import SCALE
from rhocalc.formats.sbml.quantities import Quantities

_MIRRORED = {"<": ">", "<=": ">=", "==": "=="}


class Event:
    def __init__(self, quantities: Quantities, element: Element, is_alone: bool) -> None:
        self._quantities, self._element = quantities, element
        self.name = quantities.names.fresh(element.getId() or "event")  # libSBML has checked its syntax
        self.trigger = quantities.truth(element.getTrigger())
        self.delay = self._optional(element.getDelay()) or 0.0
        self.priority = self._optional(element.getPriority())
        assignments = [one for one in element.getListOfEventAssignments() if one.isSetMath()]
        self.values = {one.getVariable(): quantities.number(one) for one in assignments}
        self.moment = _moment(self.trigger)
        moving = [target for target, value in self.values.items() if varies(value)]
        from_trigger_time = element.getUseValuesFromTriggerTime()
        must_keep = from_trigger_time and (self.delay != 0.0 or not is_alone)
        self.kept = {target: self._fresh(target) for target in moving if must_keep}  # weights, by target
        self.is_timed = (
            bool(self.moment) and self.priority is None and (is_alone or from_trigger_time or not moving)
        )
        self.is_persistent = bool(self.moment) or element.getTrigger().getPersistent()
        self.held, self.holds = self._fresh("held"), f"{self._fresh('holds')}()"
        self._refuse_unsupported()

    def _optional(self, element: Element) -> Formula | None:
        return self._quantities.number(element) if element and element.isSetMath() else None

    def _fresh(self, role: str) -> str:
        return self._quantities.names.fresh(f"{self.name}_{role}")

    def _refuse_unsupported(self) -> None:
        faults = {
            "has a delay that changes during the run, which is not supported": varies(self.delay),
            "can be cancelled during its delay, which is not supported": self.delay != 0.0
            and not self.is_persistent,
            "has a delay, can be triggered again within it, and takes values from the time of the trigger. "
            "That is not supported": self.delay != 0.0 and self.kept and not self.moment,
            "assigns to something that has a rule": any(map(self._quantities.has_rule, self.values)),
            "assigns to something that is not a compartment, a species or a parameter": (
                not self.values.keys() <= self._quantities.elements.keys()
            ),
        }
        for reason in (reason for reason, holds in faults.items() if holds):
            raise self._quantities.document.refusal(self._element, reason)

    def opening(self) -> Iterator[str]:
        yield f"// The event {self._element.getId()} {label(self._element)}".rstrip()
        yield from (f"weight {weight} = 0;" for weight in self.kept.values())

    def timed(self, statements: list[str], delay: Formula) -> str:
        """A trigger that is true from the start fires only if the file says that it was false before."""
        assert self.moment
        operator, time = self.moment
        starts_false = not self._element.getTrigger().getInitialValue()
        body = _block(statements)
        if isinstance(time, float) and time > 0:
            return f"at {text(_later(time, delay))} {body}"
        if starts_false and operator != "==":
            return f"at {text(_later(apply('max', time, 0.0), delay))} {body}"
        fires = apply(">=" if starts_false or operator == ">" else ">", time, 0.0)
        return f"at each _ in ({text(fires)} ? [{text(_later(time, delay))}] : []) {body}"

    def keys(self, noticed: str, others: list[Event]) -> Iterator[str]:
        def key(site: str, condition: str, statements: list[str]) -> str:
            block = _block([f"instant {condition};", *statements])
            return f'key {self._fresh(site)} = comm(@[*{site}, "{self.name}"]) {block}'

        trigger = apply(">=", NOW, self.moment[1]) if self.moment and self.moment[0] == "==" else self.trigger
        turn = [
            f'(count(@[*due, "{other.name}"]) == 0 or {text(apply(">=", self.priority, other.priority))})'
            for other in others
            if other is not self and self.priority is not None and other.priority is not None
        ]
        assignments = self.assignments()
        yield f"def {self.holds} = {{ {text(trigger)} }}"
        yield f"weight {self.held} = {int(self._element.getTrigger().getInitialValue())};"
        yield key(
            "rises",
            f"unsettled == 0 and {self.held} == 0 and {self.holds}",
            [f"{self.held} := 1;", *self.keeping()],
        )
        yield key(
            "falls", f"unsettled == 0 and {self.held} == 1 and not {self.holds}", [f"{self.held} := 0;"]
        )
        guarded = [f"if ({self.held} == 1) {{ {' '.join(assignments)} }}"]
        yield key("due", " and ".join([noticed, *turn]), assignments if self.is_persistent else guarded)

    def keeping(self) -> list[str]:
        return [f"{weight} := {text(self.values[target])};" for target, weight in self.kept.items()]

    def assignments(self) -> list[str]:
        """All values are worked out before any is assigned, and compartments change before their species."""
        quantities, lets, statements = self._quantities, [], []
        for target in (name for name in quantities.elements if name in self.values):
            value = self.values[target]
            if target in self.kept:
                value = Variable(self.kept[target])
            elif varies(value) and len(self.values) > 1:
                lets.append(f"let {(name := quantities.names.fresh(f'new_{target}'))} = {text(value)};")
                value = Variable(name)
            value = value and simplified(apply("*", value, quantities.size(quantities.elements[target])))
            if not quantities.is_counted(target):
                statements.append(f"{quantities.names.weight(target)} := {text(value)};")
                continue
            count = (
                text(apply("*", value, Constant(SCALE)))
                if varies(value)
                else f'molecules("{target}", {text(value)})'
            )
            statements.append(f"set_count({quantities.names.of(target)}, {count});")
        return lets + statements


def written_events(quantities: Quantities) -> tuple[list[str], list[str]]:
    """The declarations of a model's events, and the parts of the process that they need."""
    elements = [
        e
        for e in quantities.document.model.getListOfEvents()
        if e.isSetTrigger() and e.getTrigger().isSetMath()
    ]
    events = [Event(quantities, element, len(elements) == 1) for element in elements]
    timed, triggered = [e for e in events if e.is_timed], [e for e in events if not e.is_timed]
    lines = [event.timed(event.keeping(), 0.0) for event in timed if event.kept]
    if lines:
        lines.insert(0, "// These keep values from the time of a trigger, before any event changes them.")
    for event in timed:
        lines += [*event.opening(), event.timed(event.assignments(), event.delay)]
    noticed = f"{quantities.names.fresh('noticed')}()"
    for event in triggered:
        lines += [*event.opening(), *event.keys(noticed, triggered)]
    if triggered:
        agreements = "".join(f"\n  and ({event.held} == 1) == {event.holds}" for event in triggered)
        lines += [
            "// No event acts until every trigger has been looked at.",
            f"def {noticed} = {{\n  unsettled == 0{agreements}\n}}",
        ]
    adjusted = [
        name for name in quantities.assigned if name in quantities.elements and quantities.is_counted(name)
    ]
    parts = [f"Adjustable({quantities.names.of(name)})" for name in adjusted]
    return lines, parts + [f'Triggered("{event.name}", {text(event.delay)})' for event in triggered]


def _moment(trigger: Formula) -> tuple[str, Formula] | None:
    """The comparison and the time of a trigger such as `time >= 5`."""
    if not (isinstance(trigger, Apply) and len(trigger.operands) == 2):
        return None
    left, right = (getattr(side, "definition", None) or side for side in trigger.operands)
    if left == NOW and not varies(right) and trigger.operator in _MIRRORED.values():
        return trigger.operator, right
    if right == NOW and not varies(left) and trigger.operator in _MIRRORED:
        return _MIRRORED[trigger.operator], left
    return None


def _later(time: Formula, delay: Formula) -> Formula:
    return time if delay == 0.0 else apply("+", time, delay)


def _block(statements: list[str]) -> str:
    if len(statements) < 2:
        return f"{{ {''.join(statements)} }}"
    return "{\n" + "".join(f"  {statement}\n" for statement in statements) + "}"
