"""Rows are paired by position, as in scikit-learn. pandas users may expect pairing by label."""

from typing import Any

from posterity._errors import warn


def warn_if_reordered(X: Any, **paired: Any) -> None:
    """Warn of each pandas object in `paired` that has the row labels of X in another order.

    X is the user's table, or its index. Other labels altogether are no sign of a mistake: a
    Series made from an array counts from 0, whatever the rows are called.
    """
    if (index := _row_labels(X)) is None:
        return
    for name, values in paired.items():
        own = _row_labels(getattr(values, "index", None))
        if own is None or len(own) != len(index) or own.equals(index):
            continue
        if own.nlevels == index.nlevels and own.isin(index).all() and index.isin(own).all():
            warn(
                f"The index of {name} has the same labels as that of X, in another order. Rows are "
                "paired by position, not by label. To pair them by label, pass "
                f"{name}.loc[X.index]; if the order is right, pass {name}.to_numpy()."
            )


def _row_labels(table: Any) -> Any:
    """A pandas index, or None. It is told by `nlevels`, which spares importing pandas."""
    index = getattr(table, "index", table)
    return index if hasattr(index, "nlevels") else None
