"""Everything public is kept for good.

surface.txt is the first release's, and surface-2.txt what the second added. No line may leave
either. Run this file to record a deliberate addition in surface-3.txt.
"""

import dataclasses
import functools
import inspect
import re
import subprocess
import sys
from pathlib import Path

import typer

import posterity as po
from posterity._cli import app

HERE = Path(__file__).parent
RELEASED, ADDED = [HERE / "surface.txt", HERE / "surface-2.txt"], HERE / "surface-3.txt"
FITTED = {"BayesianRegressor": "regressor.posterity", "BayesianClassifier": "classifier.posterity"}
MADE_BY_THE_LIBRARY = {
    "Diagnosis",
    "Explanation",
    "LaplacePosterior",
    "Operator",
    "Posterior",
    "Predictive",
    "PriorCheck",
}


def signatures(function):
    """The signature, then each that it extends by optional keywords at the end.

    One optional argument after the last positional one breaks no call either.
    """
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for name, parameter in inspect.signature(function).parameters.items()
        if name != "self"
    ]
    forms = [parameters]
    while (last := forms[-1][-1:]) and last[0].kind == last[0].KEYWORD_ONLY:
        if last[0].default is last[0].empty:
            break
        forms.append(forms[-1][:-1])
    positional = [one for one in parameters if one.kind == one.POSITIONAL_OR_KEYWORD]
    if positional and positional[-1].default is None:
        forms += [[one for one in form if one is not positional[-1]] for form in forms]
    return [re.sub(r" at 0x\w+", "", str(inspect.Signature(form))) for form in forms]


def lines(name, function=None):
    return [name + form for form in (signatures(function) if function else [""])]


def describe(name, value):
    """For each public thing, its line and the earlier lines that it still honours."""
    if inspect.ismodule(value):
        for member in value.__all__:
            yield from describe(f"{name}.{member}", getattr(value, member))
    elif not inspect.isclass(value):
        yield lines(name, value)
    elif issubclass(value, Exception):
        yield lines(f"{name} < {value.__base__.__name__}")
    else:
        yield lines(name, None if value.__name__ in MADE_BY_THE_LIBRARY else value)
        ours = [base for base in value.__mro__ if base.__module__.startswith("posterity")]
        members = {member for base in ours for member in vars(base)}
        if dataclasses.is_dataclass(value):
            members |= {field.name for field in dataclasses.fields(value)}
        if value.__name__ in FITTED:
            members |= set(vars(po.load(HERE / "format-1" / FITTED[value.__name__])))
        for member in members:
            # scikit-learn adds the set_*_request methods.
            if not member.startswith("_") and not member.endswith("_request"):
                found = getattr(value, member, None)
                yield lines(f"{name}.{member}", found if inspect.isfunction(found) else None)


@functools.cache
def surface():
    found = list(describe("posterity", po))
    for name, command in typer.main.get_command(app).commands.items():
        found += [[f"$ posterity {name} {flag}"] for each in command.params for flag in each.opts]
    return found


def recorded(*paths):
    return {line for path in paths for line in path.read_text(encoding="utf-8").splitlines()}


def additions():
    return {line for line, *_ in surface()} - recorded(*RELEASED)


def test_every_released_line_still_holds():
    assert recorded(*RELEASED) - {line for forms in surface() for line in forms} == set()


def test_nothing_is_public_by_accident():
    assert additions() == recorded(ADDED)


def test_only_optional_keywords_at_the_end_extend_a_signature():
    assert signatures(lambda a, b=1, *, c=2: None) == ["(a, b=1, *, c=2)", "(a, b=1)"]
    assert signatures(lambda a, *, b=1, c: None) == ["(a, *, b=1, c)"]


def test_every_module_without_an_underscore_is_a_listed_namespace():
    folder = Path(po.__file__).parent
    modules = {path.stem for path in folder.iterdir() if path.name != "py.typed"}
    assert {name for name in modules if not name.startswith("_")} <= set(po.__all__)


def test_a_model_needs_neither_matplotlib_nor_scikit_learn():
    script = """
import sys, posterity as po
assert "jax" not in sys.modules
po.fit, po.Model, po.laplace, po.load, po.scores, po.methods
assert not {"matplotlib", "sklearn"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


if __name__ == "__main__":
    ADDED.write_text("".join(f"{line}\n" for line in sorted(additions())), encoding="utf-8")
