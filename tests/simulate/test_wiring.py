import rhocalc


def test_a_synapse_has_its_present_rate_and_a_trace_is_not_its_weight():
    graph = rhocalc.parse("""channel a, b; trace v decay 1; weight w = 2; geometry a = 0.5;
        key ka = comm(a) { rate w * count(a); } key kb = comm(b) { rate 4 + v; } default { rate 0; }
        3 of a!() | for (_ <= a) { b!() } | for (_ <= b) { a!() }""").graph()
    edges = {facts["channel"]: facts for _, _, facts in graph.edges(data=True)}
    assert edges["a"] == {"channel": "a", "claimed_by": "ka", "rate": 3, "weight": 2}
    assert edges["b"] == {"channel": "b", "claimed_by": "kb", "rate": 4}
