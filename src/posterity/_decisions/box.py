"""Candidates that fill a box of ranges and choices."""

from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from posterity._errors import PosterityError

_POINTS = 2048
# Optima often lie on a face of the box, which evenly spread points would never quite reach.
_OVERHANG = 0.03


def _is_range(values: Any) -> bool:
    two = isinstance(values, tuple) and len(values) == 2
    return two and all(isinstance(end, Real) and not isinstance(end, bool) for end in values)


def _choices(values: Any) -> list[Any]:
    return (
        list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [values]
    )


def is_box(candidates: Any) -> bool:
    """A dict of lists of one length is a table instead."""
    if not isinstance(candidates, Mapping):
        return False
    lengths = {len(one) for one in candidates.values() if isinstance(one, list | tuple | range)}
    return any(map(_is_range, candidates.values())) or len(lengths) > 1


class Box:
    """`(low, high)` is a range of real numbers, a list holds choices, and a value is fixed."""

    def __init__(self, sides: Mapping[Any, Any], seed: int) -> None:
        self.sides = {k: v if _is_range(v) else _choices(v) for k, v in sides.items()}
        self.rng = np.random.default_rng(seed)
        for name, side in self.sides.items():
            if not side or (_is_range(side) and not -np.inf < side[0] <= side[1] < np.inf):
                raise PosterityError(
                    f"The box has {side!r} for {name!r}. Give a finite range (low, high), or a "
                    "list of choices."
                )

    def filled(self) -> pd.DataFrame:
        """Points of a scrambled Sobol sequence."""
        from scipy.stats import qmc

        cube, columns = qmc.Sobol(len(self.sides), rng=self.rng).random(_POINTS), {}
        for (name, side), unit in zip(self.sides.items(), cube.T, strict=True):
            if isinstance(side, tuple):
                stretched = unit * (1 + 2 * _OVERHANG) - _OVERHANG
                columns[name] = np.interp(stretched, (0, 1), side)
            else:
                columns[name] = pd.Series(side).array.take((unit * len(side)).astype(int))
        return pd.DataFrame(columns).drop_duplicates(ignore_index=True)

    def around(self, rows: pd.DataFrame, share: float) -> pd.DataFrame:
        """These rows, and others within about this share of each range from them."""
        near = rows.iloc[np.arange(_POINTS // 4) % len(rows)].copy()
        for name, side in self.sides.items():
            if isinstance(side, tuple):
                moves = self.rng.normal(0, share * (side[1] - side[0]), len(near))
                near[name] = np.clip(near[name].to_numpy() + moves, *side)
        return pd.concat([rows, near]).drop_duplicates(ignore_index=True)
