"""Which likelihoods suit a regressor's target, judged by its values alone."""

import numpy as np

from posterity._encoding.grids import resolution
from posterity._encoding.rows import Rows
from posterity._families import Support
from posterity._families.scaling import far_targets

_COARSE = 0.5
_CLEAR_OF_ZERO = 3.0
_SMALL_COUNT, _LARGE_COUNT, _HUGE_COUNT = 1, 10, 100
_MANY_ZEROS = 0.05
_NEAR_ONE, _PERHAPS_A_SHARE = 0.95, 0.6


def candidates(rows: Rows) -> tuple[str, ...]:
    """By name, the likeliest first. With several targets, one that holds them all."""
    kinds = [_for_one(y, rows) for y in rows.y.T]
    if shared := [name for name in kinds[0] if all(name in kind for kind in kinds)]:
        return tuple(shared)
    if rows.offset is None and (rows.y < 0).any():
        return ("mixture" if rows.censoring is None else "gaussian",)
    return ("positive_mixture" if (rows.y > 0).all() else "hurdle",)


def is_coarse(y: np.ndarray) -> bool:
    """A score of a few steps. Noise that is free to change shape would snap to them."""
    return resolution(y) > _COARSE * y.std()


def _for_one(y: np.ndarray, rows: Rows) -> tuple[str, ...]:
    amounts = "positive_mixture" if y.min() > 0 else "hurdle"
    whole = Support.COUNTS.holds(y).all()
    several_amounts = len(np.unique(y[y > 0])) > 1
    if rows.censoring is not None:
        # A zero that is censored from the left stands for a value below it.
        below_zero = y.min() < 0 or ((y == 0) & (rows.censoring < 0).any(axis=1)).any()
        return ("gaussian" if below_zero and rows.offset is None else amounts,)
    if rows.offset is not None or (whole and y.min() == 0):
        if not whole:
            return (amounts,)
        if not several_amounts:
            return ("negative_binomial",)
        # Small counts stay whole numbers. Large ones may be amounts that were rounded, and the
        # largest most likely are.
        typical = np.median(y[y > 0])
        inflated = ["zero_inflated"] if np.mean(y == 0) >= _MANY_ZEROS else []
        if typical >= _HUGE_COUNT:
            # Counts this large are never zero themselves, so extra zeros are a hurdle by another
            # name. The two differ only in how their zeros follow an exposure.
            return ("negative_binomial", amounts, *(inflated if rows.offset is not None else ()))
        rounded = [amounts] if y.min() > 0 or typical >= _LARGE_COUNT else []
        return ("negative_binomial", *inflated, *rounded)
    if is_coarse(y) and (y.min() < 0 or y.mean() > 2 * y.std() or not several_amounts):
        return ("gaussian",)
    if y.min() >= 0 and y.max() <= 1 and y.max() > _PERHAPS_A_SHARE:
        return ("beta",) if np.quantile(y, 0.99) > _NEAR_ONE else ("beta", amounts)
    # Far from zero the support binds nothing, and only a Student-t forgives a mistyped value.
    ordinary = y[~far_targets(y[:, None])[:, 0]]
    if ordinary.min() < 0 or ordinary.min() > _CLEAR_OF_ZERO * ordinary.std() or y.min() < 0:
        return ("mixture",)
    if whole and y.min() == _SMALL_COUNT and len(ordinary) == len(y):
        return (amounts, "negative_binomial")
    return (amounts, "mixture") if y.min() > 0 or len(ordinary) < len(y) else (amounts,)
