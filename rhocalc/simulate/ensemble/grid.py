"""The points of a sweep: every combination of some params' values."""

import hashlib
import json
import math
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from fractions import Fraction
from itertools import product
from pathlib import Path
from typing import Any

from rhocalc import limits
from rhocalc.calculus.graphs import Graph
from rhocalc.calculus.printing import show
from rhocalc.errors import Source
from rhocalc.files import FilePath
from rhocalc.simulate.ensemble.results import Label, label_of
from rhocalc.syntax.program import Program, Written, no_such_param
from rhocalc.syntax.python_values import from_python
from rhocalc.syntax.released import as_released

POINTS = 1_000_000
_LONGEST_LABEL = 200
_COMPUTED_FILE = re.compile(r'\bgraph\s*\((?!\s*"[^"]*"\s*\))')


class Grid:
    def __init__(self, program: Program, axes: Mapping[str, Iterable[Any]]) -> None:
        if not axes:
            raise ValueError("a sweep needs at least one param with its values")
        self.program = program
        self.values: dict[str, list[Any]] = {}
        self.labels: dict[str, list[Label]] = {}
        for name, values in axes.items():
            if name not in program.params:
                raise no_such_param(name, program.params)
            if isinstance(values, str) or not isinstance(values, Iterable):
                raise ValueError(f"the values of {name} must be a list, not {values!r}")
            self.values[name] = list(values)
            self.labels[name] = labels = _labels(name, self.values[name])
            if not labels or len(set(labels)) < len(labels):
                raise ValueError(f"{name} needs one or more values, each of them once")
        limits.within(math.prod(map(len, self.values.values())), POINTS, "points in a sweep")
        self.points = [dict(zip(axes, point, strict=True)) for point in product(*self.values.values())]
        self.places = [dict(zip(axes, point, strict=True)) for point in product(*self.labels.values())]
        self.files = dict(program.files)
        self._contents = _contents(program.files)
        self._identities = {
            id(value): _identity(value, name) for name, values in self.values.items() for value in values
        }
        self._computes_files = any(_COMPUTED_FILE.search(source.text) for source in program.sources) or any(
            isinstance(value, Written) and "graph" in value.text
            for values in (program.overrides.values(), *self.values.values())
            for value in values
        )

    @property
    def inputs(self) -> list[FilePath]:
        """The files that the model reads, at every point whose identity has been taken."""
        return [*self.program.inputs, *self.files]

    def describe(self, point: int) -> str:
        return ", ".join(f"{name}={label}" for name, label in self.places[point].items())

    def model_identity(self) -> str:
        """A digest of the model's text and of the params that are not swept."""
        program = self.program
        fixed = {n: _identity(value, n) for n, value in program.overrides.items() if n not in self.values}
        return digest([as_released(source).text for source in program.sources], sorted(fixed.items()))

    def identity(self, point: int) -> str:
        """A digest of a point's values and of the files that it reads, which are added to `files`."""
        params, contents = self.points[point], self._contents
        if self._computes_files:
            files = self.program.with_params(params).files
            self.files.update(files)
            contents = _contents(files)
        return digest(sorted((name, self._identities[id(value)]) for name, value in params.items()), contents)


def _contents(files: Mapping[str, Source]) -> str:
    return digest([(Path(name).name, as_released(source).text) for name, source in files.items()])


def digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


def _identity(value: Any, name: str) -> str:
    if isinstance(value, Written):
        return value.text.strip()
    return _whole_text(from_python(value, name))


def _whole_text(term: Any) -> str:
    if type(term) is Graph:
        return digest(term.canonical_text())
    return f"[{', '.join(map(_whole_text, term))}]" if type(term) is tuple else show(term)


def _labels(name: str, values: list[Any]) -> list[Label]:
    """A number or a string is its own label. Another value's is its text or, if long, its position."""
    labels = [_label(name, position, value) for position, value in enumerate(values)]
    return labels if len({isinstance(label, str) for label in labels}) < 2 else list(map(str, labels))


def _label(name: str, position: int, value: Any) -> Label:
    if isinstance(value, Written):
        text = value.text.strip()
        with suppress(ValueError, ZeroDivisionError, OverflowError):
            return str(json.loads(text)) if text.startswith('"') else _number(text)
        return text
    term = from_python(value, name)
    label = float(value) if isinstance(value, float) else label_of(term)
    return position if type(term) is Graph or len(str(label)) > _LONGEST_LABEL else label


def _number(text: str) -> int | float:
    with suppress(ValueError):
        return int(text)
    return float(Fraction(text) if "/" in text else text)
