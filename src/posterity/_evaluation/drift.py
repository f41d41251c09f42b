"""How new rows differ from the training rows, as a plain tree."""

import numpy as np
import pandas as pd

from posterity._checks.extent import level_shares
from posterity._encoding.features import BooleanCoder, CategoryCoder
from posterity._errors import held_warnings
from posterity._estimators.drift import drift_of
from posterity._estimators.fitted import Fitted
from posterity._evaluation.scorecard import Tree

# For a file with no profile. In sds of a number, or as a share of the rows.
_NOTABLE_SHIFT, _NOTABLE_SHARE = 0.5, 0.2


def drift_tree(fitted: Fitted, frame: pd.DataFrame) -> Tree:
    """`drift` has a line for each column, the most changed first. The figures are those of the
    estimators' `drift`, where `notable` is called `drifted` and `outside` is called `new`.

    A figure that does not apply, or that the model file cannot give, is None.
    """
    if fitted.profile is None:
        with held_warnings():
            lines, pred = _by_extent(fitted, fitted.features(frame)), fitted.predict(frame)
        outside = float(np.mean(np.asarray(pred.outside)))
        return {"drift": lines, "outside": outside, "predictions": []}
    table = drift_of(fitted, frame)
    named = table.assign(notable=table["drifted"], outside=table["new"]).reset_index()
    return {
        "drift": named.astype(object).where(named.notna(), None).to_dict("records"),
        **table.attrs,
    }


def _by_extent(fitted: Fitted, features: np.ndarray) -> list[Tree]:
    """From the little that a file of format 1 or 2 knows of its training columns."""
    lines, support, chance = [], fitted.support, 3 / np.sqrt(len(features))
    for name, coder in fitted.encoder.coders.items():
        own = features[:, fitted.encoder.groups[name]]
        first, shift, changed = fitted.encoder.groups[name][0], None, None
        outside = support.beyond(first, own[:, 0])
        if isinstance(coder, CategoryCoder):
            outside = coder.unseen(own)
            if (shares := support.shares[first]) is not None:
                changed = float(np.abs(level_shares(own[:, 0]) - shares).sum() / 2)
        elif isinstance(coder, BooleanCoder):
            changed = float(abs(own[:, 0].mean() - coder.share)) if 0 < coder.share < 1 else None
        elif coder.sd > 0:
            shift = float(own[:, 0].mean())
        line = {
            "column": name,
            "shift": shift,
            "changed": changed,
            "outside": float(outside.mean()),
        }
        size = max(
            abs(shift or 0) / max(_NOTABLE_SHIFT, chance),
            (changed or 0) / max(_NOTABLE_SHARE, chance),
            outside.mean() / max(_NOTABLE_SHARE / 2, chance**2 / 3),
        )
        expected = coder.kind == "date" or name in (fitted.roles.time, *fitted.roles.groups)
        lines.append((size, line | {"notable": bool(size > 1 and not expected)}))
    return [line for _, line in sorted(lines, key=lambda item: (not item[1]["notable"], -item[0]))]
