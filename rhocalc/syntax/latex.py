r"""Source text as LaTeX. It needs only amsmath, and renders in a notebook.

`a!(1) | for (x <- a) { Nil }` becomes `a{!}(1) \mid \mathsf{for}\,(x \leftarrow a)\,\{\mathbf{0}\}`.
"""

import re

from lark import Token

from rhocalc.errors import Source
from rhocalc.syntax.parser import grammar, parse

_SYMBOLS = {
    "|": r" \mid ",
    "<-": r" \leftarrow ",
    "<<-": r" \leftharpoonup ",
    "=>": r" \Rightarrow ",
    "<=": r" \leq ",
    ">=": r" \geq ",
    "!=": r" \neq ",
    "==": " = ",
    "&": r" \;\&\; ",
    ";": r" \;;\; ",
    ",": ", ",
    "{": r"\{",
    "}": r"\}",
    "%": r" \;\%\; ",
    "%%": r" \;\%\%\; ",
    "^": r" \uparrow ",
    "++": " {+}{+} ",
    "--": " {-}{-} ",
    "...": r" \ldots ",
    "_": r"\_",
    "Nil": r"\mathbf{0}",
    "and": r" \wedge ",
    "or": r" \vee ",
    "not": r"\neg ",
    "!": "{!}",
    "!!": "{!!}",
    "*": "{*}",
}
_ESCAPES = {c: "\\" + c for c in "#$%&_{}"} | {
    "\\": r"\backslash ",
    "^": r"\hat{\,}",
    "~": r"\sim ",
    " ": r"\ ",
    "`": r"\grave{\,}",
}


def latex(text: str) -> str:
    """A term or a formula, as the printer writes it, in math mode."""
    tree = parse(Source("<term>", text), "phrase")
    arrows = {bind.children[1].start_pos for bind in tree.find_data("bind") if bind.children[1] == "<="}
    pieces: list[str] = []
    for token in grammar().parse_interactive(text, start="phrase").iter_parse():
        start = token.start_pos or 0
        piece = r" \Leftarrow " if start in arrows else _token(token)
        # A space of the source is kept where no operator or comma already makes one.
        is_apart = text[start - 1 : start] == " " and not piece.startswith(" ") and token != "}"
        pieces += [r"\,"] * (is_apart and not pieces[-1].endswith((" ", r"\{"))) + [piece]
    return re.sub(" +", " ", "".join(pieces)).strip()


def _token(token: Token) -> str:
    if token.type in ("STRING", "URI"):
        return rf"\mathtt{{{escaped(token)}}}"
    if token in _SYMBOLS:
        return _SYMBOLS[token]
    if token.type == "NAME":
        return str(token) if len(token) == 1 else rf"\mathit{{{escaped(token)}}}"
    if token[0].isalpha():
        return rf"\mathsf{{{token}}}"
    if token.type == "NUMBER":
        return rf"\mathrm{{{token}}}" if "e" in token else str(token)
    return f" {token} " if token in "+-/<>?:" else str(token)


def escaped(text: str) -> str:
    return "".join([_ESCAPES.get(character, character) for character in text])
