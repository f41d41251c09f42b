"""A saved model, and the reading of new rows for it."""

from collections.abc import Generator, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from posterity._cli.cells import Usable, spelt_as
from posterity._cli.terminal import announce
from posterity._errors import PosterityError
from posterity._estimators.fitted import Fitted
from posterity._estimators.labelled import Labelled
from posterity._io import tables
from posterity._io.tables.names import find_columns
from posterity._loading import load_record

CHUNK_ROWS = 50_000
_CHUNK_CELLS = 2_000_000


def open_model(path: str) -> Fitted:
    model = load_record(path)
    if not isinstance(model, Fitted):
        raise PosterityError(
            f"{path} holds a posterior over arrays, which knows no columns. Use it from Python "
            "with posterity.load, or give a model from `posterity fit` or an estimator."
        )
    if not model.encoder.named:
        announce("The model was fitted without column names, so columns are taken in order.")
    return model


def warn_if_failed(model: Fitted) -> bool:
    # The command line's verdict also knows the held-out test.
    judged = model.summary or vars(model.diagnose())
    if failed := judged["verdict"] == "failed":
        announce(f"warning: This model failed its checks. {judged['reasons'][0]}")
    return failed


def read_chunks(
    model: Fitted, data: str, reading: tables.ReadOptions, weight: str | None
) -> Generator[tables.Table, None, None]:
    width = max(len(model.encoder.inputs), len(model.encoder.feature_names))
    rows = min(CHUNK_ROWS, max(100, _CHUNK_CELLS // width))
    known = _known(model, [weight] if weight else [])
    yield from tables.read_chunks(data, reading, rows=rows, **known)


def read_whole(
    model: Fitted,
    data: str,
    reading: tables.ReadOptions,
    typed: Sequence[str] = (),
    targets: Sequence[str] = (),
) -> tables.Table:
    """The columns in `typed` must be there. The `targets` need not."""
    table = tables.read_table(data, reading, **_known(model, typed, targets))
    for note in table.notes:
        announce(note)
    return table


def _known(model: Fitted, typed: Sequence[str], targets: Sequence[str] = ()) -> dict[str, Any]:
    """How the training file was read. Columns neither of the model nor in `typed` stay text."""
    known = {
        "targets": targets,
        "task": "regression" if model.classes is None else "classification",
    }
    if not model.encoder.named:
        return known
    conventions = dict(model.encoder.reading)
    if model.classes is not None:
        # A class called NA is no empty cell.
        classes = {target: list(map(str, model.classes)) for target in targets}
        conventions["levels"] = conventions["levels"] | classes
    return known | {"kinds": model.kinds, "columns": typed, "conventions": conventions}


def inputs(model: Fitted, table: tables.Table, others: Sequence[str] = ()) -> pd.DataFrame:
    """Indexed by line. `others` make way where the model takes its columns by position."""
    frame = table.frame.set_axis(table.lines)
    crowded = not model.encoder.named and frame.shape[1] > len(model.encoder.inputs)
    return frame.drop(columns=find_columns(frame.columns, others)) if crowded else frame


def target_names(model: Fitted) -> list[str]:
    """Those of the fit, if it knew any."""
    return (model.summary or {}).get("targets") or model.target_names or []


def targets(model: Fitted, given: list[str] | None) -> list[str]:
    """The columns that hold the true values."""
    names = given or target_names(model)
    if len(names) != model.targets:
        raise PosterityError(
            f"The model predicts {model.targets} target(s). Name the true values with --target, "
            "once for each and in the model's order."
        )
    return names


def labelled(
    model: Fitted,
    usable: Usable,
    inputs: list[str],
    right: str | None = None,
    left: str | None = None,
) -> Labelled:
    """With classes spelt as the model spells them."""
    rows = usable.labelled(inputs, model.classes is not None, right, left)
    if model.classes is None:
        return rows
    words = rows.target.unique().tolist()
    labels = dict(zip(words, spelt_as(words, model.classes.tolist()), strict=True))
    return replace(rows, y=rows.target.map(labels).to_frame())
