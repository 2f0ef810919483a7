"""`rhocalc solve`."""

from typing import Annotated

import typer

from rhocalc.cli.common import File, Json, MaxStates, Params, answering, open_model, print_json, stages


def solve(
    file: File,
    queries: Annotated[
        list[str], typer.Argument(metavar="QUERY...", help="Such as 'P=? [ F<=2 count(a) == 0 ]'.")
    ],
    params: Params = None,
    max_states: MaxStates = None,
    symbolic: Annotated[
        str | None, typer.Option(metavar="A,B", help="Give closed forms in these params.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Answer queries on the chain exactly."""
    with answering(as_json):
        program = open_model(file, params).admitted
        with stages() as progress:
            if symbolic is None:
                from rhocalc.api.exploration import Exploration
                from rhocalc.exact.queries.parsing import read_query

                read = [read_query(program, query) for query in queries]
                chain = Exploration.of(program, max_states, progress)
                answers = [({"value": value}, f"{value:.7g}") for value in map(chain.solve, read)]
            else:
                from rhocalc.exact.symbolic.closed_forms import closed_forms

                forms = closed_forms(program, queries, symbolic, max_states, progress)
                answers = [(form.as_dict(), str(form)) for form in forms]
    if as_json:
        print_json(
            {"results": [{"query": q, **fields} for q, (fields, _) in zip(queries, answers, strict=True)]}
        )
    else:
        width = max(map(len, queries))
        for query, (_, text) in zip(queries, answers, strict=True):
            print(f"{query:{width}}  {text}")
