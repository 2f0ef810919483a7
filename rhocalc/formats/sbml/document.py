"""Reads an SBML file with libSBML, refuses what has no meaning in a chain, and places errors in the file."""

import re
from typing import Any

import libsbml

from rhocalc.errors import Kind, Place, RhoError, Source

type Element = Any  # an object of libSBML

_DECLARATION = '<?xml version="1.0" encoding="UTF-8"?>'
# Faults in metaids, SBO terms, annotations and notes, which many published files have and no result needs.
_HARMLESS = {10307, 10308, 10309, *range(10401, 10405), *range(10801, 10806)}
_DRAWING_PACKAGES = ("layout", "render")
_DRAWING = re.compile(r"[Pp]ackage '?(layout|render)")


class Document:
    def __init__(self, source: Source) -> None:
        self._source = source
        # The text is decoded already. Its declaration is replaced in place, so that lines keep their numbers.
        body = re.sub(r"\A(\s*)<\?xml[^>]*\?>", lambda found: "\n" * found[0].count("\n"), source.text)
        self._root = libsbml.readSBMLFromString(_DECLARATION + body)  # it owns the model's memory
        self.model: Element = self._root.getModel()
        self._refuse_faults()
        self._refuse_continuous_parts()

    def error(self, element: Element, message: str, kind: Kind = "model") -> RhoError:
        lines = self._source.text.split("\n")[: max(1, element.getLine())]
        end = sum(len(line) + 1 for line in lines) - 1
        return RhoError(kind, message, Place(self._source, end - len(lines[-1].lstrip())))

    def refusal(self, element: Element, reason: str) -> RhoError:
        """An error that names the element. One with no id is named by the element that holds it."""
        names: list[tuple[str, str]] = []
        holder = element
        while holder is not None and not (names and names[-1][1]):
            if not holder.getElementName().startswith("listOf"):
                names.append((holder.getElementName(), holder.getId()))
            holder = holder.getParentSBMLObject() if holder.getElementName() != "model" else None
        subject = " of ".join(f"the {tag} {name}".strip() for tag, name in names)
        return self.error(element, f"{subject}, on line {element.getLine()}, {reason}")

    def _refuse_faults(self) -> None:
        if not re.search(r"<(\w+:)?sbml\b", self._source.text):
            raise self.error(self._root, "this is XML, but not SBML: it has no sbml element", "syntax")
        for fault in map(self._root.getError, range(self._root.getNumErrors())):
            is_in_drawing = fault.getPackage() in _DRAWING_PACKAGES or _DRAWING.search(fault.getMessage())
            is_harmless = fault.getErrorId() in _HARMLESS or is_in_drawing
            if fault.getSeverity() >= libsbml.LIBSBML_SEV_ERROR and not is_harmless:
                detail = " ".join(re.split(r"\nReference:.*", fault.getMessage())[-1].split())
                raise self.error(
                    fault, f"this is not valid SBML: {detail or fault.getShortMessage()}", "syntax"
                )
        if self.model is None:
            raise self.error(self._root, "this SBML file has no model")

    def _refuse_continuous_parts(self) -> None:
        for plugin in map(self._root.getPlugin, range(self._root.getNumPlugins())):
            package = plugin.getPackageName()
            is_core = package == "l3v2extendedmath" or package in _DRAWING_PACKAGES
            if self._root.getPackageRequired(package) and not is_core:
                raise self.error(
                    self._root, f"this model needs the SBML package {package}, which is not read"
                )
        for rule in self.model.getListOfRules():
            if rule.isRate():
                raise self.refusal(rule, "has no meaning in a chain, where amounts change only in steps")
            if rule.isAlgebraic():
                raise self.refusal(rule, "has no meaning in a chain; write it as an assignment rule")
        for reaction in self.model.getListOfReactions():
            if reaction.getFast():
                raise self.refusal(reaction, 'is marked fast="true", so it has no rate in a chain')


def label(element: Element) -> str:
    """An element's name for people, on one line, or nothing if it only repeats the id."""
    name = " ".join("".join(c if c.isprintable() else " " for c in element.getName()).split())
    return "" if name == element.getId() else name


def remarked(line: str, element: Element) -> str:
    return f"{line}  // {label(element)}" if label(element) else line
