"""Rows with their outcomes, read as an experiment: who got which arm, and how likely that was."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from posterity._checks import splits
from posterity._decisions.quantity import Quantity
from posterity._decisions.segments import Segments
from posterity._decisions.subject import Subject
from posterity._errors import held_warnings
from posterity._estimators.fitting import fit_unchecked
from posterity._estimators.labelled import Labelled
from posterity._estimators.settings import Settings
from posterity._findings import Finding
from posterity._findings.effects import PoorOverlap
from posterity._methods.mclmc import MCLMC

# An error in the chances harms a contrast only as far as the outcome's model errs too, so a short
# fit on a sample of each arm is enough.
_SHORT_FIT = MCLMC(explore=True, energy_error=0.002, chains=1, steps=800, warm_start=200, draws=30)
_MOST_ROWS_AN_ARM = 5000
# As fractions of an arm's average chance. With equal arms they are chances of 5% and 2%.
_UNLIKELY, _LEAST_CHANCE = 0.1, 0.04
_MOST_UNLIKELY_ROWS = 0.05


@dataclass(frozen=True, eq=False)
class Study:
    subject: Subject
    column: Any
    values: tuple[Any, Any]
    arm: np.ndarray
    """0 or 1 for a row that has the first or the second value, and 2 for any other."""
    segments: Segments
    quantity: Quantity
    y: np.ndarray
    """(rows, targets) numbers, or (rows, 1) places among the classes."""
    classes: int | None

    @cached_property
    def outcomes(self) -> np.ndarray:
        """(rows, targets or classes): the quantity as it was seen."""
        return self.quantity.of_outcomes(self.y, self.classes)

    @cached_property
    def sizes(self) -> np.ndarray:
        """What each row's quantity is proportional to: its exposure or its trials, or else 1."""
        sizes = list(self.subject.sizes.values()) if self.quantity.is_mean else []
        return sizes[0] if sizes else np.ones(len(self.arm))

    @cached_property
    def groups(self) -> dict[Any, np.ndarray]:
        """Each row's group, for each column of groups that divides some segment."""
        typed, names = self.subject.typed, (n for n in self.subject.groups if n != self.column)
        codes = {name: pd.factorize(typed[name], use_na_sentinel=False)[0] for name in names}
        return {
            name: groups
            for name, groups in codes.items()
            if any(np.ptp(groups[rows]) for rows in self.segments.rows)
        }

    @cached_property
    def assigned_by(self) -> list[Any]:
        """The columns of groups that each got one arm as a whole, as in a trial of schools."""
        return [
            name
            for name, groups in self.groups.items()
            if not np.intersect1d(groups[self.arm == 0], groups[self.arm == 1]).size
        ]

    @cached_property
    def units(self) -> np.ndarray:
        """A number for each row. Rows that share one are not independent evidence."""
        candidates = [self.groups[name] for name in self.assigned_by or self.groups]
        return min(candidates, key=np.max, default=np.arange(len(self.arm)))

    def dealt(self, parts: int, seed: int) -> np.ndarray:
        """Each row's part. A unit stays whole, and each segment's arms are spread evenly."""
        return splits.dealt(self.units, 3 * self.segments.codes + self.arm, parts, seed)

    def own_chances(self, seed: int) -> tuple[np.ndarray, list[Finding]]:
        """Each row's chance of the arm that it got, given its other columns; and poor overlap."""
        chances, unlikely = self._chances(seed), []
        for rows in self.segments.rows:
            weights = (self.segments.weights * self.sizes)[rows]
            usual = np.average(chances[rows], axis=0, weights=weights)
            poor = (chances[rows] < _UNLIKELY * usual).any(axis=1)
            unlikely.append(float(np.average(poor, weights=weights)))
            chances[rows] = np.maximum(chances[rows], _LEAST_CHANCE * usual)
        own = np.where(self.arm == 0, chances[:, 0], chances[:, 1])
        if unlikely[worst := int(np.argmax(unlikely))] <= _MOST_UNLIKELY_ROWS:
            return own, []
        where = self.segments.where(worst)
        return own, [PoorOverlap(column=str(self.column), share=unlikely[worst], where=where)]

    def _chances(self, seed: int) -> np.ndarray:
        """(rows, 2), from a classifier of the arm."""
        # A group that got one arm as a whole would give its arm away.
        X = self.subject.typed.drop(columns=[self.column, *self.assigned_by]).rename(columns=str)
        X["(segment)"] = pd.Categorical(self.segments.codes)
        rng = np.random.default_rng(seed)
        arms = np.unique(self.arm)
        sample = np.concatenate(
            [rng.permutation(np.flatnonzero(self.arm == arm))[:_MOST_ROWS_AN_ARM] for arm in arms]
        )
        # With an exposure, the chance is that of a year at risk, and not of a row.
        weights = self.segments.weights * self.sizes
        counted = _as_evidence(weights[sample], self.units[sample] if self.assigned_by else sample)
        table = Labelled(X, pd.DataFrame(self.arm), True).take(sample)
        settings = Settings(method=_SHORT_FIT, seed=seed, categorical=categories(X), progress=False)
        with held_warnings():  # They would be about a model that the user never sees.
            probs = fit_unchecked(settings, replace(table, weight=counted)).predict(X).probs
        # Undo the sampling, which has changed the arms' shares.
        probs *= np.bincount(self.arm, weights) / np.bincount(self.arm[sample], counted)
        return probs[:, :2] / probs.sum(axis=1, keepdims=True)


def categories(typed: pd.DataFrame) -> list[str]:
    return list(typed.select_dtypes("category"))


def _as_evidence(weights: np.ndarray, units: np.ndarray) -> np.ndarray:
    """The weights, scaled to sum to Kish's effective number of units."""
    by_unit = np.bincount(units, weights)
    return weights * by_unit.sum() / np.sum(by_unit**2)
