"""Draws in the container that ArviZ reads."""

from importlib import import_module, metadata
from typing import Any

import numpy as np

from posterity._beliefs.draws import Draws
from posterity._checks.run import Run
from posterity._encoding.rows import Rows
from posterity._errors import PosterityError, require
from posterity._predictive import log_prob_by_draw

_MOST_BYTES = 2**32


def data_tree(draws: Draws, run: Run, rows: Rows | None) -> Any:
    xarray = require("xarray", extra="arviz", purpose="to_arviz")
    lead = draws.positions.shape[:2]
    coords = {"chain": np.arange(lead[0]), "draw": np.arange(lead[1])}

    def by_draw(arrays: dict[str, np.ndarray]) -> Any:
        variables, own = {}, dict(coords)
        for name, values in arrays.items():
            name = name.replace("/", ".")  # A slash would name a node of the tree.
            extra = {f"{name}_dim_{axis}": np.arange(n) for axis, n in enumerate(values.shape[2:])}
            variables[name] = ((*coords, *extra), np.array(values))
            own |= extra
        attributes = {"inference_library": "posterity", "method": run.method}
        return xarray.Dataset(variables, own, attributes)

    groups = {"posterior": by_draw(draws.values())}
    if stats := {k: v for k, v in run.by_draw.items() if np.shape(v)[:2] == lead}:
        groups["sample_stats"] = by_draw(stats)
    if rows is not None:
        if (size := 8 * len(draws.flat) * len(rows.y)) > _MOST_BYTES:
            raise PosterityError(
                f"The log likelihood of {len(rows.y):,} rows would take {size / 2**30:.0f} GiB. "
                "Pass a sample of the rows: to_arviz(X[:n], y[:n])."
            )
        values = log_prob_by_draw(draws.predict_rows(rows), rows.y, rows.censoring) * rows.weight
        groups["log_likelihood"] = by_draw({"y": values.reshape(*lead, -1)})
        y = rows.y[:, 0] if rows.y.shape[1] == 1 else rows.y
        groups["observed_data"] = xarray.Dataset(
            {"y": (("y_dim_0", "target")[: y.ndim], y.copy())}, {"y_dim_0": np.arange(len(y))}
        )
    if _has_old_arviz():
        return import_module("arviz").InferenceData(**groups)
    return xarray.DataTree.from_dict(groups)


def _has_old_arviz() -> bool:
    """ArviZ before 1.0, which is all that Python 3.11 gets, cannot read a DataTree."""
    try:
        return metadata.version("arviz").startswith("0.")
    except metadata.PackageNotFoundError:
        return False
