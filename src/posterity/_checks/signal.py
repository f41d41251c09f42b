"""Does a fit find the signal? Its squared errors beside a constant's and the neighbours'."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from scipy import special

from posterity._checks import neighbours
from posterity._checks.measurements import Measurements
from posterity._findings import Finding, Severity, fault_if
from posterity._findings.chains import ChainDidNotFit, ChainFarWorse
from posterity._findings.rows import (
    BehindNeighbours,
    IgnoresSignal,
    NoBetterThanConstant,
    NoiseCollapsed,
    OnRows,
)

MOST_ROWS = 1000
_CHANCE = 0.002
_LEAST_GAP = 0.1
_LARGE_GAP = 0.2
_FAR_WORSE = 0.5


@dataclass(frozen=True)
class Shortfall:
    """Shares of one target's variance that are explained; negative is worse than a constant."""

    target: int | None
    """None where there is only one."""
    fit: float
    rival: float


class References:
    """Errors are (rows, targets), in units of a constant's mean error; classes are one target."""

    def __init__(self, found: Measurements) -> None:
        X = np.asarray(found.X)
        self._classes, self._share = found.pit is None, found.weight / found.weight.sum()
        # Without the extreme hundredths, a few outliers neither hide a fault nor make one.
        self._low, self._high = np.quantile(found.y, [0.01, 0.99], axis=0)
        if self._classes:
            self._low, self._high = 0.0, 1.0
        self._y = found.y.clip(self._low, self._high)
        self._group = neighbours.distinct_inputs(X)[1]
        share = self._share[:, None]
        others = (self._share @ self._y - share * self._y) / np.maximum(1 - share, 1e-12)
        self._unit: np.ndarray | float = 1.0
        unit = self._share @ self.errors(others)
        self._varies = self._summed(np.ptp(self._y, axis=0)[None])[0] > 0
        self._unit = np.where(self._varies, unit, 1.0)
        self._constant = self.errors(others)
        self._reference = self._constant
        predictions = neighbours.references(X, self._y, self._share, found.levels)
        for errors in map(self.errors, predictions):
            better = self._share @ errors < self._share @ self._reference
            self._reference = np.where(better, errors, self._reference)
        self._chance = _CHANCE / (1 + len(predictions)) / len(unit)

    def _summed(self, values: np.ndarray) -> np.ndarray:
        return values.sum(axis=1, keepdims=True) if self._classes else values

    def errors(self, mean: np.ndarray) -> np.ndarray:
        return self._summed((self._y - mean.clip(self._low, self._high)) ** 2) / self._unit

    def _optimism(self, found: Measurements) -> np.ndarray:
        """Training errors flatter by twice the function's variance, as in Mallows's Cp."""
        return np.clip(2 * self._summed(np.nan_to_num(found.epistemic)) / self._unit, 0, 1)

    def _beats(self, errors: np.ndarray, other: np.ndarray, chance: float) -> np.ndarray:
        """A paired t-test in which rows with the same inputs count as one observation."""
        gain, groups = other - errors, self._group.max() + 1
        if groups < 2:
            return np.zeros(gain.shape[1], bool)
        mean, by_group = self._share @ gain, np.zeros((groups, gain.shape[1]))
        np.add.at(by_group, self._group, self._share[:, None] * (gain - mean))
        error = np.sqrt(np.sum(by_group**2, axis=0) * groups / (groups - 1))
        return self._varies & (mean > -special.stdtrit(groups - 1, chance) * error)

    def shortfall(self, found: Measurements, rival: Measurements | None = None) -> Shortfall | None:
        """The target on which a fit is plainly behind the neighbours, or behind a rival fit.

        Plainly means beyond chance, and either under half of what the other explains or over
        twice its error. An honest but simple model is neither.
        """
        errors = self.errors(found.mean)
        other = self._reference
        if rival is not None:  # A rival that has only memorised noise must not set the standard.
            other = self.errors(rival.mean) + self._optimism(rival)
        fit, best = 1 - self._share @ errors, 1 - self._share @ other
        missed = (best > _LEAST_GAP) & (fit < best / 2) & (best - fit > _LEAST_GAP)
        doubled = (1 - fit > 2 * (1 - best)) & (best - fit > _LARGE_GAP)
        plain = (missed | doubled) & self._beats(other, errors, self._chance)
        # A fit that is well ahead of the neighbours has found the signal, whatever a rival claims.
        plain &= fit < 1 - self._share @ self._reference + _LEAST_GAP
        if not plain.any():
            return None
        worst = int(np.argmax(np.where(plain, best - fit, -np.inf)))
        return Shortfall(worst if len(fit) > 1 else None, float(fit[worst]), float(best[worst]))

    def passes_through(self, found: Measurements) -> bool:
        """Whether training errors are under a hundredth of the neighbours' on some target."""
        own = self._share @ self.errors(found.mean)
        return bool((self._varies & (own < self._share @ self._reference / 100)).any())

    def finds_nothing(self, found: Measurements, *, training: bool) -> bool:
        """Whether the fit is no better than a constant, on every target that varies."""
        errors = self.errors(found.mean)
        if training:
            no_signal = self._share @ self._reference > 1 - _LEAST_GAP
            errors = errors + self._optimism(found) * no_signal
        better = (self._share @ errors < 1 - _LARGE_GAP) | self._beats(errors, self._constant, 0.01)
        return bool(self._varies.any() and not (better & self._varies).any())


def sample(found: Measurements) -> np.ndarray | None:
    """The rows to judge by, or None where distances or errors of the mean have no meaning."""
    if (
        not isinstance(found.X, np.ndarray)
        or found.X.dtype.kind != "f"
        or found.censored is not None
    ):
        return None
    return np.sort(np.random.default_rng(0).permutation(len(found))[:MOST_ROWS])


def of_fit(references: References, found: Measurements) -> list[OnRows]:
    training = found.on == "training"
    if gap := references.shortfall(found):
        # On held-out rows this is no fault, since only the neighbours have learned from them.
        return [(IgnoresSignal if training else BehindNeighbours)(**asdict(gap), **found.place)]
    nothing = references.finds_nothing(found, training=training)
    return [NoBetterThanConstant(**found.place)] if nothing else []


def of_chains(references: References, members: list[Measurements], markov: bool) -> list[Finding]:
    """Chains that miss what the others found, which pooled predictions can hide."""
    findings: list[Finding] = []
    unit = "chain" if markov else "member"
    scores = np.array([member.average(member.log_density) for member in members])
    typical = int(np.argsort(scores)[len(scores) // 2])
    gaps = {
        index: gap
        for index, member in enumerate(members)
        if (gap := references.shortfall(member, members[typical]) or references.shortfall(member))
    }
    if gaps:
        index, gap = min(gaps.items(), key=lambda item: item[1].fit)
        values = {"unit": unit, "chains": list(gaps), "worst": index, **asdict(gap)}
        findings.append(ChainDidNotFit(severity=fault_if(markov, Severity.WARNING), **values))
    least = scores[typical] - _FAR_WORSE * members[0].targets
    if worse := [i for i, score in enumerate(scores) if score < least and i not in gaps]:
        figures: dict[str, Any] = {
            "worst": float(scores[worse].min()),
            "typical": float(scores[typical]),
        }
        findings.append(ChainFarWorse(unit=unit, chains=worse, **figures))
    return findings


def point_mass(found: Measurements) -> list[Finding]:
    """Noise that has collapsed onto values of y that are repeated exactly."""
    if found.noise is None or found.steps:
        return []
    for target, (y, sd) in enumerate(zip(found.y.T, np.sqrt(found.noise.T), strict=True)):
        values, which, counts = np.unique(y, return_inverse=True, return_counts=True)
        repeated = counts[which] >= max(5, 0.02 * len(y))
        if len(values) > 1:
            steps = np.diff(values)
            step = np.fmin(np.r_[np.nan, steps], np.r_[steps, np.nan])[which]
            # Among otherwise continuous values the step is tiny, so the spread is the measure.
            share_of_spread = np.where(counts[which] >= 0.2 * len(y), 0.02, 0.002)
            repeated &= sd < np.maximum(0.1 * step, share_of_spread * y.std())
        if found.average(repeated) >= 0.05:
            mode = int(np.bincount(which[repeated]).argmax())
            place = {0: "smallest", len(values) - 1: "largest"}.get(mode)
            share = float(counts[mode] / len(y))
            return [NoiseCollapsed(target=found.named(target), share=share, place=place)]
    return []
