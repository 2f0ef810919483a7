"""Writes small SBML models for the tests."""

import re

import libsbml

import rhocalc


def mathml(formula):
    return libsbml.writeMathMLToString(libsbml.parseL3Formula(formula)).partition("?>")[2].replace("\n", "")


def attributes(given):
    return " ".join(
        f'{key}="{str(value).lower() if isinstance(value, bool) else value}"' for key, value in given.items()
    )


def element(tag, inner="", **given):
    return tag, f"<{tag} {attributes(given)}>{inner}</{tag}>"


def species(id, amount=None, **given):
    start = {} if amount is None else {"initialAmount": amount}
    return element("species", **{"id": id, "compartment": "cell", **start, **given})


def parameter(id, value=None, **given):
    return element("parameter", id=id, **({} if value is None else {"value": value}), **given)


def reaction(equation, law, id="r", local={}, **given):  # noqa: B006
    inner = ""
    for tag, side in zip(("listOfReactants", "listOfProducts"), equation.split("->"), strict=True):
        terms = re.findall(r"([\d.]+ )?(\w+)", side)
        references = "".join(
            f'<speciesReference species="{s}" stoichiometry="{n.strip() or 1}"/>' for n, s in terms
        )
        inner += f"<{tag}>{references}</{tag}>" * bool(terms)
    parameters = "".join(parameter(name, value)[1] for name, value in local.items())
    parameters = f"<listOfParameters>{parameters}</listOfParameters>" * bool(local)
    return element("reaction", f"{inner}<kineticLaw>{mathml(law)}{parameters}</kineticLaw>", id=id, **given)


def rule(variable, formula, tag="assignmentRule"):
    return "rule", element(tag, mathml(formula), variable=variable)[1]


def event(id, trigger, delay=None, priority=None, on_trigger={}, on_event={}, **assignments):  # noqa: B006
    inner = element("trigger", mathml(trigger), **on_trigger)[1]
    inner += f"<delay>{mathml(delay)}</delay>" if delay else ""
    inner += f"<priority>{mathml(priority)}</priority>" if priority else ""
    each = "".join(
        element("eventAssignment", mathml(value), variable=name)[1] for name, value in assignments.items()
    )
    return element(
        "event", f"{inner}<listOfEventAssignments>{each}</listOfEventAssignments>", id=id, **on_event
    )


LISTS = (
    "FunctionDefinition UnitDefinition Compartment Species Parameter InitialAssignment Rule Reaction Event"
)


def sbml(*parts, size=1, level=2):
    """Level 2 Version 4 with its defaults, or Level 3 Version 2, with one element to a line."""
    parts = [element("compartment", id="cell", size=size, constant=size != "2.0"), *parts]
    lists = ""
    for kind in LISTS.split():
        if members := [text for tag, text in parts if tag.lower() == kind.lower()]:
            name = f"listOf{kind.removesuffix('s')}s"
            lists += "\n".join([f"<{name}>", *members, f"</{name}>\n"])
    path, version = ("level2/version4", 4) if level == 2 else ("level3/version2/core", 2)
    head = f'<sbml xmlns="http://www.sbml.org/sbml/{path}" level="{level}" version="{version}">'
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{head}\n<model id="m">\n{lists}</model>\n</sbml>\n'


def load(*parts, size=1, level=2, **params):
    return rhocalc.parse(sbml(*parts, size=size, level=level), **params)


def samples(model, name, until, **settings):
    return model.run(until, points=until + 1, rng=1, **settings)[name].values.ravel().tolist()
