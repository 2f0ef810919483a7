"""What each compartment, species and parameter becomes: a channel, a param, a weight or a def.

A species is kept as an amount. Where the file's mathematics means its concentration, the amount is divided
by the size of its compartment.
"""

import math
import re
from collections.abc import Iterator, Mapping

from rhocalc.formats.sbml.document import Document, Element, remarked
from rhocalc.formats.sbml.formulas import (
    NOW,
    Amount,
    Constant,
    Formula,
    Variable,
    apply,
    as_number,
    as_truth,
    simplified,
    text,
    varies,
)
from rhocalc.formats.sbml.mathml import Reader
from rhocalc.formats.sbml.names import SCALE, Names


class Quantities:
    def __init__(self, document: Document, defaults: Mapping[str, str]) -> None:
        model = document.model
        self.document = document
        self._defaults = defaults
        declared = [*model.getListOfCompartments(), *model.getListOfParameters(), *model.getListOfSpecies()]
        reactions, events = list(model.getListOfReactions()), list(model.getListOfEvents())
        references = [one for r in reactions for one in (*r.getListOfReactants(), *r.getListOfProducts())]
        self.elements = self._by_id(declared)
        self._everything = self._by_id([*declared, *reactions, *(r for r in references if r.isSetId())])
        self._rules = self._by_target(model.getListOfRules())
        self._initial_assignments = self._by_target(model.getListOfInitialAssignments())
        self.assigned = {
            name: None for event in events for name in self._by_target(event.getListOfEventAssignments())
        }
        self.names = Names(self._everything, bool(events))
        self._known: dict[tuple[str, bool], Formula | None] = {}
        self._locals: dict[str, dict[str, Formula]] = {}
        self._local_params: list[tuple[str, Element]] = []

    def _by_id(self, elements: list[Element]) -> dict[str, Element]:
        found: dict[str, Element] = {}
        for element in elements:
            if not re.fullmatch(r"[A-Za-z_]\w*", element.getId(), re.ASCII):
                raise self.document.refusal(element, "has no valid id")
            if found.setdefault(element.getId(), element) is not element:
                raise self.document.refusal(element, "has the id of an earlier element")
        return found

    def _by_target(self, assignments: Element) -> dict[str, Element]:
        """An assignment with no mathematics does nothing."""
        found = self._by_id([one for one in assignments if one.isSetMath()])
        for name, assignment in found.items():
            if name not in self._everything:
                raise self.document.refusal(assignment, "assigns to something that the model does not define")
        return found

    # ---- Reading

    def number(self, element: Element, at_start: bool = False) -> Formula:
        return as_number(self._reader(element, at_start).math())

    def truth(self, element: Element) -> Formula:
        return as_truth(self._reader(element, False).math())

    def law(self, reaction: Element, at_start: bool = False) -> Formula:
        law = reaction.getKineticLaw()
        if law is None:
            raise self.document.refusal(reaction, "has no kinetic law, so it has no rate")
        if reaction.getId() not in self._locals:
            self._locals[reaction.getId()] = bound = {}
            for name, parameter in self._by_id(list(law.getListOfParameters())).items():
                bound[name] = Constant(param := self.names.fresh(f"{reaction.getId()}_{name}"))
                self._local_params.append((param, parameter))
        return as_number(self._reader(law, at_start, self._locals[reaction.getId()]).math())

    def _reader(self, element: Element, at_start: bool, bound: Mapping[str, Formula] = {}) -> Reader:
        return Reader(
            self.document, element, lambda name: self.meaning(name, at_start), 0.0 if at_start else NOW, bound
        )

    def meaning(self, name: str, at_start: bool = False) -> Formula | None:
        """What an id stands for in the file's mathematics, at any time or at time 0."""
        if name not in self._everything:
            return None
        if (name, at_start) not in self._known:
            self._known[name, at_start] = None
            self._known[name, at_start] = self._meaning(self._everything[name], at_start)
        if self._known[name, at_start] is None:
            raise self.document.refusal(self._everything[name], "is defined in terms of itself")
        return self._known[name, at_start]

    def _meaning(self, element: Element, at_start: bool) -> Formula:
        name = element.getId()
        if element.getElementName() == "reaction":
            return self.law(element, at_start)
        if name not in self.elements:
            return self.stoichiometry(element)
        if name in self._rules:
            definition = self.number(self._rules[name])
            if not varies(definition):
                return Constant(self.names.param(name))
            return (
                self.number(self._rules[name], True)
                if at_start
                else Variable(f"{self.names.of(name)}()", definition)
            )
        size = self.size(element, at_start)
        return self.stored(name, at_start) if size == 1.0 else apply("/", self.stored(name, at_start), size)

    def stored(self, name: str, at_start: bool = False) -> Formula:
        """The channel, weight or param that holds a quantity that has no rule."""
        if self.is_counted(name):
            return self.initial(name) if at_start else Amount(self.names.of(name))
        if name in self.assigned and not at_start:
            return Variable(self.names.weight(name))
        return Constant(self.names.param(name))

    def size(self, element: Element, at_start: bool = False) -> Formula:
        """What turns the value of a quantity's id into what is stored: a compartment's size, or 1."""
        if element.getElementName() != "species" or element.getHasOnlySubstanceUnits():
            return 1.0
        return self._compartment(element, at_start)

    def _compartment(self, species: Element, at_start: bool) -> Formula:
        compartment = self.document.model.getCompartment(species.getCompartment())
        if compartment is None:
            raise self.document.refusal(species, "is in a compartment that the model does not define")
        is_a_point = compartment.getSpatialDimensionsAsDouble() == 0
        return 1.0 if is_a_point else self.meaning(compartment.getId(), at_start) or 1.0

    def is_counted(self, name: str) -> bool:
        element = self.elements[name]
        if element.getElementName() != "species" or name in self._rules:
            return False
        return not (element.getBoundaryCondition() or element.getConstant())

    def has_rule(self, name: str) -> bool:
        return name in self._rules

    def initial(self, name: str) -> Formula:
        """What is stored at time 0."""
        element = self.elements[name]
        if name in self._initial_assignments:
            assigned = self.number(self._initial_assignments[name], True)
            return simplified(apply("*", assigned, self.size(element, True)))
        value = _given(element)
        if value is None:
            raise self.document.refusal(element, "has no initial amount or concentration")
        if value and element.getElementName() == "species" and not element.isSetInitialAmount():
            return simplified(apply("*", value, self._compartment(element, True)))
        return value

    def stoichiometry(self, reference: Element) -> float:
        name = reference.getId()
        element = (
            reference.getStoichiometryMath() or self._rules.get(name) or self._initial_assignments.get(name)
        )
        value = self.number(element) if element else float(reference.getStoichiometry())
        if not isinstance(value, float) or name in self.assigned:
            raise self.document.refusal(reference, "has a stoichiometry that is not a fixed number")
        return 1.0 if math.isnan(value) else value

    # ---- Writing

    def declarations(self) -> Iterator[str]:
        """Ask for these last, once all the mathematics has been read."""
        if SCALE in self._defaults:
            yield f"param {SCALE} = {self._defaults[SCALE]};"
        lines = [line for name in self.elements if not self.is_counted(name) for line in self._declared(name)]
        for name, element in self.elements.items():
            is_needed = (name, False) in self._known or (name, True) in self._known
            if not self.is_counted(name) and not self._has_value(name) and is_needed:
                lines.append(self._param(self.names.param(name), None, element))
        yield from lines
        for name, element in self._local_params:
            yield self._param(name, _given(element), element)

    def _has_value(self, name: str) -> bool:
        is_computed = name in self._rules or name in self._initial_assignments
        return is_computed or _given(self.elements[name]) is not None

    def _declared(self, name: str) -> Iterator[str]:
        element, meaning = self.elements[name], self.meaning(name) if name in self._rules else None
        if isinstance(meaning, Variable) and meaning.definition is not None:
            yield remarked(f"def {meaning.text} = {{ {text(meaning.definition)} }}", element)
        elif self._has_value(name):
            value = self.number(self._rules[name]) if meaning else self.initial(name)
            yield self._param(self.names.param(name), value, element)
        if name in self.assigned:
            yield f"weight {self.names.weight(name)} = {text(self.stored(name, True))};  // events change it"

    def _param(self, name: str, value: Formula | None, element: Element) -> str:
        name = name.strip("(*)")
        written = self._defaults.get(name, None if value is None else text(value))
        return remarked(f"param {name};" if written is None else f"param {name} = {written};", element)


def _given(element: Element) -> float | None:
    """The number in an element's attributes. A compartment with none has size 1."""
    match element.getElementName():
        case "compartment":
            value = element.getSize() if element.isSetSize() else 1.0
        case "species" if element.isSetInitialAmount():
            value = element.getInitialAmount()
        case "species":
            value = element.getInitialConcentration() if element.isSetInitialConcentration() else math.nan
        case _:
            value = element.getValue() if element.isSetValue() else math.nan
    return value if math.isfinite(value) else None
