"""One-hot rows as class labels."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from posterity._encoding.rows import Dataset, Rows
from posterity._errors import PosterityError


def _labelled(rows: Rows) -> Rows:
    if not (np.isin(rows.y, (0, 1)).all() and (rows.y.sum(axis=1) == 1).all()):
        raise PosterityError(
            f"y has {rows.y.shape[1]} columns, but its rows are not one-hot. Pass one label a "
            "row, such as y.argmax(axis=1)."
        )
    return replace(rows, y=rows.y.argmax(axis=1)[:, None].astype(float))


@dataclass(frozen=True)
class _Loader:
    one_hot: Dataset

    def __iter__(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        return ((rows.X, rows.y) for rows in map(_labelled, self.one_hot.pieces()))


def with_labels(dataset: Dataset) -> Dataset:
    if dataset.targets == 1:
        return dataset
    source = _labelled(dataset.source) if dataset.in_memory else _Loader(dataset)
    return replace(dataset, source=source, targets=1)
