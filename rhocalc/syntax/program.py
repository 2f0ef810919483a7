"""A whole source file, with its imports and params, as a theory and a term."""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from attrs import evolve
from lark import Tree

from rhocalc import limits
from rhocalc.calculus.graphs import Graph
from rhocalc.calculus.processes import NIL, parallel, reach
from rhocalc.calculus.terms import READY, TRUE, Name, NotSmall, Term, TrialBudget, channel, evaluate
from rhocalc.errors import Place, RhoError, Source, placed, suggestion
from rhocalc.syntax import imports
from rhocalc.syntax.elaboration import declarations, definitions, statements, terms
from rhocalc.syntax.elaboration.scope import OBSERVABLE, PROCESS, Access, Declared, Lazy, Scope
from rhocalc.syntax.parser import FILES, Syntax, deepest, parse
from rhocalc.syntax.python_values import from_python
from rhocalc.theory.keys import Key
from rhocalc.theory.theory import Theory

PROCESS_OVERRIDE = "<process>"  # among the overrides, source text that replaces the file's process
_FRAMES_PER_DEFINITION = 20
type Report = Callable[[RhoError], None]


class Written(NamedTuple):
    """A param's value as source text, as the command line gives it."""

    text: str


class FirstTerm:
    """The process of a file. A small one is evaluated at once, and a large one when it is first needed."""

    def __init__(self, process: Term, place: Place | None) -> None:
        self.process = process
        self.place = place
        self.is_small = False
        with suppress(NotSmall), placed(place):
            self.__dict__["term"] = reach(process, {READY: TrialBudget()})
            self.is_small = True

    @cached_property
    def term(self) -> Term:
        with limits.bulk(), placed(self.place), limits.nesting():
            return reach(self.process, {})


class Program(NamedTuple):
    theory: Theory
    first: FirstTerm
    scope: Scope  # the main file's, for reading more text in the model's language
    params: dict[str, Term]
    sources: list[Source]  # the main file's is last
    overrides: Mapping[str, Any]
    files: Mapping[str, Source]  # its imports and graphs, by path, so that it can be rebuilt with no disk
    inputs: tuple[Path, ...]  # every file that the model was read from: itself, its imports and its graphs

    @property
    def process(self) -> Term:
        """The file's process with its names resolved, and its loops and defs not yet unfolded."""
        return self.first.process

    @property
    def term(self) -> Term:
        """The process, evaluated. It is closed, but for the weights and draws outside any receipt."""
        return self.first.term

    @property
    def is_small(self) -> bool:
        """Whether `term` is cheap. If so it is already evaluated, and its errors have been raised."""
        return self.first.is_small

    def with_params(self, params: Mapping[str, Any]) -> Program:
        """The same source, with further params overridden."""
        return elaborate(self.sources[-1], self.scope.folder, {**self.overrides, **params}, self.files)

    def read(self, text: str, access: Access = OBSERVABLE, name: str = "<input>") -> Term:
        """An expression or a process over this program's declarations."""
        scope = evolve(self.scope, source=Source(name, text), access=access)
        tree = parse(scope.source, "phrase")
        with _nesting([(scope.source, tree)]):
            return evaluate(scope.term(tree))


def elaborate(
    source: Source,
    folder: Path,
    params: Mapping[str, Any],
    files: Mapping[str, Source] | None = None,
    report: Report | None = None,
) -> Program:
    """Read a model. A path that is in `files` is not read from the disk.

    With `report`, an error in one declaration or one part of the process goes to it, and the rest is still
    read. The program then lacks those pieces.
    """
    token = FILES.set(dict(files or {}))
    try:
        with limits.bulk():
            files_read = imports.files(source, folder)
            with _nesting([(f.source, node) for f in files_read for node in (*f.declarations, f.process)]):
                return _Elaboration(files_read, params, report).program()
    finally:
        FILES.reset(token)


def no_such_param(name: str, known: Collection[str]) -> RhoError:
    hint = suggestion(name, known) or f"; its params are {', '.join(known) or 'none'}"
    return RhoError("model", f"the model has no param named {name}{hint}")


@contextmanager
def _nesting(trees: list[tuple[Source, Syntax]]) -> Iterator[None]:
    """Blame the deepest of these trees if Python runs out of stack."""
    try:
        yield
    except RecursionError:
        _, place = max((deepest(*tree) for tree in trees), key=lambda found: found[0])
        message = "this is nested too deeply, or builds on too long a chain of definitions; use par or a list"
        raise RhoError("limit", message, place) from None


class _Elaboration:
    def __init__(self, files: list[imports.File], params: Mapping[str, Any], report: Report | None) -> None:
        self.report = report
        self.files = files
        self.given = params
        self.main = Scope(files[-1].source, files[-1].folder, {}, {}, set(), {}, terms.term)
        self.scopes = [evolve(self.main, source=file.source, folder=file.folder) for file in files]
        self.chosen: list[tuple[Scope, Syntax]] = []
        self._declare()
        limits.allow_frames(_FRAMES_PER_DEFINITION * min(len(self.chosen), limits.DEFINITION_CHAIN))
        definitions.declare(self.main)
        for file, scope in zip(files, self.scopes, strict=True):
            self.process = self._enclosed(file.process, scope)

    def _declare(self) -> None:
        rivals: dict[tuple[bool, str], list[tuple[int, Syntax]]] = {}
        for number, file in enumerate(self.files):
            for node in file.declarations:
                if node.data == "channel":
                    for name in node.children:
                        rivals.setdefault((False, str(name)), []).append((number, Tree("channel", [name])))
                elif node.data in ("capacity", "geometry", "at"):
                    self.chosen.append((self.scopes[number], node))
                elif node.data != "import_":
                    rivals.setdefault((node.data == "observe", str(node.children[0])), []).append(
                        (number, node)
                    )
        for (_, name), claims in rivals.items():
            merges = all(node.data == "channel" for _, node in claims)
            if claims[0][1].data == "param" and name in self.given:
                merges = len({number for number, node in claims if node.data == "param"}) == len(claims)
            number, node = claims[0]
            with self._reporting(self.scopes[number], node):
                number, node = claims[0] if merges else imports.winner(name, claims, self.files)
            with self._reporting(self.scopes[number], node):
                self._introduce(name, node, self.scopes[number])
                self.chosen.append((self.scopes[number], node))
        known = [node.children[0] for _, node in self.chosen if node.data == "param"]
        for name in self.given.keys() - {*known, PROCESS_OVERRIDE}:
            raise no_such_param(name, known)

    def _introduce(self, name: str, node: Syntax, scope: Scope) -> None:
        place = scope.place(node)
        scope.may_bind(node.children[0])
        if node.data == "channel":
            scope.globals[name] = channel(name)
        elif node.data == "param":
            scope.globals[name] = Lazy(
                name, place, partial(self._param, name, node.children[1], scope, place)
            )
        elif node.data == "observe":
            scope.observables[name] = Lazy(
                name, place, partial(declarations.observables, scope, *node.children)
            )
        elif node.data not in ("default", "equation"):
            brackets = node.children[1].children if node.children[1] else []
            arity = sum(token.type == "NAME" for token in brackets)
            scope.globals[name] = Declared("def" if node.data == "define" else node.data, arity, node, scope)

    def _enclosed(self, process: Syntax, scope: Scope) -> Syntax:
        """Make constants of the names of each `new` around the whole process, and give what is left."""
        while getattr(process, "data", "") in ("new", "block"):
            *fresh, body = process.children
            names = [one.children[0] for one in fresh]
            if scope is self.scopes[-1] and any(name in scope.globals for name in names):
                break  # it hides a declaration, so the declarations cannot mean it
            scope.fresh(names)
            for one, name in zip(fresh, names, strict=True):
                scope.globals.setdefault(
                    str(name), terms.printer(one, scope) or Name(str(name), restricted=True)
                )
            process = body
        return process

    def _param(self, name: str, default: Syntax, scope: Scope, place: Place | None) -> Term:
        if name in self.given and isinstance(self.given[name], Written):
            scope = evolve(scope, source=Source(f"-p {name}", self.given[name].text), folder=Path())
            value = scope.constant(parse(scope.source, "phrase"))
        elif name in self.given:
            value = from_python(self.given[name], name)
        elif default is None:
            raise RhoError("model", f"the param {name} has no value; give one, as in -p {name}=...", place)
        else:
            with placed(place):
                value = scope.constant(default)
        if type(value) is Graph:
            value.text = name
        return value

    @contextmanager
    def _reporting(self, scope: Scope, node: Syntax) -> Iterator[None]:
        try:
            yield
        except RhoError as error:
            if self.report is None:
                raise
            self.report(error.at(scope.place(node)))

    def _each[T](self, read: Callable[..., T], *kinds: str) -> list[T]:
        """What `read(scope, *children)` makes of each declaration of these kinds."""
        found = []
        for scope, node in self.chosen:
            if node.data in kinds:
                with self._reporting(scope, node):
                    found.append(read(scope, *node.children))
        return found

    def _theory(self) -> Theory:
        def default(scope: Scope, word: Syntax, body: Syntax) -> Key:
            return statements.key(scope, word, None, None, None, body)

        keys = tuple(self._each(statements.key, "key"))
        defaults = self._each(default, "default")
        events = chain.from_iterable(self._each(declarations.interventions, "at"))
        tables = {table.name: table for table in self._each(declarations.table, "weight", "trace")}
        capacities = tuple(self._each(declarations.capacity, "capacity"))
        geometries = tuple(self._each(declarations.geometry, "geometry"))
        families = self._each(lambda scope, name, *_: scope.observables[name].get(), "observe")
        return Theory(
            keys=keys,
            default=defaults[0] if defaults else None if keys else Key("default", (), None, TRUE, 1),
            tables=tables,
            capacities=capacities,
            geometries=geometries,
            observables=tuple(chain.from_iterable(families)),
            interventions=tuple(sorted(events, key=lambda event: event.time)),
            equations=tuple(chain.from_iterable(self._each(declarations.equations, "equation"))),
        )

    def _first_term(self, scope: Scope) -> FirstTerm:
        if PROCESS_OVERRIDE in self.given:
            scope = evolve(scope, source=Source("<term>", self.given[PROCESS_OVERRIDE].text))
            self.process = parse(scope.source, "phrase")
        is_composed = getattr(self.process, "data", "") == "proc"
        units = self.process.children if is_composed else [self.process] * (self.process is not None)
        read, place = [], scope.place(self.process)
        for unit in units:
            with self._reporting(scope, unit), placed(place):
                read.append((scope.may_read(PROCESS).process(unit), 1))
        with self._reporting(scope, self.process), placed(place):
            return FirstTerm(parallel(read), place)
        return FirstTerm(NIL, place)

    def program(self) -> Program:
        params = dict(self._each(lambda scope, name, _: (str(name), scope.globals[name].get()), "param"))
        self._each(lambda scope, name, *_: scope.macros[name].get(), "define")
        theory, scope = self._theory(), self.scopes[-1]
        first = self._first_term(scope)
        sources, files = [file.source for file in self.files], FILES.get()
        inputs = tuple([Path(name).absolute() for name in dict.fromkeys([sources[-1].name, *files])])
        return Program(theory, first, scope, params, sources, self.given, files, inputs)
