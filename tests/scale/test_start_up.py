"""What a new process imports, and what it finds in the compilation cache."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from posterity._native import library

CONCRETE = Path(__file__).parents[2] / "examples" / "concrete.csv"
HEAVY = {"arviz", "arviz_stats", "blackjax", "matplotlib", "optax", "scipy.stats", "torch"}
ON_THE_KERNEL = {*HEAVY, "jax", "jinja2", "scipy.optimize", "sklearn"}

TWO_COMMANDS = """
import os, pathlib, jax
from posterity._cli.running import guarded

def command():
    jax.clear_caches()
    jax.jit(lambda x: x + 1)(1.0)

guarded(command)()
[entry] = pathlib.Path(os.environ["JAX_COMPILATION_CACHE_DIR"]).glob("*lambda*")
cut = entry.read_bytes()[:100]
entry.write_bytes(cut)
guarded(command)()
assert len(entry.read_bytes()) > len(cut)
"""


def python(code, **variables):
    plain = {name: value for name, value in os.environ.items() if not name.startswith("JAX_")}
    done = subprocess.run(
        [sys.executable, "-c", code], env=plain | variables, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done


def imported_by(code, **variables):
    listing = python(f"{code}\nimport sys; print(*sys.modules)", **variables).stdout
    return set(listing.splitlines()[-1].split())


def command(*words):
    return f"from posterity._cli import main; assert main({list(map(str, words))}) == 0"


def test_help_imports_no_numerical_library():
    assert not {"numpy", "pandas", "scipy", *ON_THE_KERNEL} & imported_by(command("fit", "--help"))


@pytest.mark.skipif(not library.installed(), reason="installed without a C compiler")
def test_fitting_and_predicting_a_table_import_neither_jax_nor_scikit_learn(tmp_path):
    table, model = tmp_path / "table.csv", tmp_path / "model.posterity"
    table.write_text("\n".join(CONCRETE.read_text().splitlines()[:150]))
    fit = command("fit", table, "--target", "strength", "--effort", "quick", "--out", model)
    # The Gaussian process finds its length scales with SciPy's optimiser.
    assert ON_THE_KERNEL & imported_by(fit, XDG_CACHE_HOME=str(tmp_path)) <= {"scipy.optimize"}
    predict = command("predict", model, table)
    assert not ON_THE_KERNEL & imported_by(predict, XDG_CACHE_HOME=str(tmp_path))


def test_a_fit_on_jax_imports_no_other_methods_library():
    code = "import posterity as po; po.fit(po.Model(po.Linear()), [1, 2, 3, 4], [1, 3, 2, 5])"
    assert not {*HEAVY, "sklearn"} & imported_by(code)


def test_float64_is_known_to_be_asked_for_before_jax_is_imported():
    code = "from posterity._encoding.rows import float_dtype; print(float_dtype())"
    assert python(code, JAX_ENABLE_X64="1").stdout == "float64\n"


def test_a_cut_cache_entry_is_mended_quietly(tmp_path):
    cache = {
        "JAX_COMPILATION_CACHE_DIR": str(tmp_path),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }
    assert "warning" not in python(TWO_COMMANDS, **cache).stderr.lower()
