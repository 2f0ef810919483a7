"""Any query gives a number or our own error."""

import math

from hypothesis import given, settings
from hypothesis import strategies as st

import rhocalc

CHAIN = rhocalc.load("plastic_pair").explore()

times = st.sampled_from(["0", "1", "0.5", "eta", "2 * eta", "-1", "1e9", "1e400", "w01", "1 / 0", '"t"'])
atoms = st.sampled_from(
    [
        "w01",
        "w[1, 0]",
        "count(_)",
        "propensity(syn)",
        "fired(syn)",
        "now",
        "1",
        "true",
        "payloads(_)",
        "holds(can(_))",
    ]
)
operators = st.sampled_from(["+", "-", "/", "==", "<", "and", "^", "%"])
expressions = st.recursive(
    atoms, lambda inner: st.builds("({} {} {})".format, inner, operators, inner), max_leaves=4
)
bounds = st.just("") | st.builds("<={}".format, times) | st.builds("[{}, {}]".format, times, times)
queries = st.one_of(
    st.builds("P=? [ {}{} {} ]".format, st.sampled_from("FG"), bounds, expressions),
    st.builds("P=? [ {} U{} {} ]".format, expressions, bounds, expressions),
    st.builds("S=? [ {} ]".format, expressions),
    st.builds("R{{{}}}=? [ {}{} ]".format, expressions, st.sampled_from(["I=", "C<="]), times),
    st.builds("R{{{}}}=? [ F {} ]".format, expressions, expressions),
)
mutations = st.lists(st.tuples(st.integers(0, 60), st.integers(0, 3), st.binary(max_size=2)), max_size=2)


@settings(derandomize=True, max_examples=500, deadline=None)
@given(queries, mutations)
def test_a_number_or_our_own_error(query, edits):
    text = query.encode()
    for at, length, new in edits:
        text = text[:at] + new + text[at + length :]
    try:
        assert not math.isnan(CHAIN.solve(text.decode(errors="replace")))
    except rhocalc.RhoError as error:
        assert error.kind in ("syntax", "model", "runtime", "limit", "not-finite")
