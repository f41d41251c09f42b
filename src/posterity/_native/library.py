"""Finding the compiled kernel and calling it, through ctypes, which releases the GIL."""

import ctypes
from functools import cache
from importlib.util import find_spec
from typing import Any

import numpy as np

from posterity._errors import PosterityError
from posterity._native.structures import (
    FIXED_AXES,
    JOBS,
    LANES,
    VERSION,
    Members,
    Model,
    Structure,
    Tiles,
    Work,
)

_SETS = ("baseline", "avx2", "avx512")
_TO_FIT = {"level_readers", "bend_readers", "reader_spans", "y", "weight"}

Entries = dict[str, Any]
"""One instruction set's entry points, by the names in `JOBS`."""


def load(path: str) -> dict[str, Entries]:
    """The instruction sets that this processor has, the fastest last."""
    binary = ctypes.CDLL(path)
    if not hasattr(binary, "version") or binary.version() != VERSION:
        raise PosterityError(
            f"{path} was compiled for another version of posterity. Delete it, and install "
            "posterity again."
        )
    found = {
        name: {job: binary[f"{name}_{job}"] for job in JOBS}
        for name in _SETS[: binary.instruction_sets()]
    }
    for entries in found.values():
        for job, function in entries.items():
            function.restype = None
            function.argtypes = [ctypes.POINTER(Work), ctypes.POINTER(JOBS[job])]
    return found


@cache
def installed() -> dict[str, Entries]:
    """Empty where the package was installed without a C compiler."""
    spec = find_spec("posterity._native._kernel")  # It knows this platform's suffixes.
    return load(spec.origin) if spec and spec.origin else {}


def call(
    job: str,
    model: Members,
    rows: Members,
    members: Members,
    threads: int = 1,
    instructions: str | None = None,
) -> Structure:
    """Run an entry point, by default with the best instructions here. Returns its structure."""
    sets = installed()
    function = sets[instructions or next(reversed(sets))][job]
    network = Model(model, FIXED_AXES)
    tiles = Tiles(rows, network.lengths, () if job == "predict" else _TO_FIT)
    lengths = tiles.lengths | {"line_floats": -(-tiles.lengths["weights"] // LANES) * LANES}
    lengths["wanted"] = lengths["tiles"] * lengths["tile"]
    given = JOBS[job](
        members, lengths, ["positions" if members.get("buffers") is None else "buffers"]
    )
    work = Work(ctypes.pointer(network), ctypes.pointer(tiles), threads)
    function(work, given)  # With no scratch space, it only says how much it needs.
    scratch = aligned(work.scratch_size)
    work.scratch = scratch.ctypes.data
    function(work, given)
    return given


def aligned(size: int) -> np.ndarray:
    """Uninitialised float32 that starts on a cache line."""
    room = np.empty(size + LANES, np.float32)
    start = -room.ctypes.data % (4 * LANES) // 4
    return room[start : start + size]
