"""A classifier's labels, and the numbers that stand for them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from posterity._errors import PosterityError
from posterity._estimators.labelled import Labelled
from posterity._io.tables.names import listed, shown


def classes_of(table: Labelled, order: Sequence[Any] | None) -> np.ndarray:
    """The labels in the order of the probabilities: as given, or else sorted."""
    labels = np.asarray(table.target)
    if labels.dtype == object and len({isinstance(label, str) for label in labels}) > 1:
        raise PosterityError("The labels mix text and numbers. Make them all text.")
    if len(used := pd.unique(labels[table.weights > 0])) == 1:
        raise PosterityError(
            f"The target has only one class, {shown(used[0])}, so there is nothing to tell apart. "
            "Check that it is the right column."
        )
    found = np.unique(np.array(labels.tolist()) if labels.dtype == object else labels)
    if order is None:
        return found
    if np.ndim(order) != 1 or len(set(order)) < len(order):
        raise PosterityError(f"order lists each class once, from lowest to highest; got {order!r}.")
    classes = np.array(list(order))
    if lacking := [label for label in found.tolist() if label not in classes.tolist()]:
        raise PosterityError(
            f"The target holds {listed(lacking)}, which the order ({listed(list(order), 20)}) "
            "lacks. List every class, spelt and typed as in the target."
        )
    return classes


def codes(table: Labelled, classes: np.ndarray) -> np.ndarray:
    """(rows, 1): each label's place among the classes."""
    return pd.Index(classes).get_indexer(table.target)[:, None].astype(float)
