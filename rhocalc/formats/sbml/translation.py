"""Writes a whole SBML model as source text that a person can go on to edit."""

from collections import Counter
from collections.abc import Iterator, Mapping

from rhocalc.errors import Source
from rhocalc.formats.sbml import laws
from rhocalc.formats.sbml.document import Document, Element, label, remarked
from rhocalc.formats.sbml.events import written_events
from rhocalc.formats.sbml.formulas import Amount, Constant, Formula, apply, joined, simplified, text
from rhocalc.formats.sbml.laws import Species, Step
from rhocalc.formats.sbml.names import SCALE, UNBINDABLE
from rhocalc.formats.sbml.quantities import Quantities
from rhocalc.formats.sbml.units import advice

_NOT_WHOLE = """\
def not_whole(id) = {
  fail("the amount of " ++ id ++ " is not a whole number of molecules. "
    ++ "%s")
}"""


def translated(source: Source, defaults: Mapping[str, str]) -> str:
    document = Document(source)
    model, quantities = document.model, Quantities(document, defaults)
    counted = [element for name, element in quantities.elements.items() if quantities.is_counted(name)]
    molecules = list(_molecules(quantities, counted))
    reactions = _Reactions(quantities)
    events, watchers = written_events(quantities)
    observables = list(_observables(quantities))
    parts = [*molecules, *reactions.parts, *watchers]
    title = label(model) or model.getId() or "A model"
    sections = [
        [f"// {title}, from SBML.", f"import {quantities.names.theory};"],
        [remarked(f"channel {quantities.names.of(species.getId())};", species) for species in counted],
        list(quantities.declarations()),
        observables,
        reactions.keys,
        events,
        [_NOT_WHOLE % advice(model, counted)],
        ["\n| ".join(parts)] if parts else [],
    ]
    return "\n\n".join("\n".join(section) for section in sections if section) + "\n"


def _molecules(quantities: Quantities, counted: list[Element]) -> Iterator[str]:
    for species in counted:
        name = species.getId()
        if species.isSetConversionFactor() or quantities.document.model.isSetConversionFactor():
            raise quantities.document.refusal(species, "has a conversion factor, which is not supported")
        amount = quantities.initial(name)
        if isinstance(amount, float) and amount < 0:
            raise quantities.document.refusal(species, "has a negative amount")
        if amount != 0.0:
            yield f'molecules("{name}", {text(amount)}) of {quantities.names.of(name)}!()'


def _observables(quantities: Quantities) -> Iterator[str]:
    """Each species, in molecules."""
    for name, element in quantities.elements.items():
        if element.getElementName() != "species":
            continue
        if quantities.is_counted(name):
            value = f"count({quantities.names.of(name)})"
        else:
            meaning = quantities.meaning(name)
            assert meaning is not None
            value = text(simplified(apply("*", meaning, quantities.size(element), Constant(SCALE))))
        yield f"observe {quantities.names.of(name) if name in UNBINDABLE else name} = {value};"


class _Reactions:
    """A part of the process for each direction of a reaction, and a key if it is not mass action."""

    def __init__(self, quantities: Quantities) -> None:
        self._quantities = quantities
        self.keys: list[str] = []
        self.parts: list[str] = []
        for reaction in quantities.document.model.getListOfReactions():
            reactants = self._side(reaction.getListOfReactants())
            whole = Step(reactants, self._side(reaction.getListOfProducts()), quantities.law(reaction))
            forward, *backward = laws.directions(whole, reaction.getReversible())
            self._write(quantities.names.of(reaction.getId()), forward, reaction)
            for step in backward:
                self._write(quantities.names.fresh(f"{reaction.getId()}_backward"), step, reaction)

    def _side(self, references: Element) -> Species:
        quantities, side = self._quantities, Counter[Formula]()
        for reference in references:
            name, copies = reference.getSpecies(), quantities.stoichiometry(reference)
            if name not in quantities.elements or quantities.elements[name].getElementName() != "species":
                raise quantities.document.refusal(reference, f"names {name}, which is not a species")
            if not quantities.is_counted(name):
                side[
                    (quantities.meaning(name) if quantities.has_rule(name) else None)
                    or quantities.stored(name)
                ] += 1
            elif copies >= 0 and copies.is_integer():
                side[quantities.stored(name)] += int(copies)
            else:
                reason = f"gives {name} the stoichiometry {copies:g}, which is not a number of molecules"
                raise quantities.document.refusal(reference, reason)
        return side

    def _write(self, name: str, step: Step, reaction: Element) -> None:
        if found := laws.mass_action(step):
            reactants = ", ".join(channel for channel, n in _channels(found.reactants) for _ in range(n))
            part = f'Reaction("{name}", {text(found.constant)}, [{reactants}], {_messages(found.products)})'
        else:
            used, law = _channels(step.reactants - step.products), step.propensity
            if counts := laws.in_counts(law):
                law = counts
            elif used and not laws.is_safe(law):  # a rate is worked out even while its costs are unpaid
                enough: list[Formula] = [apply(">=", apply("count", Constant(c)), float(n)) for c, n in used]
                law = apply("?", joined("and", enough, 0.0), law, 0.0)
            costs = "".join(f"\n  cost {n} from {channel};" for channel, n in used)
            is_two_way = not reaction.getReversible() and len(laws.directions(step, True)) == 2
            hint = '  // split in two if reversible="true"' * is_two_way  # shown if it goes negative
            head = f'key {name} = comm(@[*kinetics, "{name}"])'
            self.keys.append(f"{head} {{{hint}\n  rate {text(law)};{costs}\n}}")
            part = f'Kinetics("{name}", {_messages(step.products - step.reactants)})'
        self.parts.append(remarked(part, reaction))


def _channels(species: Species) -> list[tuple[str, int]]:
    return [(one.channel, n) for one, n in species.items() if isinstance(one, Amount)]


def _messages(species: Species) -> str:
    return " | ".join(f"{n} of " * (n > 1) + f"{channel}!()" for channel, n in _channels(species)) or "Nil"
