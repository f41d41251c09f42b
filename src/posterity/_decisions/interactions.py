"""Which pairs of columns act together."""

from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from posterity._estimators.fitted import Fitted
from posterity._predictive import draw_means

_ROWS, _DRAWS = 300, 16


def strongest_pairs(
    fitted: Fitted, frame: pd.DataFrame, columns: list[str]
) -> list[dict[str, Any]]:
    """For each pair, the sd of the part of the prediction that needs both, the largest first.

    Take a row's cells in two columns from another row. The change from taking both, less the
    changes from taking each, is zero if the two only add. Its mean square is four times the
    variance of their interaction (Liu and Owen, 2006). Of two classes the second is measured.
    """
    rng, positions = np.random.default_rng(0), fitted.positions(frame)
    own, other = (
        frame.iloc[rng.integers(len(frame), size=_ROWS)].reset_index(drop=True) for _ in range(2)
    )
    model = fitted.at_most(_DRAWS, rng)

    def taking(*names: str) -> np.ndarray:
        mixed = own.copy()
        for name in names:
            mixed.isetitem(positions[name], other.iloc[:, positions[name]])
        pred = model.predict(mixed)
        return draw_means(pred).mean(axis=0)[:, 1 if pred.classes is not None else 0]

    plain, alone = taking(), {name: taking(name) for name in columns}
    sizes = {}
    for one, two in combinations(columns, 2):
        joint = taking(one, two) - alone[one] - alone[two] + plain
        sizes[one, two] = float(np.sqrt(np.mean(joint**2))) / 2
    ranked = sorted(sizes, key=sizes.__getitem__, reverse=True)
    return [{"columns": list(pair), "size": sizes[pair]} for pair in ranked]
