"""Identifies a shipped theory by its text in release 0.2.0.

Saved states and sweep stores hold digests of a model's text. A shipped theory that has been corrected since
is still the same theory, so `theories/v0_2` keeps the text from which those digests were made.
"""

from pathlib import Path

from rhocalc.errors import Source
from rhocalc.syntax.imports import shipped


def as_released(source: Source) -> Source:
    """The earlier text of a shipped theory that has changed. Any other source is returned as it is."""
    path = Path(source.name)
    earlier = path.parent / "v0_2" / path.name
    if shipped().get(path.stem) == path and earlier.is_file():
        return Source(source.name, earlier.read_text(encoding="utf-8"))
    return source
