"""The structures of `c/kernel.h`. Every array that reaches C is checked here, and nowhere else.

Each array is declared with its type and the names of its axes. An axis has one length throughout a
call. An integer member with an axis's name need not be given: it takes that length.
"""

import ctypes
from collections.abc import Collection, Mapping
from typing import Any, ClassVar, NamedTuple

import numpy as np

from posterity._errors import PosterityError

VERSION = 5
TILE, LANES, MOST_LAYERS, MOST_SHARDS, MOST_RANK, STEPS = 64, 16, 4, 16, 32, 20
_BOUNDS = {
    "layers": (0, MOST_LAYERS),
    "shards": (1, MOST_SHARDS),
    "rank": (0, MOST_RANK),
    "batch": (1, 2**31),
}

Members = dict[str, Any]
"""The members of a structure by name: arrays, numbers, and None for a null pointer."""


def _record(sizes: str, floats: str = "") -> np.dtype:
    members = [(name, "i8") for name in sizes.split()] + [(name, "f4") for name in floats.split()]
    return np.dtype(members, align=True)


SCALE = _record("own parent", "spread floor")
STRETCH = _record("start place rows length scale")
PRIOR = _record("entry", "linear factor rate square")
CURVE = _record("values knots coefficients terms basis")
LEVEL_READERS = np.dtype([("place", "i4"), ("row", "u1", 4)])
BEND_READERS = np.dtype([*LEVEL_READERS.descr, ("share", "f4", 4)])


class _Array(NamedTuple):
    axes: str
    dtype: Any = np.float32
    written: bool = False
    optional: bool = False


_SIZE, _REAL = ctypes.c_int64, ctypes.c_double


class Structure(ctypes.Structure):
    """Keeps its arrays alive in `arrays`, and all that is known of the call's axes in `lengths`."""

    kinds: ClassVar[dict[str, Any]]

    def __init__(
        self, members: Members, lengths: Mapping[str, int], needed: Collection[str] = ()
    ) -> None:
        """`needed` names optional arrays that this call cannot do without."""
        numbers = {k: v for k, v in members.items() if not isinstance(self.kinds[k], _Array)}
        self.lengths = {**lengths, **numbers}
        self.arrays = {k: v for k, v in members.items() if k not in numbers and v is not None}
        for name, kind in self.kinds.items():
            wanted = name in self.arrays or name in needed
            if isinstance(kind, _Array) and (wanted or not kind.optional):
                self._check(name, kind, self.arrays.get(name))
        for name, (least, most) in _BOUNDS.items():
            if not least <= self.lengths.get(name, least) <= most:
                raise _refusal(name, f"from {least} to {most}", self.lengths[name])
        sizes = {name: self.lengths[name] for name, kind in self.kinds.items() if kind is _SIZE}
        addresses = {name: array.ctypes.data for name, array in self.arrays.items()}
        super().__init__(**numbers | sizes | addresses)

    def _check(self, name: str, kind: _Array, array: Any) -> None:
        axes, dtype = kind.axes.split(), np.dtype(kind.dtype)
        if not isinstance(array, np.ndarray) or array.dtype != dtype or array.ndim != len(axes):
            raise _refusal(name, f"an array of {dtype} shaped ({', '.join(axes)})", array)
        shape = tuple(map(self.lengths.setdefault, axes, array.shape))
        if array.shape != shape:
            raise _refusal(name, f"shaped {shape}", array)
        flags = array.flags
        if not (flags.c_contiguous and flags.aligned) or (kind.written and not flags.writeable):
            raise _refusal(name, "contiguous, aligned and, if it is a result, writeable", array)


def _refusal(name: str, wanted: str, given: Any) -> PosterityError:
    found = f"{given.dtype} {given.shape}" if isinstance(given, np.ndarray) else repr(given)
    return PosterityError(
        f"The native kernel was not called, as `{name}` must be {wanted}; got {found}. If the "
        "model came from a file, that is damaged: fit it again. Otherwise this is our bug."
    )


def _structure(name: str, *groups: tuple[str, Any]) -> type[Structure]:
    kinds = {member: kind for members, kind in groups for member in members.split()}
    fields = [(k, ctypes.c_void_p if isinstance(v, _Array) else v) for k, v in kinds.items()]
    return type(name, (Structure,), {"kinds": kinds, "_fields_": fields})


Model = _structure(
    "Model",
    ("size weights width direct layers outputs constants", _SIZE),
    ("first_bias dense output_weights output_bias family targets arguments", _SIZE),
    ("scale_count stretch_count prior_count curve_count basis_count", _SIZE),
    ("scales", _Array("scale_count", SCALE)),
    ("stretches", _Array("stretch_count", STRETCH)),
    ("priors", _Array("prior_count", PRIOR)),
    ("curves", _Array("curve_count", CURVE)),
    ("bases", _Array("basis_count")),
    ("multiplier", _Array("size")),
    ("sign", _Array("size", optional=True)),
    ("centre", _Array("weights")),
    ("knee ceiling", _Array("outputs")),
    ("argument", _Array("targets arguments", np.int32)),
)
Tiles = _structure(
    "Tiles",
    ("tiles shards levels bends pair_count", _SIZE),
    ("pairs", _Array("pair_count two", np.int32)),
    ("level", _Array("tiles levels tile", np.int32)),
    ("left", _Array("tiles bends tile", np.int32)),
    ("share", _Array("tiles bends tile")),
    ("level_readers", _Array("level_reader_count", LEVEL_READERS, optional=True)),
    ("bend_readers", _Array("bend_reader_count", BEND_READERS, optional=True)),
    ("reader_spans", _Array("tiles two two", np.int64, optional=True)),
    ("y", _Array("targets tiles tile", optional=True)),
    ("weight offset", _Array("tiles tile", optional=True)),
    ("side", _Array("targets tiles tile", optional=True)),
    ("total_weight", _REAL),
)
FIXED_AXES = {"tile": TILE, "two": 2}


class Work(ctypes.Structure):
    _fields_ = (
        ("model", ctypes.POINTER(Model)),
        ("rows", ctypes.POINTER(Tiles)),
        ("threads", _SIZE),
        ("scratch_size", _SIZE),
        ("scratch", ctypes.c_void_p),
    )


JOBS = {
    "evaluate": _structure(
        "Evaluation",
        ("position", _Array("size")),
        ("gradient", _Array("size", written=True)),
        ("log_density", _REAL),
    ),
    "predict": _structure(
        "Prediction",
        ("draws line_floats wanted", _SIZE),
        ("positions", _Array("draws size", optional=True)),
        ("buffers", _Array("draws line_floats", written=True, optional=True)),
        ("extra", _Array("draws tiles tile width", optional=True)),
        ("outputs", _Array("draws outputs tiles tile", written=True)),
    ),
    "ascend": _structure(
        "Ascent",
        ("first count total batch", _SIZE),
        ("rate", _REAL),
        ("seeds", _Array("count", np.uint32, optional=True)),
        ("anchor free", _Array("size")),
        ("position mean square", _Array("size", written=True)),
    ),
    "sample": _structure(
        "Sampling",
        ("count rank", _SIZE),
        ("memory least_curvature", _REAL),
        ("noise", _Array("count size")),
        ("jitter target tolerance step_rate scale_rate direction_rate", _Array("count")),
        ("searching sampling", _Array("count", bool)),
        ("position velocity gradient squares", _Array("size", written=True)),
        ("directions", _Array("rank size", written=True)),
        ("stiffness", _Array("rank", written=True)),
        ("lp step_size caution", _REAL),
        ("undone", _SIZE),
        ("positions", _Array("count size", written=True)),
        ("lps", _Array("count", np.float64, written=True)),
        ("diverging", _Array("count", bool, written=True)),
    ),
}
"""The second argument of each entry point."""
