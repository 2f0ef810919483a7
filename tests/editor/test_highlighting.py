import re
from pathlib import Path

import pytest
from pygments.token import Error, Keyword, Name, Number, String

from rhocalc.editor.highlighting import textmate
from rhocalc.editor.lexer import RhoLexer, coloured
from rhocalc.syntax import vocabulary
from rhocalc.syntax.imports import shipped
from rhocalc.syntax.parser import grammar

ROOT = Path(__file__).parents[2]


def test_the_textmate_grammar_is_current():
    saved = (ROOT / "grammar/rho.tmLanguage.json").read_text(encoding="utf-8")
    assert saved.strip() == textmate(), (
        "run: python -m rhocalc.editor.highlighting > grammar/rho.tmLanguage.json"
    )


def test_every_keyword_of_the_parser_is_known():
    words = {one.pattern.value for one in grammar().terminals if re.fullmatch(r"\w\w+", one.pattern.value)}
    assert {*words, "instant", "remove"} <= vocabulary.KEYWORDS


def test_words_are_told_apart():
    text = 'key keyboard = comm(in\') { rate θ2 * 1e-3 + Own("// for", Nil); }'
    kinds = {word: kind for kind, word in RhoLexer().get_tokens(text)}
    assert [kinds[word] for word in ("key", "rate", "Nil")] == [
        Keyword.Declaration,
        Keyword,
        Keyword.Constant,
    ]
    assert [kinds[word] for word in ("keyboard", "in'", "θ2")] == [Name] * 3
    assert [kinds[word] for word in ("comm", "Own")] == [Name.Builtin, Name.Function]
    assert [kinds[word] for word in ("1e-3", '"// for"')] == [Number, String.Double]


@pytest.mark.parametrize("name", shipped())
def test_colouring_keeps_the_text_and_knows_every_character(name):
    text = shipped()[name].read_text(encoding="utf-8")
    assert [word for kind, word in RhoLexer().get_tokens(text) if kind is Error] == []
    assert coloured(text).plain == text
    assert coloured(text.strip()).plain == text.strip()
