"""Which rows of a table test a fit, and the sentence that says so."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from posterity._checks.seen import row_hashes
from posterity._encoding.encoder import Encoder
from posterity._errors import PosterityError
from posterity._io.tables.names import counted, listed, shown

LEAST_ROWS = 10
_FOLDS = 5
_MOST_ROWS_FOR_FOLDS = 300
_MOST_ROWS = 25_000
_LEAST_DISTINCT_ROWS = 20


@dataclass(frozen=True, eq=False)
class Labelled:
    """A table as an estimator takes it. `y` has a column for each target."""

    X: pd.DataFrame
    y: pd.DataFrame
    classifies: bool
    weight: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.X)

    @property
    def target(self) -> Any:
        return self.y.iloc[:, 0] if self.y.shape[1] == 1 else self.y

    @property
    def weights(self) -> np.ndarray:
        return np.ones(len(self)) if self.weight is None else self.weight

    def take(self, rows: np.ndarray) -> "Labelled":
        weight = None if self.weight is None else self.weight[rows]
        return Labelled(self.X.iloc[rows], self.y.iloc[rows], self.classifies, weight)


@dataclass(frozen=True, eq=False)
class Split:
    pairs: list[tuple[np.ndarray, np.ndarray]]
    """The training rows and the test rows of each fit."""
    how: str
    notes: list[str]

    @property
    def tested(self) -> np.ndarray:
        return np.concatenate([test for _, test in self.pairs])


def at_random(rows: Labelled, encoder: Encoder, seed: int, *, folds: bool = True) -> Split:
    """A fifth of the rows; all five fifths in turn on a small table; a sample of a large one.

    Classes are spread evenly, and every fit is trained on every class.
    """
    if len(rows) < LEAST_ROWS:
        raise PosterityError(
            f"With only {counted(len(rows), 'row')}, none can be spared to test the fit. "
            f"That takes at least {LEAST_ROWS}."
        )
    groups = _copies(encoder.transform(rows.X), rows.y)
    first = np.unique(groups, return_index=True)[1]
    labels = pd.factorize(rows.target)[0] if rows.classifies else np.zeros(len(rows), int)
    order = np.random.default_rng(seed).permutation(len(first))
    order = order[np.argsort(labels[first][order], kind="stable")]
    parts = max(_FOLDS, -(-_FOLDS * len(rows) // _MOST_ROWS))
    part = (np.argsort(order) % parts)[groups]
    lone = np.bincount(labels[first])[labels] == 1
    if lone.all():
        raise PosterityError("Every class occurs only once, so no row can test the fit.")

    every_fold = folds and len(rows) <= _MOST_ROWS_FOR_FOLDS
    pairs = []
    for fold in np.unique(part[~lone])[: None if every_fold else 1]:
        test = (part == fold) & ~lone
        train = ~test & ((part - fold) % parts < _FOLDS)
        train |= ~test & ~np.isin(labels, labels[train])
        pairs.append((np.flatnonzero(train), np.flatnonzero(test)))

    train, test = pairs[0]
    how = f"{len(test):,} rows chosen at random, predicted by a fit on the other {len(train):,}"
    if every_fold:
        how = (
            f"{np.sum(~lone):,} rows in {len(pairs)} folds, each fold predicted by a fit on the "
            "others"
        )
    elif parts > _FOLDS:
        how = f"{len(test):,} rows chosen at random, predicted by a fit on {len(train):,} others"
    notes = []
    if parts > _FOLDS:
        notes.append("The test fit saw a sample of the rows; a fit on all is likely to be better.")
    if repeats := len(rows) - len(first):
        notes.append(
            f"Copies of a row ({repeats:,} in all) were kept together, so none was tested on a "
            "fit that had seen its twin."
        )
    if lone.any():
        notes.append(
            f"Classes that occur once could not be tested: {listed(rows.target[lone].unique())}."
        )
    return Split(pairs, how, notes)


def where(rows: Labelled, chosen: np.ndarray, condition: str) -> Split:
    """The rows that meet a condition, predicted from all the others."""
    if chosen.all() or not chosen.any():
        raise PosterityError(
            f"{'Every' if chosen.any() else 'No'} row meets {shown(condition)}. Choose a "
            "condition that holds for some rows, to test on, and not for the rest."
        )
    test, notes = chosen, []
    if rows.classifies:
        test = chosen & rows.target.isin(rows.target[~chosen].unique()).to_numpy()
        if not test.any():
            raise PosterityError(
                f"The rows with {shown(condition)} have only classes that the other rows lack, "
                "so no fit could predict them. Choose another condition."
            )
        if lost := int(np.sum(chosen & ~test)):
            notes.append(
                f"Left out {counted(lost, 'row')} of classes that the training rows lack: "
                f"{listed(rows.target[chosen & ~test].unique())}."
            )
    how = (
        f"the {counted(int(test.sum()), 'row')} with {shown(condition)}, predicted by a fit on the "
        f"other {np.sum(~chosen):,}"
    )
    return Split([(np.flatnonzero(~chosen), np.flatnonzero(test))], how, notes)


def _copies(features: np.ndarray, y: pd.DataFrame) -> np.ndarray:
    """A number for each row, shared by rows that are copies of each other.

    Where inputs and target both take few values, rows coincide by chance, as new rows will.
    Holding those out together would remove whole outcomes from training, so they stay apart.
    """
    inputs, targets = row_hashes(features), pd.util.hash_pandas_object(y, index=False).to_numpy()
    groups, distinct = pd.factorize(inputs + targets)
    inputs_tell = len(distinct) <= 1.1 * len(pd.unique(inputs))
    targets_tell = len(distinct) <= 2 * len(pd.unique(targets))
    copied = len(distinct) >= _LEAST_DISTINCT_ROWS and (inputs_tell or targets_tell)
    return groups if copied else np.arange(len(groups))
