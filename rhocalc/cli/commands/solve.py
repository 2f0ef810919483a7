"""`rhocalc solve`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from rhocalc.cli.common import File, Json, MaxStates, Params, answering, open_model, print_json, stages
lazy from rhocalc.api.exploration import Exploration
lazy from rhocalc.exact.queries.parsing import read_query
lazy from rhocalc.exact.queries.properties import Property, placed_from, read_properties
lazy from rhocalc.exact.symbolic.closed_forms import closed_forms


def solve(
    file: File,
    queries: Annotated[
        list[str] | None, typer.Argument(metavar="QUERY...", help="Such as 'P=? [ F<=2 count(a) == 0 ]'.")
    ] = None,
    properties: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Also answer the queries in this file, as PRISM writes it."),
    ] = None,
    params: Params = None,
    max_states: MaxStates = None,
    symbolic: Annotated[
        str | None, typer.Option(metavar="A,B", help="Give closed forms in these params.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Answer queries on the chain exactly."""
    if not (queries or properties):
        raise typer.BadParameter("give a query, or --properties FILE")
    with answering(as_json):
        program = open_model(file, params).admitted
        asked = [Property(None, read_query(program, query), None) for query in queries or ()]
        asked += read_properties(program, properties) if properties else []
        with stages() as progress:
            answers: list[tuple[dict[str, Any], str]] = []
            if symbolic is None:
                chain = Exploration.of(program, max_states, progress)
                for one in asked:
                    with placed_from(one.place):
                        value = chain.solve(one.query)
                    answers.append(
                        ({"value": value}, str(value).lower() if type(value) is bool else f"{value:.7g}")
                    )
            else:
                forms = closed_forms(
                    program, [one.query.text for one in asked], symbolic, max_states, progress
                )
                answers = [(form.as_dict(), str(form)) for form in forms]
    if as_json:
        heads = [{"query": one.query.text} | ({"name": one.name} if one.name else {}) for one in asked]
        print_json({"results": [head | fields for head, (fields, _) in zip(heads, answers, strict=True)]})
    else:
        titles = [one.name or " ".join(one.query.text.split()) for one in asked]
        width = max(map(len, titles))
        for title, (_, text) in zip(titles, answers, strict=True):
            print(f"{title:{width}}  {text}")
