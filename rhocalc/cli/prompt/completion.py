"""Tab at the stepper's prompt: commands, then the model's own names, or files."""

from collections.abc import Iterable

from prompt_toolkit.completion import CompleteEvent, Completer, Completion, PathCompleter, WordCompleter
from prompt_toolkit.document import Document

from rhocalc.calculus.expressions import FUNCTION_NAMES
from rhocalc.cli.prompt.commands import COMMANDS
from rhocalc.syntax.elaboration.readings import FUNCTIONS
from rhocalc.syntax.program import Program


class Completions(Completer):
    def __init__(self, program: Program) -> None:
        declared = sorted({*program.scope.globals, *program.scope.observables})
        files = PathCompleter(expanduser=True)
        self._commands = WordCompleter(list(COMMANDS), meta_dict={n: c.usage for n, c in COMMANDS.items()})
        self._names = WordCompleter([*declared, *FUNCTIONS, "now", *FUNCTION_NAMES])
        self._arguments: dict[str, Completer] = {
            "help": self._commands,
            "show": WordCompleter(["term", "weights"]),
            "redexes": WordCompleter([*(key.name for key in program.theory.all_keys), "blocked", "page"]),
            "set": WordCompleter(list(program.theory.tables)),
            "save": files,
            "load": files,
        }

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterable[Completion]:
        word, space, rest = document.text_before_cursor.lstrip().partition(" ")
        completer = self._arguments.get(word, self._names) if space else self._commands
        return completer.get_completions(Document(rest.lstrip() if space else word), complete_event)
