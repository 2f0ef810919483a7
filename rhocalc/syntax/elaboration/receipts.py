"""Parse trees to receipts: `for`, `contract` and `select`."""

from rhocalc.calculus.receipts import Arm, Bind, Receipt, unevaluated
from rhocalc.calculus.terms import Term, Var
from rhocalc.errors import RhoError
from rhocalc.logic.formulae import Items
from rhocalc.syntax.elaboration import formulae
from rhocalc.syntax.elaboration.scope import BODY, Scope
from rhocalc.syntax.parser import Syntax

_PERSISTENT = ("<=", "⇐")


def receipt(scope: Scope, keyword: Syntax, *children: Syntax) -> Term:
    groups, separators, block = children[:-1:2], children[1:-1:2], children[-1]
    arrows = [bind.children[1] for group in groups for bind in group.children]
    persistent = arrows[0] in _PERSISTENT
    for arrow in arrows:
        if (arrow in _PERSISTENT) != persistent:
            raise scope.error(arrow, "`<=` does not mix with `<-` or `<<-`: a receipt either stays or goes")
    if separators and not persistent:
        raise scope.error(
            separators[0],
            "`;` between linear binds is ambiguous: Rholang has read it as a join and as a sequence. "
            "Write & for a join, nest the receipts for a sequence, or use select for a choice",
        )
    shared: dict[str, Var] = {}
    built = [_group(group, scope, shared) for group in groups]
    common = {name: v for name, v in shared.items() if all(name in captured for _, captured in built)}
    try:
        body = _body(block, scope, common)
    except RhoError as error:
        name = error.message.partition(" is not declared")[0]
        if name in shared:
            raise RhoError(
                "model",
                f"the body uses {name}, which not every group binds; for a join write &, not ;",
                error.place,
            ) from None
        raise
    return unevaluated(
        Receipt(tuple([Arm(binds, body) for binds, _ in built]), persistent, scope.place(keyword))
    )


def contract(scope: Scope, channel: Syntax, names: Syntax, block: Syntax) -> Term:
    captured: dict[str, Var] = {}
    bind = _bind(scope.term(channel), names, scope, captured)
    return Receipt((Arm((bind,), _body(block, scope, captured)),), True, scope.place(channel))


def select(scope: Scope, keyword: Syntax, *children: Syntax) -> Term:
    arms = []
    for group, block in zip(children[::2], children[1::2], strict=True):
        for bind in group.children:
            if bind.children[1] in _PERSISTENT:
                raise scope.error(bind.children[1], "select fires once, so its binds take `<-` or `<<-`")
        binds, captured = _group(group, scope, {})
        arms.append(Arm(binds, _body(block, scope, captured)))
    return unevaluated(Receipt(tuple(arms), False, scope.place(keyword)))


def _body(block: Syntax, scope: Scope, captured: dict[str, Var]) -> Term:
    return scope.binding(captured).may_read(BODY).process(block)


def _group(group: Syntax, scope: Scope, shared: dict[str, Var]) -> tuple[tuple[Bind, ...], dict[str, Var]]:
    """Alternatives bind the same variable by the same name, which `shared` sees to."""
    captured: dict[str, Var] = {}
    binds = []
    for names, arrow, source in (bind.children for bind in group.children):
        threshold, _, channel = source.children if source.data == "threshold" else (None, None, source)
        bind = _bind(scope.term(channel), names, scope, captured, shared)
        binds.append(bind._replace(peek=arrow == "<<-", threshold=threshold and scope.term(threshold)))
    return tuple(binds), captured


def _bind(
    channel: Term, names: Syntax, scope: Scope, captured: dict[str, Var], shared: dict[str, Var] | None = None
) -> Bind:
    written = names.children if names else []
    if len(written) == 1 and written[0].data == "name" and written[0].children[0] == "_":
        return Bind(channel)
    earlier = len(captured)
    has_rest = bool(written) and written[-1].data == "remainder"
    written = [*written[:-1], written[-1].children[1]] if has_rest else written
    patterns = tuple([formulae.pattern(name, scope, captured, shared) for name in written])
    variables = tuple(captured.values())[earlier:]
    if has_rest:
        return Bind(channel, None, variables, as_list=Items(patterns[:-1], patterns[-1]))
    return Bind(channel, patterns, variables)
