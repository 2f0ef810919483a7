"""Translates SBML into source text over the shipped theories `reactions` and `reaction_events`.

`document` reads the file, `mathml` and `quantities` turn its mathematics into `formulas`, `laws` and
`events` interpret them, and `translation` writes the text.
"""

from collections.abc import Mapping
from importlib.util import find_spec

from rhocalc import limits
from rhocalc.errors import RhoError, Source
lazy from rhocalc.formats.sbml.translation import translated


def is_xml(source: Source) -> bool:
    """No rhocalc source starts with `<`."""
    return source.text.lstrip().startswith("<")


def as_rho(source: Source, defaults: Mapping[str, str] | None = None) -> Source:
    """The translation of an SBML source, with these params' defaults replaced. Any other is unchanged."""
    if not is_xml(source):
        return source
    if not find_spec("libsbml"):
        raise RhoError("io", 'reading SBML needs python-libsbml; install it with pip install ".[sbml]"')
    with limits.nesting():
        return Source(f"{source.name} (converted)", translated(source, defaults or {}))
