"""The language server, driven by pygls's client over standard input and output."""

import asyncio
import sys

import pytest
from lsprotocol import types as lsp
from pygls.exceptions import JsonRpcException
from pygls.lsp.client import LanguageClient

from rhocalc.syntax.imports import shipped

RELAY = """\
channel net, done;
// How many hops.
param n = 3;
weight w[i] = 2 + i;  // one for each hop
key hop[i] = comm(@[*net, i]) { rate w[i]; }
default { rate 0; }
observe done = count(done);
observe twice = 2 * done;
def Relay(i) = { for (_ <= @[*net, i]) { if (i + 1 < n) @[*net, i + 1]!() else done!() } }
par (i in range(n)) { Relay(i) } | 5 of @[*net, 0]!()
"""


class Editor:
    def __init__(self, runner, folder):
        self.run, self.folder, self.texts, self.version, self.published = runner.run, folder, {}, 0, {}
        self.client = LanguageClient("tests", "1")
        self.client.feature(lsp.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)(
            lambda params: self.published.update({params.uri: params})
        )
        self.run(self.client.start_io(sys.executable, "-m", "rhocalc", "lsp"))
        self.ask("initialize", lsp.InitializeParams(lsp.ClientCapabilities(), root_uri=folder.as_uri()))
        self.client.initialized(lsp.InitializedParams())

    def ask(self, method, params):
        async def asked():
            return await asyncio.wait_for(getattr(self.client, f"{method}_async")(params), 60)

        return self.run(asked())

    def notify(self, method, params):
        async def notified():
            getattr(self.client, method)(params)

        self.run(notified())

    def uri(self, name):
        return (self.folder / name).as_uri()

    def type(self, text, name="model.rho"):
        uri, self.version = self.uri(name), self.version + 1
        if uri in self.texts:
            identifier = lsp.VersionedTextDocumentIdentifier(self.version, uri)
            change = lsp.TextDocumentContentChangeWholeDocument(text)
            self.notify("text_document_did_change", lsp.DidChangeTextDocumentParams(identifier, [change]))
        else:
            item = lsp.TextDocumentItem(uri, "rhocalc", self.version, text)
            self.notify("text_document_did_open", lsp.DidOpenTextDocumentParams(item))
        self.texts[uri] = text
        self.published.pop(uri, None)

    def close_all(self):
        for uri in self.texts:
            self.notify(
                "text_document_did_close", lsp.DidCloseTextDocumentParams(lsp.TextDocumentIdentifier(uri))
            )
        self.texts.clear()

    def diagnostics(self, count, name="model.rho"):
        """The diagnostics of the present text, once there are this many."""
        uri = self.uri(name)

        async def published():
            for _ in range(6000):
                found = self.published.get(uri)
                if found and found.version and len(found.diagnostics) == count:
                    return sorted(found.diagnostics, key=lambda one: one.range.start)
                await asyncio.sleep(0.01)
            raise AssertionError(found)

        return self.run(published())

    def at(self, marked, name="model.rho"):
        """The position of the ¦ in a stretch of the text."""
        text = self.texts[self.uri(name)]
        *above, line = text[: text.index(marked.replace("¦", "")) + marked.index("¦")].split("\n")
        position = lsp.Position(len(above), len(line.encode("utf-16-le")) // 2)
        return {"text_document": lsp.TextDocumentIdentifier(self.uri(name)), "position": position}

    def hover(self, marked, having=""):
        """A first use may have to wait for machine code to be compiled."""
        for _ in range(20):
            text = self.ask("text_document_hover", lsp.HoverParams(**self.at(marked))).contents.value
            if having in text:
                break
        return text

    def renamed(self, marked, to, name="model.rho"):
        edit = self.ask("text_document_rename", lsp.RenameParams(**self.at(marked, name), new_name=to))
        results = {}
        for uri, edits in edit.changes.items():
            file = uri.rpartition("/")[2]
            lines = (self.texts.get(uri) or (self.folder / file).read_text()).split("\n")
            for one in sorted(edits, key=lambda one: one.range.start, reverse=True):
                line, start, end = *place(one.range.start), one.range.end.character
                units = lines[line].encode("utf-16-le")
                lines[line] = (
                    units[: 2 * start].decode("utf-16-le") + to + units[2 * end :].decode("utf-16-le")
                )
            results[file] = "\n".join(lines)
        return results


def place(position):
    return position.line, position.character


def span(found):
    return (*place(found.range.start), found.range.end.character)


@pytest.fixture(scope="module")
def session(tmp_path_factory):
    with asyncio.Runner() as runner:
        editor = Editor(runner, tmp_path_factory.mktemp("workspace"))
        yield editor
        editor.ask("shutdown", None)
        editor.notify("exit", None)
        runner.run(editor.client.stop())


@pytest.fixture
def editor(session):
    yield session
    session.close_all()
    for file in session.folder.iterdir():
        file.unlink()


def test_several_errors_come_at_their_ranges_and_go_when_mended(editor):
    editor.type(
        "channel a;\nparam x = 1 +;\nparam y = nope;\nweight w = (2;\nparam z = x;\na!() | missing!()"
    )
    found = editor.diagnostics(4)
    assert [one.code for one in found] == ["syntax", "model", "syntax", "model"]
    assert [span(one) for one in found[1::2]] == [(2, 10, 14), (5, 7, 14)]
    assert [one.range.start.line for one in found[::2]] == [1, 3]
    editor.type(RELAY)
    assert editor.diagnostics(0) == []


def test_an_overlap_marks_both_keys_with_its_witness(editor):
    editor.type("key all[j] = comm(@[j]) { rate 1; }\nkey one = comm(@[7]) { rate 2; }\ndefault { rate 0; }")
    first, second = editor.diagnostics(2)
    assert (span(first), span(second)) == ((0, 4, 7), (1, 4, 7))
    assert "witness: for (_ <- @[7]) { Nil } | @[7]!()" in first.message
    assert span(first.related_information[0].location) == span(second)


def test_a_warning_and_an_unset_param_are_not_errors(editor):
    editor.type("weight idle = 1;")
    (warning,) = editor.diagnostics(1)
    assert (span(warning), warning.severity) == ((0, 7, 11), lsp.DiagnosticSeverity.Warning)
    editor.type("param n;")
    assert editor.diagnostics(1)[0].severity == lsp.DiagnosticSeverity.Information


def test_positions_count_utf16_units_in_the_text_as_it_is_saved(editor):
    text = '\ufeffparam θ = "\u2028\f";\r\nparam e\u0301 = ["😀", θ, e\u0301x];\r\nparam z = e\u0301;\r\n'
    editor.type(text)
    assert span(editor.diagnostics(1)[0]) == (1, 21, 24)
    assert editor.renamed('"😀", ¦θ', "theta") == {"model.rho": text.replace("θ", "theta")}
    assert editor.renamed("z = ¦e", "q") == {
        "model.rho": text.replace("e\u0301 ", "q ").replace("e\u0301;", "q;")
    }


def test_hover_gives_declarations_claims_and_rates(editor):
    editor.type(RELAY)
    assert editor.hover("range(¦n)") == "```rho\nparam n = 3;\n```\n\nHow many hops."
    assert editor.hover("rate ¦w[i]").endswith("one for each hop")
    assert "Claimed by `hop[2]`, with rate `4` at the start." in editor.hover("¦for (_ <=", "Claimed")
    assert "it claims 5 redexes, of total propensity 10." in editor.hover("key ¦hop", "claims")
    editor.type(
        "channel a; key big[x] = comm(a, x) where x > 9 { rate x; } default { rate 3; } for (y <- a) { Nil }"
    )
    assert editor.hover("¦for (y", "`big`") == (
        "Depending on the message, claimed by `big`, with rate `x`, or by `default`, with rate `3`."
    )


def test_definition_follows_scopes_imports_and_shipped_theories(editor):
    def definition(marked):
        first = editor.ask("text_document_definition", lsp.DefinitionParams(**editor.at(marked)))[0]
        return first.uri, *place(first.range.start)

    editor.type(RELAY)
    here = editor.uri("model.rho")
    assert definition("Relay(¦i) } |") == (here, 9, 5)
    assert definition("count(¦done)") == (here, 0, 13)
    assert definition("2 * ¦done") == (here, 6, 8)
    (editor.folder / "lib.rho").write_text("import energy;\nparam k = 1;")
    editor.type('import "lib.rho";\nBattery(k) | for (@k <- fuel) { match k { [x, =k] => fuel!(x, k) } }')
    assert definition("Battery(¦k)") == (editor.uri("lib.rho"), 1, 6)
    assert definition("¦Battery")[0] == shipped()["energy"].resolve().as_uri()
    assert definition('"¦lib.rho"') == (editor.uri("lib.rho"), 0, 0)
    assert definition("=¦k]") == definition("x, ¦k)") == (here, 1, 19)
    assert definition("(¦x, k)") == (here, 1, 43)
    editor.type("param size = {1: 2};\nmatch size.size() { {1: v ...rest} => rest  Set(v ...more) => more }")
    assert definition("=> ¦rest") == (here, 1, 29)
    assert definition("=> ¦more") == (here, 1, 53)
    assert editor.renamed("param ¦size", "m")["model.rho"].count("m.size()") == 1


def test_references_and_rename_reach_importers_that_are_not_open(editor):
    (editor.folder / "user.rho").write_text('import "model.rho";\nparam n = 5;\nRelay(n)')
    (editor.folder / "other.rho").write_text("param n = 1;")
    editor.type(RELAY)
    params = lsp.ReferenceParams(lsp.ReferenceContext(False), **editor.at("def ¦Relay"))
    assert [span(one) for one in editor.ask("text_document_references", params)] == [(9, 22, 27), (2, 0, 5)]
    assert editor.renamed("param ¦n", "hops") == {
        "model.rho": RELAY.replace("m n", "m hops").replace("< n", "< hops").replace("(n)", "(hops)"),
        "user.rho": 'import "model.rho";\nparam hops = 5;\nRelay(hops)',
    }
    assert editor.renamed("hop[¦i]", "j")["model.rho"] == RELAY.replace(
        "hop[i] = comm(@[*net, i]) { rate w[i]", "hop[j] = comm(@[*net, j]) { rate w[j]"
    )


@pytest.mark.parametrize(
    ("text", "marked", "to", "why"),
    [
        (RELAY, "param ¦n", "i", "already in use"),
        (RELAY, "Relay(¦i) =", "n", "already in use"),
        (RELAY, "param ¦n", "for", "word of the language"),
        (RELAY, "param ¦n", "a b", "not an identifier"),
        (RELAY + "|", "param ¦n", "m", "syntax error"),
        ("import energy;\nBattery(0)", "¦Battery", "Cell", "shipped theory"),
    ],
)
def test_a_rename_that_could_change_the_meaning_is_refused(editor, text, marked, to, why):
    editor.type(text)
    with pytest.raises(JsonRpcException, match=why):
        editor.renamed(marked, to)


def test_completion_and_the_outline_survive_half_typed_text(editor):
    def offered(marked):
        return {
            one.label
            for one in editor.ask("text_document_completion", lsp.CompletionParams(**editor.at(marked)))
        }

    editor.type(
        "import energy;\ndef A(volts) = { fuel!(volts) }\ndef B(amps) = { for (x <- fu\nparam late = 1;\n"
    )
    assert {"fuel", "Battery", "A", "late", "amps", "count", "contract"} <= offered("<- fu¦")
    assert "volts" in offered("fuel!(vo¦") - offered("late = ¦1")
    assert offered("import en¦") == set(shipped())
    params = lsp.DocumentSymbolParams(lsp.TextDocumentIdentifier(editor.uri("model.rho")))
    assert [one.name for one in editor.ask("text_document_document_symbol", params)] == ["A", "B", "late"]


def test_an_unsaved_change_to_an_import_is_reported_at_the_import(editor):
    (editor.folder / "lib.rho").write_text("param k = 1;")
    editor.type('param j = k;\nimport "lib.rho";')
    editor.diagnostics(0)
    editor.type("param k = oops;", "lib.rho")
    (found,) = editor.diagnostics(1)
    assert span(found) == (1, 7, 16)
    assert found.related_information[0].location.uri == editor.uri("lib.rho")


def test_a_huge_network_or_one_that_prints_blocks_nothing(editor):
    editor.type("param n = 6000;\npar (i in range(n), j in range(n)) { for (_ <= @[i, j]) { @[j, i]!() } }")
    editor.diagnostics(0)
    assert "param n" in editor.hover("range(¦n)")
    editor.type('channel a;\nnew out(`rho:io:stdout`) in { out!("hello") | for (_ <- a) { Nil } | a!() }')
    assert "`default`, with rate `1`" in editor.hover("¦for", "default")
    editor.type("[" * 5000 + "1" + "]" * 5000)
    assert editor.diagnostics(1)[0].code == "limit"
