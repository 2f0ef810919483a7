"""Identifiers for a model's ids. An id that the language or the theories need gets a prime, as in `Nil'`."""

from collections.abc import Iterable
from pathlib import Path

from rhocalc.errors import Source
from rhocalc.syntax import imports, vocabulary

SCALE = "molecules_per_unit"
UNBINDABLE = vocabulary.CONSTANTS - {"now", "pi"}


class Names:
    def __init__(self, ids: Iterable[str], has_events: bool) -> None:
        self.theory = "reaction_events" if has_events else "reactions"
        files = imports.files(Source("<theory>", f"import {self.theory};"), Path())
        declared = {
            str(name)
            for file in files
            for node in file.declarations
            if node.data in ("channel", "param", "define", "update", "weight", "key")
            for name in (node.children if node.data == "channel" else node.children[:1])
        }
        self._needed = declared | UNBINDABLE | {"now", "default"}
        self._awkward = self._needed | vocabulary.KEYWORDS | vocabulary.TYPES | vocabulary.FUNCTIONS
        self._taken = {*self._awkward, *ids}
        self._given: dict[tuple[str, str], str] = {}

    def of(self, name: str) -> str:
        """For the channel, def or key that an id becomes."""
        return self._once("primed", name) if name in self._awkward else name

    def param(self, name: str) -> str:
        """A param keeps its id wherever it can, so that `-p` finds it. `*` makes a keyword a name."""
        if name in self._needed:
            return self.of(name)
        return f"(*{name})" if name in vocabulary.KEYWORDS - vocabulary.DECLARING else name

    def weight(self, name: str) -> str:
        return self._once("weight", f"{name}_now")

    def fresh(self, name: str) -> str:
        while name in self._taken:
            name += "'"
        self._taken.add(name)
        return name

    def _once(self, role: str, name: str) -> str:
        if (role, name) not in self._given:
            self._given[role, name] = self.fresh(name)
        return self._given[role, name]
