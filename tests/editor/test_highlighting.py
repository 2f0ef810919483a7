import json
import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_the_highlighting_file_knows_every_keyword():
    rules = json.loads((ROOT / "grammar/rho.tmLanguage.json").read_text(encoding="utf-8"))["patterns"]
    patterns = [
        re.compile(rule["match"]) for rule in rules if re.match("keyword|storage", rule.get("name", ""))
    ]
    keywords = set(re.findall(r'"([a-z]+)"', (ROOT / "rhocalc/syntax/rho.lark").read_text(encoding="utf-8")))
    assert len(keywords) > 30
    assert {word for word in [*keywords, "keyboard"] if not any(p.fullmatch(word) for p in patterns)} == {
        "keyboard"
    }
