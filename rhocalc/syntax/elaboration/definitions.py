"""Parse trees to defs: macros, and the recursive ones whose uses stay folded."""

from functools import partial

from attrs import evolve
from lark import Tree

from rhocalc.calculus.expressions import suspended
from rhocalc.calculus.processes import NIL
from rhocalc.calculus.recursion import Definition, unguarded
from rhocalc.calculus.terms import READY, Budget, Term, Var
from rhocalc.syntax.elaboration import terms
from rhocalc.syntax.elaboration.scope import BODY, MACRO, Declared, Lazy, Scope
from rhocalc.syntax.parser import Syntax

type Macro = tuple[tuple[Var, ...], Term]


def declare(main: Scope) -> None:
    """Fill `macros` from the defs among the globals, and mark the recursive ones there."""
    defs = {n: one for n, one in main.globals.items() if type(one) is Declared and one.kind == "def"}
    uses = {name: [used for used in _called(one.syntax) if used in defs] for name, one in defs.items()}
    for name, one in defs.items():
        main.macros[name] = Lazy(name, one.scope.place(one.syntax), partial(_macro, one))
    for names in _cycles(uses):
        members = []
        for name in names:
            variables, _ = defs[name].scope.fresh(defs[name].syntax.children[1].children)
            members.append(defs[name]._replace(kind="recursive def", definition=Definition(name, variables)))
        bodies = Lazy(names[0], main.macros[names[0]].place, partial(_read_cycle, members))
        for name, member in zip(names, members, strict=True):
            main.globals[name] = member
            main.macros[name] = Lazy(name, main.macros[name].place, partial(_member, bodies, name))


def _macro(declared: Declared) -> Macro:
    _, parameters, body = declared.syntax.children
    variables, inner = declared.scope.fresh(parameters.children)
    return variables, NIL if body.data == "empty" else terms.shared(body, inner.may_read(MACRO))


def _member(bodies: Lazy, name: str) -> Macro:
    definition = bodies.get()[name]
    return definition.variables, definition.body


def _read_cycle(members: list[Declared]) -> dict[str, Definition]:
    """Read the bodies of defs that use one another."""
    cycle = {member.definition: member for member in members if member.definition}
    for definition, member in cycle.items():
        inner = evolve(member.scope, cycle=frozenset(cycle), access=BODY)
        inner = inner.binding(
            {variable.text: variable for variable in definition.variables if variable.text != "_"}
        )
        definition.body = suspended(terms.shared(member.syntax.children[2], inner), {READY: Budget()})
    if endless := unguarded(cycle):
        message = (
            f"{endless.text} is defined in terms of itself with no receipt or `after` between, "
            "so it would unfold for ever"
        )
        raise cycle[endless].scope.error(cycle[endless].syntax, message)
    return {definition.text: definition for definition in cycle}


def _called(node: Syntax) -> list[str]:
    called, pending = [], [node]
    while pending:
        node = pending.pop()
        if isinstance(node, Tree):
            called += [str(node.children[0])] if node.data == "call" else []
            pending += node.children
    return called


def _cycles(uses: dict[str, list[str]]) -> list[list[str]]:
    """The strongly connected components that have a cycle, by Kosaraju's method, each in source order."""
    users: dict[str, list[str]] = {name: [] for name in uses}
    for name, used in uses.items():
        for other in used:
            users[other].append(name)

    def finished(start: str, edges: dict[str, list[str]], seen: set[str]) -> list[str]:
        """The names newly reached from `start`, in the order in which a depth-first search leaves them."""
        order, path = [], [] if start in seen else [(start, iter(edges[start]))]
        seen.add(start)
        while path:
            if (following := next((name for name in path[-1][1] if name not in seen), None)) is None:
                order.append(path.pop()[0])
            else:
                seen.add(following)
                path.append((following, iter(edges[following])))
        return order

    forward: set[str] = set()
    backward: set[str] = set()
    order = [name for start in uses for name in finished(start, uses, forward)]
    found = [finished(start, users, backward) for start in reversed(order)]
    position = {name: number for number, name in enumerate(uses)}
    cyclic = [names for names in found if len(names) > 1 or (names and names[0] in uses[names[0]])]
    return [sorted(names, key=position.__getitem__) for names in cyclic]
