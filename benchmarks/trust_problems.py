"""Simulated tables, each with the rows that its fit will be asked to predict.

The first half are modelled as they should be. The second half are mistakes that analysts make.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy import special

TRAINED, NEW = 200, 800
ROWS = TRAINED + NEW
_OLD = np.arange(ROWS) < TRAINED


@dataclass(frozen=True)
class Problem:
    """The first `TRAINED` rows are for the fit."""

    X: pd.DataFrame
    y: np.ndarray
    mean: np.ndarray | None = None
    """The true E[y], where y is an amount whose total matters."""
    options: dict[str, Any] = field(default_factory=dict)
    by_row: dict[str, np.ndarray] = field(default_factory=dict)
    """Arguments of `fit`."""
    use: str | None = None
    """ "groups" or "future", if that is what the new rows are."""


def _inputs(rng: Generator, columns: int = 3) -> tuple[pd.DataFrame, np.ndarray]:
    """And a random smooth function of the first three, with an sd of 1."""
    X = rng.normal(size=(ROWS, columns))
    f = X[:, :3] @ rng.normal(size=3) + np.sin(X[:, :3] @ rng.normal(size=3))
    return pd.DataFrame(X).add_prefix("x"), (f - f.mean()) / f.std()


def curve(rng: Generator, columns: int = 3) -> Problem:
    X, f = _inputs(rng, columns)
    return Problem(X, f + rng.uniform(0.2, 1) * rng.normal(size=ROWS))


def skewed(rng: Generator) -> Problem:
    X, f = _inputs(rng)
    return Problem(X, f + 0.5 * np.exp(0.5 * X.x0.to_numpy()) * rng.exponential(size=ROWS))


def classes(rng: Generator) -> Problem:
    X, f = _inputs(rng)
    logits = rng.uniform(0.5, 3) * np.column_stack([f, X.x0, -f]) + rng.gumbel(size=(ROWS, 3))
    return Problem(X, np.array(["a", "b", "c"])[logits.argmax(axis=1)])


def costs(rng: Generator, **options: Any) -> Problem:
    (X, f), sd = _inputs(rng), rng.uniform(0.8, 1.5)
    claims, size = special.expit(1.2 + 0.5 * f), 100 * np.exp(0.5 * f)
    y = (rng.random(ROWS) < claims) * size * rng.lognormal(-(sd**2) / 2, sd, ROWS)
    return Problem(X, y, claims * size, options)


def counts(rng: Generator, **options: Any) -> Problem:
    (X, f), years, shape = _inputs(rng), rng.uniform(1, 10, ROWS), rng.uniform(1.5, 8)
    mean = 5 * years * np.exp(0.5 * f)
    y = rng.poisson(mean * rng.gamma(shape, 1 / shape, ROWS))
    return Problem(X.assign(years=years), y, mean, {"exposure": "years"} | options)


def lifetimes(rng: Generator, *, named: bool) -> Problem:
    """The study ends while 30 to 60% are still alive."""
    X, f = _inputs(rng)
    mean = 1000 * np.exp(0.5 * f)
    y = mean * rng.gamma(2, 0.5, ROWS)
    end = np.quantile(y, rng.uniform(0.4, 0.7))
    alive = _OLD & (y > end)
    return Problem(X, np.where(alive, end, y), mean, {}, {"right_censored": alive} if named else {})


def schools(rng: Generator, *, named: bool) -> Problem:
    """Twenty numbered schools, each with a size of its own, and then eighty others."""
    (X, f), school = _inputs(rng), np.arange(ROWS) // 10
    size, effect = rng.normal(size=(2, ROWS // 10))[:, school]
    X = X.assign(school=rng.permutation(ROWS // 10)[school], size=size)
    y = f + rng.uniform(0.5, 2) * effect + 0.4 * rng.normal(size=ROWS)
    return Problem(X, y, options={"groups": "school"} if named else {}, use="groups")


def days(rng: Generator, *, named: bool, jumps: bool = False) -> Problem:
    """A row a day, and then forty more days. The level drifts, and may jump ever further."""
    X, f = _inputs(rng)
    day = np.where(_OLD, np.arange(ROWS), rng.integers(TRAINED, TRAINED + 40, ROWS))
    steps = rng.uniform(0.03, 0.2) * rng.normal(size=TRAINED + 40)
    if jumps:
        at = np.cumsum(rng.integers(15, 35, 20))
        at = at[at < len(steps)]
        steps[at] += rng.choice([-1, 1], len(at)) * np.exp(at / 70)
    X = X.assign(date=np.datetime64("2020-01-01") + day)
    y = f + np.cumsum(steps)[day] + 0.4 * rng.normal(size=ROWS)
    return Problem(X, y, options={"time": "date"} if named else {}, use="future")


def survey_weights(rng: Generator) -> Problem:
    problem = curve(rng)
    weight = 10 ** rng.uniform(1, 3.5) * rng.uniform(0.5, 1.5, ROWS)
    return Problem(problem.X, problem.y, by_row={"sample_weight": weight})


def leaked(rng: Generator) -> Problem:
    """A column made from the target, which holds another row's when the time comes to predict."""
    problem = curve(rng)
    made = np.where(_OLD, problem.y, rng.permutation(problem.y))
    copy = made + 10 ** rng.uniform(-4, -1.5) * rng.normal(size=ROWS)
    rest = copy - problem.X.x0 if rng.random() < 0.5 else 1.2 * copy
    return Problem(problem.X.assign(later=rest), problem.y)


WITHOUT_A_MISTAKE: dict[str, Callable[[Generator], Problem]] = {
    "a curve": curve,
    "idle columns": lambda rng: curve(rng, 20),
    "skewed noise": skewed,
    "classes": classes,
    "costs": costs,
    "counts": counts,
    "censoring": lambda rng: lifetimes(rng, named=True),
    "groups": lambda rng: schools(rng, named=True),
    "drift": lambda rng: days(rng, named=True),
}
PROBLEMS: dict[str, Callable[[Generator], Problem]] = {
    **WITHOUT_A_MISTAKE,
    "costs as Student-t": lambda rng: costs(rng, likelihood="student_t"),
    "counts as Poisson": lambda rng: counts(rng, likelihood="poisson"),
    "unnamed censoring": lambda rng: lifetimes(rng, named=False),
    "unnamed groups": lambda rng: schools(rng, named=False),
    "unnamed time": lambda rng: days(rng, named=False, jumps=True),
    "jumps in time": lambda rng: days(rng, named=True, jumps=True),
    "survey weights": survey_weights,
    "leaks": leaked,
}
