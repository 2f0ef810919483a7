"""The Pygments lexer, which is registered as `rhocalc` and `rho`."""

from typing import ClassVar

from pygments.lexer import RegexLexer
from pygments.token import Comment, Text, Whitespace, string_to_tokentype
lazy from rich.syntax import Syntax
lazy from rich.text import Text as RichText

from rhocalc.editor.highlighting import RULES


class RhoLexer(RegexLexer):
    name = "rhocalc"
    aliases = ("rhocalc", "rho")
    filenames = ("*.rho",)
    mimetypes = ("text/x-rhocalc",)
    tokens: ClassVar = {
        "root": [
            (r"\s+", Whitespace),
            (r"/\*[\s\S]*?(?:\*/|\Z)", Comment.Multiline),
            *((rule.pattern, string_to_tokentype(rule.token)) for rule in RULES),
            (r"…", Text),  # where a printed term was cut short
        ]
    }


def coloured(text: str) -> RichText:
    """Source text in the terminal's own colours."""
    lexer = RhoLexer(stripnl=False, ensurenl=False)
    return Syntax(text, lexer, theme="ansi_dark", background_color="default").highlight(text)
