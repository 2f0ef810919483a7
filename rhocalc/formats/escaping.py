"""Keeps a model's text as plain text in DOT and in XML formats such as SVG and GraphML."""

import re

_NOT_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def visible(text: str) -> str:
    r"""The text, with each control character that XML cannot hold spelt out, as in `\x07`."""
    return _NOT_XML.sub(lambda found: ascii(found[0])[1:-1], text)


def dot_string(*lines: object) -> str:
    """A quoted string of these lines, in which Graphviz finds no escapes and no entities."""
    escaped = (re.sub(r'[\\"]', r"\\\g<0>", visible(str(line))) for line in lines)
    return '"' + re.sub(r"&(?=#?\w+;)", "&amp;", "\\n".join(escaped)) + '"'
