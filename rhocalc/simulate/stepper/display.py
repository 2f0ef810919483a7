"""What the stepper shows, laid out once for a terminal, for plain text and for a notebook."""

import html
import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from fractions import Fraction
from typing import Any, Literal, NamedTuple

lazy import rich.table
lazy from rich.console import Console, ConsoleOptions, RenderableType, RenderResult
lazy from rich.padding import Padding
lazy from rich.text import Text

from rhocalc.calculus.printing import brief, show
from rhocalc.calculus.terms import Term
from rhocalc.errors import RhoError

PAGE = 20  # rows
_SIDES: dict[str, Literal["left", "right"]] = {"l": "left", "w": "left", "r": "right"}
_NARROWEST = 45  # a column that would have to wrap into less goes on a line of its own


class Table(NamedTuple):
    """`align` has a letter for each column: l or r, and w for the one that wraps on a narrow screen."""

    align: str
    header: Sequence[str]  # empty for none
    rows: Sequence[Sequence[str]]
    wraps_source: bool = False  # whether the column that wraps is in the model's language


type Block = str | Table


class Shown:
    """An answer. A subclass gives its lines and tables, and its data for JSON."""

    def blocks(self) -> Iterable[Block]:
        raise NotImplementedError

    def as_dict(self) -> dict[str, Any]:
        raise NotImplementedError

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        return self.rendered(options.max_width, Text)

    def rendered(self, width: int, paint: Callable[[str], Text]) -> Iterator[RenderableType]:
        """For a screen of some width. `paint` is applied to source text."""
        for block in self.blocks():
            if isinstance(block, str):
                yield Text(block)
            else:
                yield from _laid_out(block, width, paint if block.wraps_source else Text)

    def __repr__(self) -> str:
        text = io.StringIO()
        Console(file=text, width=160, force_terminal=False, force_jupyter=False).print(self)
        return "\n".join(line.rstrip() for line in text.getvalue().splitlines())

    def _repr_html_(self) -> str:
        return "".join(map(_html, self.blocks()))


class Answer(Shown):
    """An answer that is only shown, and has no attributes for Python callers."""

    def __init__(self, *blocks: Block, **data: Any) -> None:
        self._blocks = blocks
        self._data = data

    def blocks(self) -> Iterable[Block]:
        return self._blocks

    def as_dict(self) -> dict[str, Any]:
        return self._data


def _laid_out(table: Table, width: int, paint: Callable[[str], Text]) -> Iterator[RenderableType]:
    lines = [table.header, *table.rows] if table.header else table.rows
    widths = [max(Text(line[n]).cell_len for line in lines) for n in range(len(table.align))]
    wraps = table.align.index("w")
    if width - sum(widths) - 2 * (len(widths) - 1) + widths[wraps] >= min(widths[wraps], _NARROWEST):
        grid = rich.table.Table(box=None, pad_edge=False, show_header=bool(table.header))
        for n, kind in enumerate(table.align):
            heading, side = Text(table.header[n] if table.header else ""), _SIDES[kind]
            grid.add_column(heading, justify=side, no_wrap=kind != "w", overflow="fold")
        for row in table.rows:
            grid.add_row(*(paint(cell) if n == wraps else Text(cell) for n, cell in enumerate(row)))
        yield grid
        return
    for line in lines:  # a squeezed table would cut digits off its numbers
        cells = zip(table.align, line, widths, strict=True)
        text = "  ".join(c.rjust(w) if kind == "r" else c.ljust(w) for kind, c, w in cells if kind != "w")
        yield Text(text, style="bold" if line is table.header else "")
        if line is not table.header:
            yield Padding(paint(line[wraps]), (0, 0, 0, 3), style="dim", expand=False)


def _html(block: Block) -> str:
    if isinstance(block, str):
        return f"<p>{html.escape(block)}</p>"

    def line(tag: str, cells: Sequence[str]) -> str:
        sides = map(_SIDES.get, block.align)
        pairs = zip(sides, map(html.escape, cells), strict=False)
        return (
            "<tr>" + "".join(f'<{tag} style="text-align:{s}">{text}</{tag}>' for s, text in pairs) + "</tr>"
        )

    head = f"<thead>{line('th', block.header)}</thead>" if block.header else ""
    body = "".join(line("td", row) for row in block.rows)
    return f'<table style="font-family:monospace">{head}<tbody>{body}</tbody></table>'


def paged(total: int, page: int) -> tuple[range, list[str]]:
    """The positions on a page, and a line that says where it lies if there are others."""
    pages = max(1, -(-total // PAGE))
    if not 1 <= page <= pages:
        raise RhoError("model", f"there is no page {page}; the last is {pages}")
    positions = range((page - 1) * PAGE, min(total, page * PAGE))
    return positions, [f"page {page} of {pages} ({total:,} rows)"] * (pages > 1)


def figure(value: Term) -> str:
    """A value in the model's notation, with six digits unless it is a short exact number."""
    if type(value) is float and value.is_integer() and abs(value) < 1e15:
        value = int(value)
    if type(value) is float or (type(value) is Fraction and len(show(value)) > 9):
        return f"{float(value):.6g}"
    return brief(value, 2000)


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('x') else 's'}"
