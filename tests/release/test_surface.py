"""Everything public is kept for good. Run this file to record a deliberate addition."""

import dataclasses
import inspect
import re
import subprocess
import sys
from pathlib import Path

import typer

import posterity as po
from posterity._cli import app

RECORD = Path(__file__).with_name("surface.txt")
MADE_BY_THE_LIBRARY = {
    "Diagnosis",
    "LaplacePosterior",
    "Operator",
    "Posterior",
    "Predictive",
    "PriorCheck",
}


def signature(function):
    full = inspect.signature(function)
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for name, parameter in full.parameters.items()
        if name != "self"
    ]
    bare = full.replace(parameters=parameters, return_annotation=full.empty)
    return re.sub(r" at 0x\w+", "", str(bare))


def describe(name, value):
    if inspect.ismodule(value):
        for member in value.__all__:
            yield from describe(f"{name}.{member}", getattr(value, member))
    elif not inspect.isclass(value):
        yield name + signature(value)
    elif issubclass(value, Exception):
        yield f"{name} < {value.__base__.__name__}"
    else:
        yield name + ("" if value.__name__ in MADE_BY_THE_LIBRARY else signature(value))
        ours = [base for base in value.__mro__ if base.__module__.startswith("posterity")]
        members = {member for base in ours for member in vars(base)}
        if dataclasses.is_dataclass(value):
            members |= {field.name for field in dataclasses.fields(value)}
        for member in members:
            # scikit-learn adds the set_*_request methods.
            if not member.startswith("_") and not member.endswith("_request"):
                found = getattr(value, member, None)
                yield f"{name}.{member}" + (signature(found) if inspect.isfunction(found) else "")


def surface():
    lines = list(describe("posterity", po))
    for name, command in typer.main.get_command(app).commands.items():
        lines += [f"$ posterity {name} {flag}" for each in command.params for flag in each.opts]
    return sorted(lines)


def test_the_public_surface_is_the_recorded_one():
    assert surface() == RECORD.read_text(encoding="utf-8").splitlines()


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
    RECORD.write_text("\n".join(surface()) + "\n", encoding="utf-8")
