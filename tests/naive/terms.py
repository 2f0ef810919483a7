"""Terms as plain trees: their text, substitution, matching, and congruence by trying every renaming."""

from fractions import Fraction
from functools import lru_cache
from itertools import combinations, count, permutations, product

from attrs import astuple, evolve, frozen, has


def node(name, fields):
    return frozen(type(name, (), {"__annotations__": dict.fromkeys(fields.split(), object)}), cache_hash=True)


# A value is a number, a string, a list (a Python tuple) or one of these.
Global = node("Global", "name")
Var = node("Var", "name")
Fresh = node("Fresh", "name")  # made by a `new` that has been reached
Par = node("Par", "parts")
Send = node("Send", "channel values persistent")
For = node("For", "arms persistent")  # the arms of a persistent one have one body
Arm = node("Arm", "binds body")
Bind = node("Bind", "channel patterns peek threshold")  # under a threshold, `channel` is a tuple
New = node("New", "names body")
IfEqual = node("IfEqual", "left right then otherwise")
Match = node("Match", "subject cases")
Case = node("Case", "pattern body")
Weight = node("Weight", "index")

# Patterns.
Wild = node("Wild", "")
IsInt = node("IsInt", "")
Capture = node("Capture", "name")
Is = node("Is", "value")
IsNot = node("IsNot", "value")
Items = node("Items", "items")

NIL = Par(())
_numbers = count()


def text(t):
    def each(terms):
        return ", ".join(map(text, terms))

    match t:
        case int() | Fraction():
            return f"({t})" if t.denominator > 1 or t < 0 else str(t)
        case str():
            return f'"{t}"'
        case tuple() | Items():
            return f"[{each(getattr(t, 'items', t))}]"
        case Global() | Var() | Fresh() | Capture():
            return t.name
        case Par(parts):
            return "{" + " | ".join(map(text, parts)) + "}" if parts else "Nil"
        case Send(channel, values, persistent):
            return f"{_name(channel)}{'!!' if persistent else '!'}({each(values)})"
        case For(arms, persistent):
            groups = [" & ".join(_bind(bind, persistent) for bind in arm.binds) for arm in arms]
            if persistent or len(arms) == 1:
                return f"for ({' ; '.join(groups)}) {{ {text(arms[0].body)} }}"
            choices = [f"{group} => {{ {text(arm.body)} }}" for group, arm in zip(groups, arms, strict=True)]
            return f"select {{ {' '.join(choices)} }}"
        case New(names, body):
            return f"{{new {', '.join(names)} in {text(body)}}}"
        case IfEqual(left, right, then, otherwise):
            return f"{{if ({{{text(left)}}} == {{{text(right)}}}) {{{text(then)}}} else {text(otherwise)}}}"
        case Match(subject, cases):
            written = [f"{{{text(case.pattern)}}} => {{{text(case.body)}}}" for case in cases]
            return f"match {{{text(subject)}}} {{ {' '.join(written)} }}"
        case Weight(index):
            return f"w[{index}]"
        case Wild():
            return "_"
        case IsInt():
            return "Int"
        case Is(value):
            return f"={{{text(value)}}}"
        case IsNot(value):
            return f"not ={{{text(value)}}}"


def _name(t):
    return t.name if type(t) in (Global, Var, Fresh) else f"@{{{text(t)}}}"


def _bind(bind, persistent):
    patterns = "_" if bind.patterns is None else ", ".join(map(_name, bind.patterns))
    source = f"any {bind.threshold} of {text(bind.channel)}" if bind.threshold else _name(bind.channel)
    return f"{patterns} {'<=' if persistent else '<<-' if bind.peek else '<-'} {source}"


def children(t):
    return t if type(t) is tuple else astuple(t, recurse=False) if has(type(t)) else ()


def rebuilt(t, function):
    """The term with a function applied to each of its children."""
    new = tuple(map(function, children(t)))
    return new if type(t) is tuple else type(t)(*new) if new else t


def subterms(t):
    yield t
    for child in children(t):
        yield from subterms(child)


def captures(pattern):
    return [part.name for part in _pattern_parts(pattern) if type(part) is Capture]


def _pattern_parts(t):
    yield t
    for child in () if type(t) in (Is, IsNot) else children(t):
        yield from _pattern_parts(child)


def binders(t):
    """The names that a term binds in its body."""
    if type(t) is Arm:
        return captures(tuple(bind.patterns for bind in t.binds))
    return t.names if type(t) is New else captures(t.pattern) if type(t) is Case else ()


def free(t):
    """The variables that a term waits for, and "w" if it reads a weight outside any receipt."""
    if type(t) is Var or type(t) is Weight:
        return {getattr(t, "name", "w")}
    if type(t) in (New, Arm, Case):
        return free(t.body) - {*binders(t), *["w"] * (type(t) is Arm)} | free(children(t)[0])
    return set().union(*map(free, children(t)))


def substitute(t, env):
    """Put closed values for variables, and decide whatever that closes. `env["w"]` reads the weights."""
    if type(t) is Var:
        return env.get(t.name, t)
    if type(t) is Weight and "w" in env:
        return env["w"](t.index)
    if type(t) in (New, Arm, Case):
        hidden = {*binders(t), *["w"] * (type(t) is Arm)}
        inner = {name: value for name, value in env.items() if name not in hidden}
        return type(t)(substitute(children(t)[0], env), substitute(t.body, inner))
    t = rebuilt(t, lambda child: substitute(child, env))
    if type(t) is IfEqual and not free((t.left, t.right)):
        return t.then if congruent(t.left, t.right) else t.otherwise
    if type(t) is Match and not free((t.subject, *(case.pattern for case in t.cases))):
        for case in t.cases:
            if (found := matched((case.pattern,), (t.subject,))) is not None:
                return substitute(case.body, found)
        return NIL
    return t


def matched(patterns, values):
    """What the patterns bind, or None."""
    if patterns is None:
        return {}
    if len(patterns) != len(values):
        return None
    env = {}
    for pattern, value in zip(patterns, values, strict=True):
        while type(value) in (Par, New) and len(only := _scope(value)[1]) == 1 and not _scope(value)[0]:
            value = only[0]
        match pattern:
            case Capture(name):
                env[name] = value
            case Items(items):
                if type(value) is not tuple or (inner := matched(items, value)) is None:
                    return None
                env |= inner
            case IsInt() if not (type(value) in (int, Fraction) and value.denominator == 1):
                return None
            case Is(wanted) | IsNot(wanted) if congruent(wanted, value) != (type(pattern) is Is):
                return None
    return env


def groups(arm):
    """Each group that an arm's thresholds stand for."""
    choices = [
        combinations([evolve(b, channel=c, threshold=0) for c in b.channel], b.threshold)
        if b.threshold
        else [(b,)]
        for b in arm.binds
    ]
    return [sum(choice, ()) for choice in product(*choices)]


def reach(t):
    """The occurrences that a closed process comes to, in written order."""
    if type(t) is New:
        return reach(substitute(t.body, {name: Fresh(f"n{next(_numbers)}") for name in t.names}))
    return [one for part in t.parts for one in reach(part)] if type(t) is Par else [t]


def _scope(t):
    """A term as `new names in parts`, with every scope as wide as it can be and no unused name."""
    if type(t) is Par:
        scopes = [_scope(part) for part in t.parts]
        return [n for names, _ in scopes for n in names], [p for _, parts in scopes for p in parts]
    if type(t) is not New:
        return [], [t]
    apart = {name: Var(f"v{next(_numbers)}") for name in t.names}
    names, parts = _scope(substitute(t.body, apart))
    return names + [v.name for v in apart.values() if v.name in free(tuple(parts))], parts


def congruent(left, right):
    return canonical(left) == canonical(right)


@lru_cache(maxsize=10_000)
def canonical(t):
    return _canonical(t, {}, 0)


def _canonical(t, labels, depth):
    """The least text over every order of bound names and of binds."""

    def under(names, body):
        return _canonical(body, labels | {name: f"#{depth}.{n}" for n, name in enumerate(names)}, depth + 1)

    def here(child):
        return _canonical(child, labels, depth)

    def joined(texts):
        return f"({','.join(texts)})"

    match t:
        case Var(name):
            return labels[name]
        case Capture():
            return "capture"
        case Items(items) if all(type(item) is Is for item in items):
            return here(Is(tuple(item.value for item in items)))
        case Par() | New():
            names, parts = _scope(t)
            if not names:
                return here(parts[0]) if len(parts) == 1 else "Par" + joined(sorted(map(here, parts)))
            orders = permutations(names)
            return "New" + min(joined(sorted(under(order, part) for part in parts)) for order in orders)
        case For(arms, persistent):
            written = [Arm(binds, arm.body) for arm in arms for binds in groups(arm)]
            return f"For{persistent}" + joined(sorted(map(here, written)))
        case Arm(binds, body):
            return min(here(order) + under(binders(Arm(order, body)), body) for order in permutations(binds))
        case Case(pattern, body):
            return here(pattern) + under(binders(t), body)
    return type(t).__name__ + joined(map(here, children(t))) if children(t) else f"<{text(t) or t}>"
