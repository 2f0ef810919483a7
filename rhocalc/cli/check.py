"""`rhocalc check`."""

from rhocalc.cli.common import File, Json, Params, answering, open_model, print_json


def check(file: File, params: Params = None, as_json: Json = False) -> None:
    """Check the keys, and price the redexes of the first term."""
    with answering(as_json):
        report = open_model(file, params).check()
    print_json(report.as_dict()) if as_json else print(report)
