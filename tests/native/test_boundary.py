"""Nothing reaches C that it could misread."""

import ctypes
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from native.kernel_cases import bound_model, draw_position, draw_rows

import posterity as po
from posterity._native import library, structures
from posterity._native.kernel import Kernel

NAME = "gaussian"
SPOILERS = {
    "another type": lambda a: np.zeros(a.shape, np.float16),
    "another axis": lambda a: a[None],
    "with gaps": lambda a: np.repeat(a, 2, axis=-1)[..., ::2],
    "a list": lambda a: a.tolist(),
    "absent": lambda a: None,
}


def example():
    rng = np.random.default_rng(0)
    return Kernel.of(bound_model(NAME), draw_rows(NAME, 100, rng)), draw_position(NAME, rng)


@pytest.mark.parametrize("how", SPOILERS)
@pytest.mark.parametrize("part", ["model", "rows"])
def test_each_spoilt_array_is_refused_by_name(part, how):
    kernel, position = example()
    members = getattr(kernel, part)
    arrays = {k: v for k, v in members.items() if np.ndim(v) and v.size > 1}
    assert len(arrays) > 6
    for name, array in arrays.items():
        if how == "absent" and name in ("offset", "side"):
            continue
        spoilt = replace(kernel, **{part: members | {name: SPOILERS[how](array)}})
        with pytest.raises(po.PosterityError, match=f"`{name}`"):
            spoilt.call("evaluate", {"position": position, "gradient": position.copy()})


def test_arrays_must_agree_in_length_and_results_be_writeable():
    kernel, _ = example()
    right = np.zeros(kernel.size, np.float32)
    frozen = np.frombuffer(right.tobytes(), np.float32)
    for gradient in (right[:-1].copy(), frozen):
        with pytest.raises(po.PosterityError, match="`gradient`"):
            kernel.call("evaluate", {"position": right, "gradient": gradient})
    for name, value in (("y", kernel.rows["y"][:, :1].copy()), ("shards", 17), ("shards", 0)):
        with pytest.raises(po.PosterityError, match=f"`{name}`"):
            replace(kernel, rows=kernel.rows | {name: value}).log_density(right)


def test_a_binary_of_another_version_is_refused(monkeypatch):
    library.installed()
    monkeypatch.setattr(library, "VERSION", structures.VERSION + 1)
    with pytest.raises(po.PosterityError, match="another version"):
        library.load(library.find_spec("posterity._native._kernel").origin)


def test_python_lays_out_every_structure_as_c_does(tmp_path):
    layouts = {
        kind.__name__: (ctypes.sizeof(kind), {k: getattr(kind, k).offset for k, _ in kind._fields_})
        for kind in (structures.Model, structures.Tiles, structures.Work, *structures.JOBS.values())
    }
    for name, kind in vars(structures).items():
        if isinstance(kind, np.dtype):
            offsets = {field: kind.fields[field][1] for field in kind.names}
            layouts[name.title().replace("_", "")] = kind.itemsize, offsets
    claims = [f"{k} == {v}" for k, v in vars(structures).items() if k[0] != "_" and type(v) is int]
    for name, (size, offsets) in layouts.items():
        claims.append(f"sizeof({name}) == {size}")
        claims += [f"offsetof({name}, {field}) == {at}" for field, at in offsets.items()]
    header = Path(library.__file__).with_name("c") / "kernel.h"
    lines = [f'#include "{header}"', *(f'_Static_assert({claim}, "");' for claim in claims)]
    (source := tmp_path / "layout.c").write_text("\n".join(lines))
    subprocess.run(["cc", "-fsyntax-only", source], check=True)


@pytest.mark.skipif("SANITIZED_KERNEL" not in os.environ, reason="runs under `make sanitize`")
def test_the_sanitizer_does_see_a_look_up_beyond_the_weights():
    script = """
import os
from native.test_boundary import example, library
library.installed = lambda: library.load(os.environ["SANITIZED_KERNEL"])
kernel, position = example()
kernel.rows["level"][0, 0, 0] = -(-len(kernel.model["centre"]) // 16) * 16
kernel.log_density(position)
"""
    tests = Path(__file__).parents[1]
    done = subprocess.run([sys.executable, "-c", script], cwd=tests, capture_output=True, text=True)
    assert "AddressSanitizer: use-after-poison" in done.stderr
