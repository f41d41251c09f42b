"""`posterity predict`"""

import re
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Annotated, Any

from posterity._cli import flags
from posterity._cli.flags import option
from posterity._cli.terminal import tell
from posterity._errors import PosterityError, PosterityWarning

if TYPE_CHECKING:
    import pandas as pd

    from posterity._encoding.encoder import Encoder
    from posterity._io.tables import Table

CHUNK_ROWS = 50_000
_CHUNK_CELLS = 2_000_000
# A warning up to its first figure, which is where two chunks' warnings start to differ.
_SUBJECT = re.compile(r"""(?:'(?:[^'\\]|\\.)*'|"[^"]*"|\D)*""")


@flags.reads_table
def predict(
    model: flags.ModelFile,
    data: flags.Data,
    *,
    out: Annotated[
        str | None,
        option(
            "--out", "FILE", "A .csv, .tsv, .parquet or .json file. By default, CSV is printed."
        ),
    ] = None,
    level: Annotated[
        float, option("--level", "P", "The probability between lower and upper.")
    ] = 0.9,
    ids: Annotated[
        list[str] | None, option("--id", "COL", "Copy a column to the output. Repeatable.")
    ] = None,
    as_json: flags.Json = False,
    reading: Any,
) -> None:
    """Predict each row of a table, with error bars."""
    from posterity._cli import paths
    from posterity._io import tables
    from posterity._io.tables.names import counted

    if not 0 < level < 1:
        raise PosterityError(f"--level is a probability, such as 0.9; got {level:g}.")
    paths.check_outputs([model, data], {"--out": None if out == "-" else out})
    writer = tables.TableWriter(out, "json" if as_json else None)
    estimator = _estimator(model)

    rows = outside = 0
    warned: dict[str, int] = {}
    with writer, closing(_chunks(data, reading, estimator._encoder)) as chunks:
        for table in chunks:
            for note in table.notes:
                tell(note)
            with _each_subject_once(warned):
                frame = _predictions(estimator, table, ids or [], level)
            writer.write(frame)
            rows += len(frame)
            outside += int(frame["outside"].to_numpy().reshape(len(frame), -1)[:, 0].sum())
    if any(count > 1 for count in warned.values()):
        tell("Each warning counts only the first block of rows that had it; later rows had more.")
    tell(f"Predicted {counted(rows, 'row')}" + (f" into {writer.path}" if writer.path else "."))
    if outside:
        tell(
            f"warning: {outside:,} of {rows:,} lie outside the training data, where the error bars "
            "are less sure. The column 'outside' marks them."
        )


def _estimator(path: str) -> Any:
    from posterity._loading import load

    model = load(path)
    if not hasattr(model, "predict_dist"):
        raise PosterityError(
            f"{path} holds a posterior over arrays, which knows no columns. Predict from Python "
            "with posterity.load, or give a model from `posterity fit` or an estimator."
        )
    # The command line's verdict also knows the held-out test.
    judged = model._record.summary or vars(model.diagnose())
    if judged["verdict"] == "failed":
        tell(f"warning: This model failed its checks. {judged['reasons'][0]}")
    return model


def _chunks(data: str, reading: Any, encoder: "Encoder") -> Any:
    from posterity._io.tables import read_chunks

    width = max(len(encoder.inputs), len(encoder.feature_names))
    rows = min(CHUNK_ROWS, max(100, _CHUNK_CELLS // width))
    if not encoder.named:
        tell("The model was fitted without column names, so columns are taken in order.")
        return read_chunks(data, reading, rows=rows)
    return read_chunks(
        data, reading, rows=rows, kinds=encoder.kinds, conventions=encoder.conventions
    )


def _predictions(estimator: Any, table: "Table", ids: list[str], level: float) -> "pd.DataFrame":
    import pandas as pd

    from posterity._io.tables.names import find_columns

    ids = list(dict.fromkeys(find_columns(table.frame.columns, ids)))
    inputs = table.frame.set_axis(table.lines)
    if not estimator._encoder.named and inputs.shape[1] > estimator.n_features_in_:
        inputs = inputs.drop(columns=ids)
    frame = estimator.predict_dist(inputs).to_frame(level).reset_index(drop=True)
    carried = [pd.Series(table.text(name), name=name, dtype=object) for name in ids]
    return pd.concat([frame, *carried], axis=1)


@contextmanager
def _each_subject_once(warned: dict[str, int]) -> Iterator[None]:
    """Show a chunk's warnings unless an earlier chunk had them; count the chunks in `warned`."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", PosterityWarning)
        yield
    messages = [str(warning.message) for warning in caught]
    for subject, message in {_SUBJECT.findall(text)[0]: text for text in messages}.items():
        warned[subject] = warned.get(subject, 0) + 1
        if warned[subject] == 1:
            tell(f"warning: {message}")
