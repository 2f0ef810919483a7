"""A capacity discards the messages that were written last, however private names group them."""

import pytest
from hypothesis import given, note, settings
from hypothesis import strategies as st
from naive import seeded

import rhocalc

MODEL = """
channel go, c; param p = 0; param room = {room};
capacity c <= room drop;
observe kept = sum([2 ^ n for n in payloads(c)]);
def Pair(r, n) = {{ c!(n, *r) | c!(n + 1, p) }}
go!(0) | for (@z <- go) {{ {body} }}
"""


def kept(model, **options):
    """The first values of the messages on c at the end."""
    total = int(model.run(until=1000, points=2, rng=1, **options).kept.isel(time=-1).item())
    return [n for n in range(total.bit_length()) if total >> n & 1]


@pytest.mark.parametrize("room", [1, 2, 3])
@pytest.mark.parametrize(
    "body",
    [
        "new r in { c!(0, *r) | c!(1) | c!(2, *r) | c!(3) }",
        "new r in { r!() | c!(0) | c!(1, *r) | c!(2) | c!(3, *r) }",
        "new r, s in { c!(0, *r) | c!(1, *s) | c!(2, *r) | c!(3, *s) }",
        "new r in { new s in { c!(0, *s) | c!(1, *r) | c!(2, *s) } | c!(3, *r) }",
        "c!(0) | new r in { for (_ <- r) { Nil } | c!(z + 1) | c!(2, *r) } | c!(3)",
        "new r in { Pair(*r, 0) | Pair(*r, 2) }",
        "new r in { par (n in [0, 2]) { c!(n, *r) | c!(n + 1) } }",
        "new r in { r!() | c!(0) | if (z == 0) { c!(1) | c!(2, *r) } | c!(3) }",
        "after 1 { new r in { c!(0, *r) | c!(1) | c!(2, *r) | c!(3) } }",
        "new r in { after 1 { c!(0, *r) } | after 1 { c!(1) } | after 1 { c!(2, *r) } }",
    ],
)
def test_the_first_written_are_kept(body, room):
    assert kept(rhocalc.parse(MODEL.format(body=body, room=room))) == [*range(room)]


@settings(seeded, max_examples=60)
@given(st.randoms(use_true_random=True))
def test_random_scopes(random):
    sent = []

    def process(names, depth):
        match random.choice("ssnnnpir" if depth else "sssr"):
            case "n":
                name = f"r{depth}"
                inner = [process([*names, name], depth - 1) for _ in range(random.randint(2, 3))]
                return f"new {name} in {{ {' | '.join(inner)} }}"
            case "p":
                return f"{{ {process(names, depth - 1)} | {process(names, depth - 1)} }}"
            case "i":
                return f"if (z == 0) {{ {process(names, depth - 1)} }}"
            case "r" if names:
                return f"for (_ <- {random.choice(names)}) {{ Nil }}"
        sent.append(len(sent))
        held = [f"*{name}" for name in names if random.random() < 0.5]
        return f"c!({', '.join([str(sent[-1]), *held])})"

    body = process([], 3)
    note(body)
    room = random.randint(0, len(sent))
    assert kept(rhocalc.parse(MODEL.format(body=body, room=room))) == sent[:room]


def test_each_delay_keeps_its_own_order():
    body = "after 1 { c!(0) | c!(1) } | for (_ <- c) { Nil } | after 500 { c!(1) | c!(0) }"
    assert kept(rhocalc.parse(MODEL.format(body=body, room=1))) == [1]
