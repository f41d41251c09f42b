"""Keep a posterior from spoiling a good classifier.

A network that nearly separates its rows has almost no curvature. The evidence then picks a
Gaussian whose draws misclassify those very rows, which it cannot see, because it takes the loss to
be quadratic.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from scipy import optimize, special

from posterity._errors import PosterityError
from posterity._families import Link
from posterity._findings import Finding
from posterity._findings.laplace import (
    LessSureThanNetwork,
    Narrowed,
    ProbabilitiesAsLogits,
    Unguarded,
)
from posterity._laplace.evidence import DECADES, Array
from posterity._laplace.gaussian import LaplaceBelief
from posterity._laplace.held_out import Scored, anchor
from posterity._laplace.links import Pushforward
from posterity._laplace.terms import Observation
from posterity._predictive import Predictive, calibration_error

MOST_LOST = 0.02
"""Nats a row, of the log probability of the class that the trained network chooses."""
_PLAIN_HARM = 0.05
_COLDEST, _HOTTEST = 0.05, 50.0
_LOGITS_A_TRIAL = 2**19


def check_logits(seen: Observation, outputs: Array) -> Iterator[Finding]:
    if not (seen.classifies and ((outputs >= 0) & (outputs <= 1)).all()):
        return
    if seen.likelihood.link is Link.SOFTMAX and np.allclose(outputs.sum(axis=1), 1, atol=1e-3):
        raise PosterityError(
            'The network gives probabilities, but likelihood="categorical" needs logits. Remove '
            "its last softmax, or return the logarithm of its outputs."
        )
    if outputs.size >= 20 and outputs.min() < 0.25 and outputs.max() > 0.75:
        yield ProbabilitiesAsLogits()


def rough_link(belief: LaplaceBelief, rows: int) -> Pushforward:
    """For searches and checks, which average over the rows and so need fewer draws."""
    if not belief.base.classifies:
        return belief.link()
    draws = np.clip(_LOGITS_A_TRIAL // (rows * belief.point.heads.width), 32, 512)
    return replace(belief.link(draws=1 << (int(draws).bit_length() - 1)), rough=True)


def _log_probs(seen: Observation, logits: Array) -> Array:
    """(rows, classes), averaged over draws of the logits."""
    return np.log(np.maximum(seen.law(logits).expectation().mean(axis=0), 1e-300))


def _drawn(belief: LaplaceBelief, scored: Scored) -> tuple[Array, Array]:
    """The trained logits (1, rows, outputs) and draws of them, at a temperature of one."""
    if belief.point.sketched:
        return scored.sketched(belief)
    link = replace(rough_link(belief, len(scored.rows)), temperature=1.0)
    mean, root = link.summary(*scored.moments(belief))
    return mean[None], link.outputs(mean, root)


def least_precision(belief: LaplaceBelief, training: Scored) -> float:
    """The precision at which the trained network's choices lose `MOST_LOST` on these rows."""

    @cache
    def excess(log_precision: float) -> float:
        trial = replace(belief, precision=float(np.exp(log_precision)))
        own, ours = (_log_probs(belief.base, logits) for logits in _drawn(trial, training))
        lost = own.max(axis=1) - ours[np.arange(len(own)), own.argmax(axis=1)]
        return np.log(max(np.average(lost, weights=training.rows.weight), 1e-9) / MOST_LOST)

    # The start depends on the weights alone, and so does the answer.
    here = float(np.log(belief.whitened.typical_precision))
    step = 2.0 if excess(here) > 0 else -2.0
    for _ in range(2 * DECADES):
        if excess(here) * excess(here + step) <= 0:
            return float(np.exp(optimize.brentq(excess, here, here + step, xtol=0.2)))
        here += step
    return float(np.exp(here))


def _best_temperature(
    nll: Callable[[float], float], least: float = _COLDEST
) -> tuple[float, float]:
    best = optimize.minimize_scalar(
        lambda log: nll(np.exp(log)), bounds=np.log([least, _HOTTEST]), options={"xatol": 0.01}
    )
    return float(best.fun), float(np.exp(best.x))


def _nll(seen: Observation, logits: Array, scored: Scored, temperature: float) -> float:
    """With one imagined mistake, lest rows without any drive the temperature to zero."""
    log_probs = special.logsumexp(seen.law(logits / temperature).log_density(scored.rows.y), axis=0)
    log_probs -= np.log(len(logits))
    doubt = np.log1p(-min(np.exp(log_probs).mean(), 1 - 1e-12))
    return float(-(log_probs.sum() + doubt) / len(log_probs))


def _scaling_temperature(seen: Observation, held_out: Scored) -> float:
    """The best for the trained network alone."""
    logits = held_out.outputs()[None]
    return _best_temperature(lambda t: _nll(seen, logits, held_out, t))[1]


def tempered(start: LaplaceBelief, held_out: Scored, *, hold_precision: bool) -> LaplaceBelief:
    """The precision and the temperature with the best log loss on held-out rows."""
    # Cooling a wide posterior turns its draws into hard votes. They score well on a few hundred
    # rows, and then give a rare miss no probability at all.
    least = min(1.0, _scaling_temperature(start.base, held_out))

    @cache
    def at(log_factor: float) -> tuple[float, LaplaceBelief]:
        trial = replace(start, precision=start.precision * float(np.exp(log_factor)))
        logits = _drawn(trial, held_out)[1]
        nll, temperature = _best_temperature(lambda t: _nll(start.base, logits, held_out, t), least)
        loss = nll + anchor(start, trial, len(held_out.rows))
        return loss, replace(trial, temperature=temperature)

    if hold_precision:
        return at(0.0)[1]
    best = min((-6.0, -4.0, -2.0, 0.0, 2.0, 5.0), key=lambda log: at(log)[0])
    return at(min((best - 1, best, best + 1), key=lambda log: at(log)[0]))[1]


def _scores(log_probs: Array, scored: Scored) -> dict[str, float]:
    truth = scored.rows.y[:, 0].astype(int)
    return {
        "nll": float(-log_probs[np.arange(len(truth)), truth].mean()),
        "ece": calibration_error(np.exp(log_probs), truth),
    }


def beside_baselines(belief: LaplaceBelief, held_out: Scored) -> dict[str, Any]:
    """The scores of the trained network, of temperature scaling, and of the posterior."""
    seen, (own, drawn) = belief.base, _drawn(belief, held_out)
    candidates = {
        "network": own,
        "scaled": own / _scaling_temperature(seen, held_out),
        "posterior": drawn / belief.temperature,
    }
    return {
        f"{name}_{score}": value
        for name, logits in candidates.items()
        for score, value in _scores(_log_probs(seen, logits), held_out).items()
    }


def harm(belief: LaplaceBelief, scored: Scored, pred: Predictive, on: str) -> Iterator[Finding]:
    """Whether the posterior scores plainly worse than the trained network."""
    if not belief.base.classifies:
        return
    y, weight, logits = scored.rows.y, scored.rows.weight, scored.outputs()[None]
    own, ours = belief.base.law(logits).log_density(y)[0], pred.log_prob(y)
    loss = np.average(own - ours, weights=weight)
    if loss > max(_PLAIN_HARM, 2 * np.std(own - ours) / np.sqrt(len(own))):
        network, posterior = (float(-np.average(v, weights=weight)) for v in (own, ours))
        yield LessSureThanNetwork(network=network, posterior=posterior, on=on)


def guarded(belief: LaplaceBelief, training: Scored | None) -> tuple[LaplaceBelief, list[Finding]]:
    """The belief, narrowed as far as it must be; and the reason, if it was."""
    least = belief.least_precision
    if least is None:
        if training is None:
            return belief, [Unguarded()]
        least = least_precision(belief, training)
    belief, factor = replace(belief, least_precision=least), least / belief.precision
    if factor <= 1:
        return belief, []
    return replace(belief, precision=least), [Narrowed(factor=factor, most=MOST_LOST)]
