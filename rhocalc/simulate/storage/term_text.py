"""A model's terms as text that reads back to the same terms, whatever names they hold."""

from typing import Any

from attrs import evolve

from rhocalc.calculus.graphs import Graph
from rhocalc.calculus.printing import PROCESS, Printer
from rhocalc.calculus.terms import Name, Symbol, Term, subterms
from rhocalc.syntax.elaboration.scope import Access, Declared
from rhocalc.syntax.program import Program


class TermText:
    """Gives each name and each graph an identifier of its own, since several may print alike."""

    def __init__(self, program: Program) -> None:
        declared = program.scope.globals
        self.meanings: dict[str, Any] = {
            word: meaning
            for word, meaning in declared.items()
            if type(meaning) is Name or (type(meaning) is Declared and meaning.kind != "def")
        }
        self.words: dict[Name | Graph, str] = {
            m: word for word, m in self.meanings.items() if type(m) is Name
        }
        self.undeclared: dict[str, Name] = {}  # the names that the model's text does not hold
        macros = [macro.get() for macro in program.scope.macros.values()]
        ats = [event.block.update for event in program.theory.interventions]
        for part in subterms((program.term, *macros, *{id(at): at for at in ats}.values())):
            if isinstance(part, Name | Graph) and part not in self.words:
                self._assign(part)
        self._reader = program._replace(scope=evolve(program.scope, globals=self.meanings, observables={}))

    def _assign(self, constant: Name | Graph) -> str:
        word = stem = constant.text if type(constant) is Name else "graph_"
        suffix = 1
        while word in self.meanings:
            suffix += 1
            word = f"{stem}_{suffix}"
        self.meanings[word], self.words[constant] = constant, word
        return word

    def word(self, name: Name) -> str:
        if name not in self.words:
            self.undeclared[self._assign(name)] = name
        return self.words[name]

    def write(self, term: Term) -> str:
        printer = _Printer(self, set())
        text = printer.term(term)
        if printer.constants.isdisjoint(printer.names.values()):
            return text
        return _Printer(self, printer.constants).term(term)

    def read(self, text: str, access: Access, name: str) -> Term:
        return self._reader.read(text, access, name)


class _Printer(Printer):
    def __init__(self, text: TermText, taken: set[str]) -> None:
        super().__init__(taken=taken)
        self.text = text

    def identifier(self, name: Name | Symbol) -> str:
        if not isinstance(name, Name):
            return super().identifier(name)
        word = self.text.word(name)
        self.constants.add(word)
        return word

    def term(self, term: Term, wanted: int = PROCESS) -> str:
        if type(term) is Graph and term in self.text.words:
            self.constants.add(self.text.words[term])
            return self.text.words[term]
        return super().term(term, wanted)
