"""Suggests a value of `molecules_per_unit` for a model whose amounts are not whole."""

import math

import libsbml

from rhocalc import limits
from rhocalc.formats.sbml.document import Element
from rhocalc.formats.sbml.names import SCALE

AVOGADRO = 6.02214076e23
_PRACTICAL = 1e8  # molecules of one species; with more, a run takes too many events


def advice(model: Element, species: list[Element]) -> str:
    largest = max((_amount(model, one) for one in species), default=0.0)
    small = 10.0 ** math.ceil(4 - math.log10(largest)) if largest > 1e-200 else 1000.0
    small = small if small != 1 else 10.0  # at 1, nothing is rounded
    modest = f"-p {SCALE}={small:g}" + f" makes the largest amount {largest * small:,.0f} molecules" * bool(
        largest
    )
    moles = _moles(model, species[0]) if species else None
    if moles is None:
        return f"Say how many molecules one unit is: {modest}"
    scale, unit = moles * AVOGADRO, f"The file's unit of substance is {moles:g} mole"
    if largest * scale > limits.COUNT:
        return f"{unit}, or {scale:.9g} molecules, which is too many to count. In a smaller volume, {modest}"
    smaller = f" or, since a smaller volume is quicker to run: {modest}" * (largest * scale > _PRACTICAL)
    return f"{unit}, so try -p {SCALE}={scale:.9g}{smaller}"


def _amount(model: Element, species: Element) -> float:
    compartment = model.getCompartment(species.getCompartment())
    size = compartment.getSize() if compartment and compartment.isSetSize() else 1.0
    amount = (
        species.getInitialAmount()
        if species.isSetInitialAmount()
        else species.getInitialConcentration() * size
    )
    return abs(amount) if math.isfinite(amount) else 0.0


def _moles(model: Element, species: Element) -> float | None:
    """The species' unit in moles, if it is a multiple of one. Level 2's default is the mole."""
    name = species.getSubstanceUnits() or model.getSubstanceUnits() or "substance"
    definition = model.getUnitDefinition(name)
    if definition is None:
        return 1.0 if name == "mole" or (name == "substance" and model.getLevel() < 3) else None
    units = list(definition.getListOfUnits())
    if len(units) != 1 or units[0].getKind() != libsbml.UNIT_KIND_MOLE or abs(units[0].getScale()) > 200:
        return None
    return float(units[0].getMultiplier() * 10.0 ** units[0].getScale())
