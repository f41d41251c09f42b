"""`predict --total`, in memory that grows with neither the rows nor their groups."""

import pickle
import tempfile
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from posterity._cli import cells, models
from posterity._errors import held_warnings
from posterity._estimators.fitted import Fitted
from posterity._io.tables import Table
from posterity._predictive import total_of

# Each group holds a thousand or more simulated sums until its last row has been seen.
_GROUPS_A_PASS = 4000


def totals(
    fitted: Fitted, tables: Iterable[Table], by: str | None, weight: str | None, level: float
) -> Iterator[pd.DataFrame]:
    """The lines of the result, for a few groups at a time.

    The rows wait in a temporary file, since standard input cannot be read twice.
    """
    with tempfile.TemporaryFile() as spool:
        sizes, known = [], set[Any]()
        for table in tables:
            rows = models.inputs(fitted, table, list(filter(None, [by, weight])))
            weights = np.asarray(cells.weights(table, weight)) if weight else np.ones(len(rows))
            labels = np.asarray(table.text(by) if by else ["total"] * len(rows), object)
            pickle.dump((rows, weights, labels), spool)
            sizes.append(len(rows))
            known.update(labels)

        def batches(wanted: pd.Index) -> Iterator[Any]:
            spool.seek(0)
            for rows, weights, labels in (pickle.load(spool) for _ in sizes):
                if (own := pd.Index(labels).isin(wanted)).any():
                    yield fitted.predict(rows[own]), weights[own], labels[own]

        ordered = pd.Index(list(known)).sort_values()
        for start in range(0, len(ordered), _GROUPS_A_PASS):
            with held_warnings():  # Reading the rows has given them.
                some = batches(ordered[start : start + _GROUPS_A_PASS])
                total = total_of(some, sizes[0])
            frame = total.to_frame(level)
            if by:
                frame.insert(0, by, frame.index, allow_duplicates=True)
            yield frame.reset_index(drop=True)
