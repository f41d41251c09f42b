"""Leave-one-out scores by Pareto-smoothed importance sampling, with no new fit."""

from dataclasses import replace

import numpy as np
from scipy import special

from posterity._beliefs.base import at_exposure
from posterity._beliefs.draws import Draws
from posterity._checks import measurements, psis
from posterity._checks.measurements import Measurements
from posterity._checks.seen import labelled_hashes
from posterity._encoding.rows import Rows
from posterity._errors import PosterityError
from posterity._evaluation.scorecard import Scorecard
from posterity._findings.rows import BrokenPrediction
from posterity._posterior.posterior import Posterior
from posterity._predictive import Component, Predictive, log_prob_by_draw

_LEAST_DRAWS = 100
_RESAMPLED_DRAWS = 400
_ROWS_A_BLOCK = 256
_REMEDY = "Use held-out rows or folds instead."


def left_out(posterior: Posterior, rows: Rows, level: float, seed: int) -> Scorecard:
    draws, diagnosis = posterior._belief, posterior.diagnose()
    if not (isinstance(draws, Draws) and posterior._run.markov) or posterior.method == "stack":
        raise PosterityError(
            f"LOO reweights draws from the posterior itself, which {posterior.method} does not "
            f"give. {_REMEDY}"
        )
    if len(draws.flat) < _LEAST_DRAWS:
        raise PosterityError(
            f"LOO needs at least {_LEAST_DRAWS} draws, not {len(draws.flat)}. Keep more."
        )
    if diagnosis._seen.weighted:
        raise PosterityError(f"LOO does not support sample_weight. {_REMEDY}")
    if not diagnosis._seen.training[0].is_exactly(labelled_hashes(rows)):
        raise PosterityError(
            "With loo=True, X and y must be exactly the rows that it was fitted on, and these are "
            "not. For held-out rows, leave loo out."
        )
    blank = Scorecard(posterior.seconds, diagnosis, None)
    if cause := measurements.breakdown(draws.predict_rows(rows)):
        return blank.with_findings([BrokenPrediction(cause=cause)])
    rng, starts = np.random.default_rng(seed), range(0, len(rows), _ROWS_A_BLOCK)
    blocks = [rows.take(slice(start, start + _ROWS_A_BLOCK)) for start in starts]
    found = measurements.joined([_block(draws, block, level, rng) for block in blocks])
    return replace(blank, found=found)


def _block(draws: Draws, rows: Rows, level: float, rng: np.random.Generator) -> Measurements:
    """Each row is predicted by the draws resampled by its own importance weights. The log density
    comes from the weights themselves."""
    whole = draws.predict_rows(rows)
    log_likelihood = log_prob_by_draw(whole, rows.y, rows.censoring).T
    log_weights, pareto_k = psis.smooth(-log_likelihood)
    ladder = (np.arange(_RESAMPLED_DRAWS) + rng.random(_RESAMPLED_DRAWS)) / _RESAMPLED_DRAWS
    running = np.exp(log_weights).cumsum(axis=1)
    chosen = np.array([np.searchsorted(row[:-1], ladder) for row in running]).T
    outputs, params = draws.outputs(rows.X)

    def source(part: slice) -> list[Component]:
        index = chosen[:, part]
        own = {name: v if len(v) == 1 else v[index, 0] for name, v in params.items()}
        picked = outputs[index, np.arange(len(rows))[part]]
        return [draws.bound.family.component(picked, own)]

    pred = at_exposure(Predictive(source, len(rows), np.ones(_RESAMPLED_DRAWS)), rows.offset)
    found = measurements.gather_held_out(
        pred, rows.y, None, rows.censoring, seed=int(rng.integers(2**31)), level=level, crps=True
    )
    exact = special.logsumexp(log_weights + log_likelihood, axis=1)
    return replace(found, log_density=exact, pareto_k=pareto_k)
