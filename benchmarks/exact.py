"""Exact analysis beside Storm's sparse engine, on each model and its twin in the PRISM language.

    python benchmarks/exact.py [ring] [tandem] [plastic] [counters] [grid] [lumping] [scale] [--quick]

Each side runs in a process of its own, so that its peak memory is its own. Times start from the source text
and leave out imports and compilation. Storm keeps its default precision, 1e-6, as we do. Lumping is timed
from a chain that is already built, beside each of Storm's two bisimulations. `--quick` uses small models.
"""

import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

MODELS = Path(__file__).parent / "models"
PATIENCE = 120  # seconds for the whole of one side; a stage that is cut short is reported as such


class Twins(NamedTuple):
    rho: str
    prism: str  # with the label "asked"
    asked: str
    horizon: float


def prism(variables, commands, asked):
    lines = [*variables, *(f"<> {guard} -> {rate} : {update};" for guard, rate, update in commands)]
    return "\n".join(["ctmc", "module twin", *lines, "endmodule", f'label "asked" = {asked};'])


def ring(n=10, thinned=0):
    """The first few neurons may start with one spike in place of two."""
    moves = [
        (f"x{i}>0 & x{j}<4", f"{1 + i / 4}*x{i}", f"(x{i}'=x{i}-1) & (x{j}'=x{j}+1)")
        for i, j in zip(range(n), [*range(1, n), 0], strict=True)
    ]
    text = (MODELS / "ring.rho").read_text().replace("param n = 10", f"param n = {n}")
    text = text.replace("2 of @", f"(i < {thinned} ? 1 : 2) of @")
    variables = [f"x{i} : [0..4] init {2 - (i < thinned)};" for i in range(n)]
    return Twins(text, prism(variables, moves, "x0=0"), "empty", 1)


def tandem(c=400):
    """Two queues in series: a long, narrow chain whose rates lie far apart."""
    serve = "(a'=a-1) & (b'=b+1) & (late'=0)"
    moves = [
        (f"a<{c}", 4 * c, "(a'=a+1)"),
        (f"a>0 & late=0 & b<{c}", 1.8, serve),
        ("a>0 & late=0", 0.2, "(late'=1)"),
        (f"a>0 & late=1 & b<{c}", 2, serve),
        ("b>0", 4, "(b'=b-1)"),
    ]
    variables = [f"a : [0..{c}];", f"b : [0..{c}];", "late : [0..1];"]
    text = f"""
        channel source, first, second, early, late, slow;
        key arrive = comm(source) {{ rate {4 * c}; }}
        key quick = comm(first & early) {{ rate 1.8 / count(first); }}
        key stall = comm(first & early & slow) {{ rate 0.2 / count(first); }}
        key finish = comm(first & late) {{ rate 2 / count(first); }}
        key depart = leak(second) {{ rate 4 / count(second); }}
        default {{ rate 0; }}
        capacity first <= {c};
        capacity second <= {c};
        source!!() | slow!!() | early!() | for (_ <= source) {{ first!() }}
        | for (_ <= first & _ <= early ; _ <= first & _ <= late) {{ second!() | early!() }}
        | for (_ <= first & _ <= early & _ <= slow) {{ first!() | late!() }}
    """
    return Twins(text, prism(variables, moves, "b=0"), "count(second) == 0", 0.5)


def plastic(n=7, spikes=5):
    """Spikes circle a ring. A transmission strengthens its synapse and weakens the one opposite."""
    moves = []
    for i in range(n):
        j, k = (i + 1) % n, (i + n // 2 - 1) % n
        update = f"(x{i}'=x{i}-1) & (x{j}'=x{j}+1) & (w{i}'=min(5,w{i}+1)) & (w{k}'=max(1,w{k}-1))"
        moves.append((f"x{i}>0 & x{j}<{spikes}", f"0.5*w{i}*x{i}", update))
    variables = [f"x{i} : [0..{spikes}] init {spikes * (i == 0)}; w{i} : [1..5] init 2;" for i in range(n)]
    text = f"""
        channel net;
        weight w[i] = 1;
        key syn[i] = comm(@[*net, i]) {{
          rate w[i];
          w[i] := min(2.5, w[i] + 0.5);
          w[(i + {n // 2 - 1}) % {n}] := max(0.5, w[(i + {n // 2 - 1}) % {n}] - 0.5);
        }}
        default {{ rate 0; }}
        par (i in range({n})) {{ for (_ <= @[*net, i]) {{ @[*net, (i + 1) % {n}]!() }} }}
        | {spikes} of @[*net, 0]!()
    """
    return Twins(text, prism(variables, moves, "w0>2"), "w[0] > 1", 2)


def counters(c=100, n=3):
    """Each of n counters is the payload of one message: c^n states, but only c * n distinct messages."""
    moves = [(f"x{i}<{c - 1}", 1 + i, f"(x{i}'=x{i}+1)") for i in range(n)]
    moves += [(f"x{i}>0", 2.5, f"(x{i}'=x{i}-1)") for i in range(n)]
    text = f"""
        channel cell, up, down;
        key rise[i] = comm(@[*cell, i] & up) {{ rate 1 + i; }}
        key fall[i] = comm(@[*cell, i] & down) {{ rate 2.5; }}
        default {{ rate 0; }}
        up!!() | down!!() | par (i in range({n})) {{
          @[*cell, i]!(0)
          | for (@x <= @[*cell, i] & _ <= up) {{ @[*cell, i]!(min(x + 1, {c - 1})) }}
          | for (@x <= @[*cell, i] & _ <= down) {{ @[*cell, i]!(max(x - 1, 0)) }}
        }}
    """
    variables = [f"x{i} : [0..{c - 1}];" for i in range(n)]
    return Twins(text, prism(variables, moves, "x0=0"), "holds(@[*cell, 0]!(0) | _)", 1)


def grid(c=316):
    """Two counters in the payload of one message, so each of the c^2 states has a message of its own."""
    steps = [(1, f"min(x + 1, {c - 1})", "y"), (2, "max(x - 1, 0)", "y")]
    steps += [(3, "x", f"min(y + 1, {c - 1})"), (4, "x", "max(y - 1, 0)")]
    receipts = [
        f"@[*go, {k}]!!() | for (@x, @y <= cell & _ <= @[*go, {k}]) {{ cell!({x}, {y}) }}"
        for k, x, y in steps
    ]
    text = f"""
        channel cell, go;
        key step[k] = comm(cell & @[*go, k]) {{ rate k; }}
        default {{ rate 0; }}
        cell!(0, 0) | {" | ".join(receipts)}
    """
    moves = [(f"{x}!=x | {y}!=y", k, f"(x'={x}) & (y'={y})") for k, x, y in steps]
    variables = [f"{name} : [0..{c - 1}];" for name in "xy"]
    return Twins(text, prism(variables, moves, "x=0 & y=0"), "holds(cell!(0, 0) | _)", 1)


def switches(n=20):
    """Switches of four speeds that are only counted. Twenty have 2^20 states, and lump to 6^4."""
    moves = [(f"x{i}=0", 1 + i % 4, f"(x{i}'=1)") for i in range(n)]
    moves += [(f"x{i}=1", 1, f"(x{i}'=0)") for i in range(n)]
    asked = " + ".join(f"x{i}" for i in range(n)) + f" > {n // 2}"
    text = f"""
        channel on, off;
        key flip[i] = comm(@[*off, i]) {{ rate 1 + i % 4; }}
        default {{ rate 1; }}
        observe asked = count(@[*on, _]) > {n // 2};
        par (i in range({n})) {{
          @[*off, i]!() | for (_ <= @[*off, i]) {{ @[*on, i]!() }} | for (_ <= @[*on, i]) {{ @[*off, i]!() }}
        }}
    """
    return Twins(text, prism([f"x{i} : [0..1];" for i in range(n)], moves, asked), "asked", 1)


def our_lumping(twins):
    import rhocalc

    chain = rhocalc.parse(twins.rho).explore()
    yield chain.states, chain.transitions
    yield chain.lump().states


def storm_lumping(twins):
    """Its weak bisimulation is our relation. The strong one also compares the rates within a class."""
    import stormpy
    from stormpy.transformations import BisimulationType, perform_bisimulation

    model = storm_model(twins)
    yield model.nr_states, model.nr_transitions
    asked = stormpy.parse_properties('P=? [ F[1, 1] "asked" ]')
    for kind in (BisimulationType.STRONG, BisimulationType.WEAK):
        yield perform_bisimulation(model, asked, bisimulation_type=kind).nr_states


def ours(twins):
    import rhocalc

    chain = rhocalc.parse(twins.rho).explore()
    yield chain.states, chain.transitions
    yield chain.solve(f"P=? [ F[{twins.horizon}, {twins.horizon}] {twins.asked} ]")
    yield chain.solve(f"S=? [ {twins.asked} ]")


def storm_model(twins):
    import stormpy

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "twin.prism")
        path.write_text(twins.prism)
        return stormpy.build_model(stormpy.parse_prism_program(path))


def storm(twins):
    """The transient query is F[t, t], since Storm's R=? [ I=t ] can give the value at 2t."""
    import stormpy

    model = storm_model(twins)
    yield model.nr_states, model.nr_transitions
    for query in (f'P=? [ F[{twins.horizon}, {twins.horizon}] "asked" ]', 'S=? [ "asked" ]'):
        result = stormpy.model_checking(model, stormpy.parse_properties(query)[0], only_initial_states=True)
        yield result.get_value(model.initial_states[0])


# Each with a size to warm up on.
SHAPES = {
    "ring": (ring, 8),
    "tandem": (tandem, 40),
    "plastic": (plastic, 5),
    "counters": (counters, 20),
    "grid": (grid, 20),
    "lumping": (switches, 12),
}


def measure(side, name, *size):
    """In the child: a small model first, which loads and compiles what the large one needs."""
    shape, small = SHAPES[name]
    mine, theirs = (our_lumping, storm_lumping) if name == "lumping" else (ours, storm)
    stages = mine if side == "ours" else theirs
    if side == "ours":
        from rhocalc.engine.codegen import routine

        routine.PATIENCE = 0
    list(stages(shape(small)))
    start = time.perf_counter()
    for result in stages(shape(*map(int, size))):
        memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(json.dumps([time.perf_counter() - start, result, memory]), flush=True)
        start = time.perf_counter()


def apart(*arguments, patience=PATIENCE):
    """The seconds, the result and the peak memory so far of each stage that ends in time."""
    try:
        call = [sys.executable, __file__, "--child", *arguments]
        output = subprocess.run(call, stdout=subprocess.PIPE, check=True, timeout=patience).stdout
    except subprocess.TimeoutExpired as stopped:
        output = stopped.stdout or b""
    return [json.loads(line) for line in output.splitlines() if line.startswith(b"[")]


def both_sides(name, quick):
    small = str(SHAPES[name][1])
    apart("ours", name, small)  # compile first, so that the compiler's memory does not count
    mine, theirs = (
        apart(side, name, *[small] * quick, patience=PATIENCE * (5 if name == "lumping" else 1))
        for side in ("ours", "storm")
    )
    if mine[0][1] != theirs[0][1]:
        raise SystemExit(f"{name}: the twins differ in size: {mine[0][1]} and {theirs[0][1]}")
    print("\n{}: {:,} states, {:,} transitions".format(name, *mine[0][1]))
    return mine, theirs


def lumping(name, quick):
    (_, (seconds, classes, memory)), (_, *theirs) = both_sides(name, quick)
    print(f"{'rhocalc':14}{seconds:>8.2f} s{classes:>9,} classes{memory:>7.0f} MB")
    for kind, (taken, found, held) in zip(("strong", "weak"), theirs, strict=False):
        print(
            f"{'Storm, ' + kind:14}{taken:>8.2f} s{found:>9,} classes{held:>7.0f} MB{taken / seconds:>7.1f}x"
        )
        if kind == "weak" and found != classes:
            raise SystemExit("the quotients differ in size")


def compare(name, quick):
    mine, theirs = both_sides(name, quick)
    print(f"{'':12}{'rhocalc':>10}{'Storm':>10}{'ratio':>8}  answers")
    for n, (stage, (seconds, answer, _)) in enumerate(
        zip(("build", "transient", "long run"), mine, strict=True)
    ):
        row = f"{stage:12}{seconds:>8.2f} s"
        if n >= len(theirs):
            print(f"{row}   stopped at {PATIENCE} s in all  {answer:.9f}")
            continue
        answers = f"  {answer:.9f} and {theirs[n][1]:.9f}" if n else ""
        print(f"{row}{theirs[n][0]:>8.2f} s{theirs[n][0] / seconds:>7.1f}x{answers}")
    held, rival = mine[len(theirs) - 1][2], theirs[-1][2]
    note = f"  before the stop; ours in all, {mine[-1][2]:.0f} MB" * (len(theirs) < len(mine))
    print(f"{'peak memory':12}{held:>7.0f} MB{rival:>7.0f} MB{rival / held:>7.1f}x{note}", flush=True)


def scale():
    (build, (states, transitions), built), transient, long_run = apart(
        "ours", "ring", "12", "5", patience=None
    )
    print(f"\nring of 12: {states:,} states, {transitions:,} transitions")
    print(f"built in {build:.1f} s and {built:.0f} MB")
    print(f"transient {transient[0]:.1f} s, long run {long_run[0]:.1f} s, peak memory {long_run[2]:.0f} MB")


def main():
    if sys.argv[1:2] == ["--child"]:
        measure(*sys.argv[2:])
        return
    quick, names = "--quick" in sys.argv, [name for name in sys.argv[1:] if name != "--quick"]
    for name in names or [*SHAPES, *["scale"] * (not quick)]:
        scale() if name == "scale" else (lumping if name == "lumping" else compare)(name, quick)


if __name__ == "__main__":
    main()
