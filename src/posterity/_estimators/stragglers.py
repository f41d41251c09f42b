"""Leave out a chain whose mean fits the training rows far worse than the others' do, or whose
spread is far wider.

A flexible noise can absorb what a chain's mean has missed, or hold a rare and huge part, at little
cost in density. Averaged in, such a chain would spoil every mean, sd and total.
"""

from dataclasses import replace

import numpy as np

from posterity._beliefs.draws import Draws
from posterity._checks.measurements import breakdown
from posterity._encoding.rows import Dataset, Rows
from posterity._findings.chains import ChainsLeftOut
from posterity._methods.base import Inference
from posterity._predictive import by_chunk

_MOST_ERROR, _MOST_VARIANCE = 1.2, 4.0
_MOST_ROWS, _DRAWS = 5000, 10


def without_stragglers(found: Inference, dataset: Dataset) -> Inference:
    draws, run = found.belief, found.run
    if not isinstance(draws, Draws) or not run.explores or len(draws.positions) < 3:
        return found
    rows = dataset.sample(_MOST_ROWS)
    if rows.censoring is not None or draws.bound.family.classifies:
        return found
    with np.errstate(all="ignore"):
        figures = np.array([_error_and_variance(chain, rows) for chain in draws.parts()])
        # Against the upper median, so that most chains stay and a few that overfit cannot rule.
        excess = np.mean(figures / np.quantile(figures, 0.5, axis=0, method="higher"), axis=2)
    # A chain that is not finite stays, for the diagnosis to report.
    astray, wide = (excess > [_MOST_ERROR, _MOST_VARIANCE]).T
    # Most chains always stay, and a wrong mean does more harm than a wide spread.
    kept = ~(astray | wide) if 2 * np.sum(astray | wide) < len(astray) else ~astray
    if kept.all() or 2 * kept.sum() <= len(kept):
        return found
    left_out = ChainsLeftOut(left_out=int((~kept).sum()), chains=len(kept))
    run = replace(
        run,
        by_draw={name: values[kept] for name, values in run.by_draw.items()},
        by_chain={name: values[kept] for name, values in run.by_chain.items()},
        findings=(*run.findings, left_out),
    )
    trace = found.trace and Draws.of(draws.bound, found.trace.positions[kept])
    return Inference(Draws.of(draws.bound, draws.positions[kept]), run, trace)


def _error_and_variance(chain: Draws, rows: Rows) -> np.ndarray:
    """(2, targets): the mean squared error, and a typical row's predictive variance."""
    pred = chain.at_most(_DRAWS, np.random.default_rng(0)).predict_rows(rows)
    if breakdown(pred):
        return np.full((2, rows.y.shape[1]), np.nan)
    mean, spread, noise = (by_chunk(pred, lambda chunk, _: np.stack(chunk.moments, -1))).T
    error = np.average((mean - rows.y.T) ** 2, 1, rows.weight)
    return np.array([error, np.median(spread + noise, axis=1)])
