"""A wrong file gets a place and the likely fix. In each text, ‸ marks where the caret should be."""

import pytest

import rhocalc
from rhocalc.errors import RhoError

HEADER = "channel a, b, axon; weight w = 1;\n"


def refusal(text):
    with pytest.raises(RhoError) as caught:
        rhocalc.parse(HEADER + text)
    return caught.value


MISTAKES = {
    "channel c‸\nparam x = 1;": "`;` is missing",
    "param x = 1‸": "expected `;`",
    "a!()‸\nb!()": "`|` is missing",
    "a!()‸; b!()": "write `|` here",
    "{ a!() ‸| }": "not needed",
    "‸chanel c;": "did you mean channel?",
    "‸fro (x <- a) { Nil }": "did you mean for?",
    "default { ‸rat 1; }": "did you mean rate?",
    "default { rate 1; w ‸= 2; }": "write `:=`",
    "default { rate ‸= 1; }": "not needed",
    "default { rate 2‸w; }": "`*` is missing",
    "default { rate 1; w ‸+= 2; }": "w := w + 1",
    "default { rate 1;‸\nobserve x = w;": "`}` is missing",
    "for (x <- a) ‸{ a!(x)\n| b!()": "never closed",
    "for (_ <= a‸ { Nil }": "`)` is missing",
    "for (x <- a‸, y <- b) { Nil }": "write `&`",
    "a!() ‸/* b": "comment is never closed",
    'a!(‸"x)': "string is never closed",
    "if (true ‸&& false) a!()": "`and`",
    "if (1 ‸= 2) a!()": "write `==`",
    "a!(‸“x”)": "curly quote",
    "a!(‸\u200b1)": "ZERO WIDTH SPACE",
    "a!(1 ‸− 2)": "write `-`",
    "a!(‸.5)": "0.5",
    "a!(2‸**3)": "^",
    "param n = 3; a!(2 ‸** n)": "^",
    "‸# note": "//",
    "[a, 1]‸!()": "write @",
    "3 ‸a!()": "`of` is missing",
    "a!() channel c; ‸c!()": "one process",
    "key k[‸_...] = comm(a) { rate 1; }": "needs a name",
    "if (‸{}) Nil": "true or false",
    "‸axom!()": "did you mean axon?",
    "a!(‸True)": "did you mean true?",
    "import ‸hebian;": "did you mean hebbian?",
    # Rholang that is outside the subset.
    "new r(‸`rho:registry:lookup`) in Nil": "is not supported",
    "a‸!?(1); Nil": "synchronous send is not supported",
    "‸let x <- 1 in { Nil }": "`let` is not supported",
    "a!(‸ByteArray)": "byte arrays are not supported",
}


@pytest.mark.parametrize("marked", MISTAKES)
def test_a_mistake_gets_its_place_and_its_fix(marked):
    error = refusal(marked.replace("‸", ""))
    assert MISTAKES[marked] in error.message
    assert error.place.offset == len(HEADER) + marked.index("‸")


def doubling(first, link, last):
    return first + "".join(link.replace("@", str(n + 1)).replace("#", str(n)) for n in range(40)) + last


EXCESSES = {
    "receipts": "for (_ <- a) {" * 5000 + "}" * 5000,
    "brackets": "(" * 5000 + "1" + ")" * 5000,
    "range": "a!(range(10^9))",
    "power": "a!(9^9^9)",
    "digits": f"a!({'9' * 10_000})",
    "exponent": "a!(1e999999999)",
    "macros": doubling("def F0(x) = { a!(x) }", "def F@(x) = { F#([x, 0]) | F#([x, 1]) }", "F40(0)"),
    "lets": doubling("default { let x0 = w;", "let x@ = x# + x#;", "rate x40; }"),
    "updates": doubling(
        "update u0() { w := 1; }", "update u@() { u#(); u#(); }", "default { rate 1; u40(); }"
    ),
    "interventions": "at each t in range(10^6 + 1) { add a!(); }",
}


@pytest.mark.parametrize("name", EXCESSES)
def test_too_much_is_refused_with_a_place(name):
    error = refusal(EXCESSES[name])
    assert (error.kind, error.place.line) == ("limit", 2)


@pytest.mark.parametrize(
    ("chain", "value"),
    [
        (" + ".join(["2 - 1"] * 1000), "1000"),
        (" * ".join(["2"] * 2000), "2 ^ 2000"),
        (" ++ ".join(f"[{n}]" for n in range(2000)), "range(2000)"),
        (" or ".join(["false"] * 2000 + ["true", 'fail("not reached")']), "true"),
        (" and ".join(["true"] * 2000), "true"),
    ],
    ids=["sum", "product", "lists", "or", "and"],
)
def test_a_long_chain_is_no_nesting(chain, value):
    program = rhocalc.parse("").program
    assert program.read(chain) == program.read(value)
