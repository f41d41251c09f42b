"""The compiled kernel, through ctypes, which releases the GIL. Mirrors `c/kernel.h`."""

import ctypes
from ctypes import POINTER, c_double, c_float, c_int32, c_size_t, c_void_p
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

TILE, LANES, MOST_LAYERS, MOST_SHARDS, MOST_RANK, STEPS = 64, 16, 4, 16, 32, 20
_SETS = ("baseline", "avx2", "avx512")


def _records(integers: str, floats: str = "") -> np.dtype:
    return np.dtype([(n, "i4") for n in integers.split()] + [(n, "f4") for n in floats.split()])


SCALE = _records("own parent", "spread floor")
RUN = _records("start length scale")
PRIOR = _records("entry", "linear factor rate square")
CURVE = _records("values knots coefficients terms basis")


class _Structure(ctypes.Structure):
    """Takes arrays and other structures for its pointers, and keeps them alive."""

    def __init__(self, **values: Any) -> None:
        self.held = values
        super().__init__(**{name: address(value) for name, value in values.items()})


def address(value: Any) -> Any:
    if isinstance(value, np.ndarray) and value.ndim:  # With no axis it is a number.
        assert value.flags.c_contiguous
        return value.ctypes.data
    return ctypes.addressof(value) if isinstance(value, _Structure) else value


def _fields(*groups: tuple[Any, str]) -> list[tuple[str, Any]]:
    return [(name, kind) for kind, names in groups for name in names.split()]


class Model(_Structure):
    _fields_ = _fields(
        (c_int32, "size weights width direct layers outputs constants"),
        (c_int32, "first_bias dense output_weights output_bias family targets arguments"),
        (c_int32, "scale_count run_count prior_count curve_count"),
        (c_void_p, "scales runs priors curves bases slot multiplier centre ceiling argument"),
    )


class Rows(_Structure):
    _fields_ = _fields(
        (c_int32, "tiles shards levels bends"),
        (c_void_p, "level left share y weight offset side"),
        (c_double, "total_weight"),
    )


class Work(_Structure):
    _fields_ = _fields((c_void_p, "model rows scratch"), (c_int32, "threads"))


class Chain(_Structure):
    _fields_ = _fields(
        (c_void_p, "position velocity gradient squares directions stiffness"),
        (c_double, "log_density"),
    )


class Block(_Structure):
    _fields_ = _fields(
        (c_int32, "rank"),
        (c_float, "step_size memory scale_rate direction_rate"),
        (c_void_p, "noise scale damping"),
    )


class Adam(_Structure):
    _fields_ = _fields(
        (c_int32, "first count total"),
        (c_float, "rate"),
        (c_void_p, "position mean square anchor free"),
    )


class Functions(NamedTuple):
    """One instruction set's entry points."""

    scratch_size: Any
    log_density: Any
    outputs: Any
    adam: Any
    leapfrogs: Any


_SIGNATURES = Functions(
    scratch_size=(c_size_t,),
    log_density=(c_double, c_void_p, c_void_p),
    outputs=(None, c_int32, c_void_p, c_void_p, c_void_p),
    adam=(None, POINTER(Adam)),
    leapfrogs=(c_double, POINTER(Block), POINTER(Chain), POINTER(Chain)),
)


def load(path: Path) -> dict[str, Functions]:
    """The instruction sets that this processor has, the fastest last."""
    library, found = ctypes.CDLL(str(path)), {}
    for name in _SETS[: library.instruction_sets()]:
        found[name] = Functions(*(library[f"{name}_{entry}"] for entry in Functions._fields))
        for function, (result, *arguments) in zip(found[name], _SIGNATURES, strict=True):
            function.restype, function.argtypes = result, [POINTER(Work), *arguments]
    return found


@cache
def installed() -> dict[str, Functions]:
    """Empty where the package was installed without a C compiler."""
    path = Path(__file__).with_name("_kernel.abi3.so")
    return load(path) if path.exists() else {}


def aligned(*shape: int) -> np.ndarray:
    """Uninitialised float32 that starts on a cache line."""
    size = int(np.prod(shape))
    room = np.empty(size + LANES, np.float32)
    start = -room.ctypes.data % (4 * LANES) // 4
    return room[start : start + size].reshape(shape)
