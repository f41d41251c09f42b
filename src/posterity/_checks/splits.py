"""Which rows test a fit: rows at random, whole groups, later rows, or those that a user chose.

`labels` holds each row's class, and is None for a numeric target.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from posterity._checks.seen import row_hashes, with_targets
from posterity._errors import PosterityError
from posterity._io.tables.names import counted, listed, shown

_LEAST_ROWS = 10
_PARTS = 5
MOST_ROWS_FOR_FOLDS = 300
_ENOUGH_GROUPS = 60
_MOST_TRAINED, _MOST_TESTED = 20_000, 5000
_LEAST_DISTINCT_ROWS = 20
_ORIGINS = 3
_FIRST_ORIGIN = 0.55
_SPELLS_AN_ORIGIN = 4
_SAMPLED = "The test fit saw a sample of the rows; a fit on all is likely to be better."

Pair = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True, eq=False)
class Split:
    pairs: list[Pair]
    """The training rows and the test rows of each fit."""
    how: str
    notes: list[str]
    on: str = "held_out"
    cluster: np.ndarray | None = None
    """For each row of the table, a number shared by rows whose errors go together."""
    by: str | None = None
    """The column whose groups are held out."""

    @property
    def tested(self) -> np.ndarray:
        return np.concatenate([test for _, test in self.pairs])


def in_folds(y: np.ndarray, folds: int, seed: int) -> Split:
    """Every row once. A target with few values, such as labels, is spread evenly."""
    codes, values = pd.factorize(y.reshape(len(y), -1)[:, 0])
    return of_parts(dealt(np.arange(len(y)), codes * (len(values) * folds <= len(y)), folds, seed))


def of_parts(part: np.ndarray) -> Split:
    """Each part in turn, predicted from the others."""
    pairs = [(np.flatnonzero(part != one), np.flatnonzero(part == one)) for one in np.unique(part)]
    return Split(pairs, f"{len(part):,} rows in {len(pairs)} folds", [])


def at_random(
    features: np.ndarray,
    y: np.ndarray,
    labels: np.ndarray | None,
    seed: int,
    *,
    folds_up_to: int = MOST_ROWS_FOR_FOLDS,
) -> Split:
    """A fifth of the rows, or a sample of a large table.

    A table of at most `folds_up_to` rows gives all five fifths in turn.
    """
    rows = _enough(len(y))
    units = _copies(features, y)
    codes = np.zeros(rows, int) if labels is None else pd.factorize(labels)[0]
    lone = np.bincount(codes[np.unique(units, return_index=True)[1]])[codes] == 1
    if lone.all():
        raise PosterityError("Every class occurs only once, so no row can test the fit.")
    parts = _parts(rows)
    part = dealt(units, codes, parts, seed)
    every_fold = rows <= folds_up_to
    pairs = []
    for fold in np.unique(part[~lone])[: None if every_fold else 1]:
        test = (part == fold) & ~lone
        train = ~test & ((part - fold) % parts < _PARTS)
        train |= ~test & ~np.isin(codes, codes[train])
        pairs.append((np.flatnonzero(train), np.flatnonzero(test)))

    train, test = pairs[0]
    others = f"{len(train):,} others" if parts > _PARTS else f"the other {len(train):,}"
    how = f"{len(test):,} rows chosen at random, predicted by a fit on {others}"
    if every_fold:
        how = f"{np.sum(~lone):,} rows in {len(pairs)} folds, each predicted by a fit on the others"
    notes = [_SAMPLED] * (parts > _PARTS)
    if repeats := rows - units.max() - 1:
        notes.append(
            f"Copies of a row ({repeats:,} in all) were kept together, so none was tested on a "
            "fit that had seen its twin."
        )
    if labels is not None and lone.any():
        notes.append(
            f"Classes that occur once could not be tested: {listed(list(np.unique(labels[lone])))}."
        )
    return Split(pairs, how, notes)


def by_groups(
    groups: np.ndarray, column: str, labels: np.ndarray | None, seed: int, folds: int | None = None
) -> Split:
    """Whole groups: a fifth at a time until enough have been tested, or all of them in `folds`."""
    units, names = pd.factorize(groups)
    if len(names) < max(3, folds or 0):
        raise PosterityError(
            f"{shown(column)} has only {len(names)} groups, too few to hold whole ones out."
        )
    parts = folds or min(len(names), _parts(_enough(len(units))))
    part = dealt(units, np.zeros(len(units), int), parts, seed)
    fits = folds or min(parts, _PARTS, -(-_ENOUGH_GROUPS * parts // len(names)))
    reach = folds or _PARTS
    masks = [((part != i) & ((part - i) % parts < reach), part == i) for i in range(fits)]
    pairs, notes = _with_every_class(masks, labels)
    tested = np.concatenate([test for _, test in pairs])
    how = (
        f"{len(tested):,} rows in {len(np.unique(units[tested])):,} whole groups of "
        f"{shown(column)}, each predicted by a fit on other groups"
    )
    return Split(pairs, how, notes + [_SAMPLED] * (parts > reach), "groups", units, column)


def by_time(
    times: np.ndarray, column: str, labels: np.ndarray | None, origins: int | None = None
) -> Split:
    """The later rows, in stretches that are each predicted from what came before them."""
    rows, origins = _enough(len(times)), origins or _ORIGINS
    ordered = np.sort(times)
    cuts = np.unique(ordered[(rows * np.linspace(_FIRST_ORIGIN, 1, origins + 1)[:-1]).astype(int)])
    cuts = cuts[cuts > np.unique(ordered)[:2][-1]]  # A fit needs two times to see any change.
    if not len(cuts):
        raise PosterityError(f"{shown(column)} has too few distinct times to test on later ones.")
    stretch, lottery = np.searchsorted(cuts, times, "right"), np.random.default_rng(0).random(rows)

    def at_most(mask: np.ndarray, most: int) -> np.ndarray:
        return mask & (lottery * mask.sum() < most)

    masks = [
        (at_most(stretch <= i, _MOST_TRAINED), at_most(stretch == i + 1, _MOST_TESTED // len(cuts)))
        for i in range(len(cuts))
    ]
    pairs, notes = _with_every_class(masks, labels)
    how = (
        f"{sum(len(test) for _, test in pairs):,} later rows by {shown(column)}, from "
        f"{counted(len(pairs), 'origin')}, each predicted by a fit on earlier rows"
    )
    notes += [_SAMPLED] * bool(np.sum(stretch < len(cuts)) > _MOST_TRAINED)
    cluster = np.zeros(rows, int)
    cluster[stretch > 0] = spells(times[stretch > 0], _SPELLS_AN_ORIGIN * len(cuts))
    return Split(pairs, how, notes, "future", cluster)


def spells(times: np.ndarray, count: int = _SPELLS_AN_ORIGIN * _ORIGINS) -> np.ndarray:
    """Numbers runs of consecutive times, since errors that are close in time go together."""
    return np.searchsorted(np.sort(times), times) * count // len(times)


def where(chosen: np.ndarray, condition: str, labels: np.ndarray | None) -> Split:
    """The rows that meet a condition, predicted from all the others."""
    if chosen.all() or not chosen.any():
        raise PosterityError(
            f"{'Every' if chosen.any() else 'No'} row meets {shown(condition)}. Choose a "
            "condition that holds for some rows, to test on, and not for the rest."
        )
    test, notes = chosen, []
    if labels is not None:
        test = chosen & pd.Series(labels).isin(labels[~chosen]).to_numpy()
        if not test.any():
            raise PosterityError(
                f"The rows with {shown(condition)} have only classes that the other rows lack, "
                "so no fit could predict them. Choose another condition."
            )
        if lost := int(np.sum(chosen & ~test)):
            notes.append(
                f"Left out {counted(lost, 'row')} of classes that the training rows lack: "
                f"{listed(pd.unique(labels[chosen & ~test]))}."
            )
    how = (
        f"the {counted(int(test.sum()), 'row')} with {shown(condition)}, predicted by a fit on the "
        f"other {np.sum(~chosen):,}"
    )
    return Split([(np.flatnonzero(~chosen), np.flatnonzero(test))], how, notes)


def _enough(rows: int) -> int:
    if rows < _LEAST_ROWS:
        raise PosterityError(
            f"With only {counted(rows, 'row')}, none can be spared to test the fit. "
            f"That takes at least {_LEAST_ROWS}."
        )
    return rows


def _parts(rows: int) -> int:
    """Five parts make a fit and its test. A large table has more, which go unused."""
    return max(_PARTS, -(-rows // _MOST_TESTED))


def dealt(units: np.ndarray, strata: np.ndarray, parts: int, seed: int) -> np.ndarray:
    """Each row's part. A unit's rows stay together, and each stratum is dealt evenly."""
    first = np.unique(units, return_index=True)[1]
    order = np.random.default_rng(seed).permutation(len(first))
    order = order[np.argsort(strata[first][order], kind="stable")]
    return (np.argsort(order) % parts)[units]


def _with_every_class(masks: list[Pair], labels: np.ndarray | None) -> tuple[list[Pair], list[str]]:
    """A class that a fit would lack is trained on, and so not tested."""
    codes, classes = pd.factorize(np.zeros(len(masks[0][0])) if labels is None else labels)
    pairs, lacking = [], set()
    for train, test in masks:
        moved = ~np.isin(codes, codes[train])
        lacking.update(classes[codes[moved]])
        if (test & ~moved).any():
            pairs.append((np.flatnonzero(train | moved), np.flatnonzero(test & ~moved)))
    if not pairs:
        raise PosterityError("The rows to test have only classes that the other rows lack.")
    note = f"Classes that a fit would have lacked were not tested: {listed(sorted(lacking))}."
    return pairs, [note] * bool(lacking)


def _copies(features: np.ndarray, y: np.ndarray) -> np.ndarray:
    """A number for each row, shared by rows that are copies of each other.

    Where inputs and target both take few values, rows coincide by chance, as new rows will.
    Holding those out together would remove whole outcomes from training, so they stay apart.
    """
    inputs = row_hashes(features)
    codes = np.column_stack([pd.factorize(column)[0] for column in y.reshape(len(y), -1).T])
    units, distinct = pd.factorize(with_targets(inputs, codes))
    inputs_tell = len(distinct) <= 1.1 * len(pd.unique(inputs))
    targets_tell = len(distinct) <= 2 * len(pd.unique(row_hashes(codes)))
    copied = len(distinct) >= _LEAST_DISTINCT_ROWS and (inputs_tell or targets_tell)
    return units if copied else np.arange(len(units))
