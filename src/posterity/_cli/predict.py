"""`posterity predict`"""

import re
from collections import Counter
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Annotated

from typer import Option

from posterity._cli import flags
from posterity._cli.flags import option
from posterity._cli.terminal import announce, finish
from posterity._errors import PosterityError, held_warnings

if TYPE_CHECKING:
    import pandas as pd

    from posterity._io.tables import Table
    from posterity._predictive import Predictive

_MARKED = " The column 'outside' marks them."
# A warning up to its first figure, which is where two chunks' warnings start to differ.
_SUBJECT = re.compile(r"""(?:'(?:[^'\\]|\\.)*'|"[^"]*"|\D)*""")


@flags.reads_table
def predict(
    model: flags.ModelFile,
    data: flags.Data,
    *,
    out: flags.TableOut = None,
    level: flags.Level = 0.9,
    ids: Annotated[
        list[str] | None, option("--id", "COL", "Copy a column to the output. Repeatable.")
    ] = None,
    total: Annotated[bool, Option("--total", help="Predict the sum over the rows.")] = False,
    by: Annotated[
        str | None, option("--by", "COL", "With --total, a sum for each value of this column.")
    ] = None,
    weight: flags.Weight = None,
    as_json: flags.Json = False,
    strict: flags.Strict = False,
    explain: Annotated[
        int | None, option("--explain", "N", "Add each row's N largest reasons.", min=1)
    ] = None,
    reading: flags.Reading,
) -> None:
    """Predict each row of a table, or their total, with error bars."""
    from posterity._cli import paths
    from posterity._io import tables
    from posterity._io.tables.names import counted

    flags.check_level(level)
    if not total and (by or weight):
        raise PosterityError(f"{'--by' if by else '--weight'} is for totals. Add --total.")
    if total and ids:
        raise PosterityError("A total has no row to copy --id from. Use --by for a sum of each.")
    if total and explain:
        raise PosterityError("Reasons are for single rows. Drop --explain, or --total.")
    paths.check_outputs([model, data], {"--out": None if out == "-" else out})
    writer = tables.TableWriter(out, "json" if as_json else None)

    from posterity._cli import models
    from posterity._cli.totals import totals

    fitted = models.open_model(model)
    failed = models.warn_if_failed(fitted)
    counts: Counter[str] = Counter()
    warned: Counter[str] = Counter()
    others = [*(ids or []), *filter(None, [by, weight])]

    def batches(chunks: Iterable["Table"]) -> Generator[tuple["Table", "Predictive"]]:
        for table in chunks:
            for note in table.notes:
                announce(note)
            with _each_subject_once(warned):
                pred = fitted.predict(models.inputs(fitted, table, others))
                counts.update(
                    rows=len(pred), outside=0 if pred.outside is None else int(pred.outside.sum())
                )
                yield table, pred

    chunks = models.read_chunks(fitted, data, reading, weight)
    with writer, closing(chunks), closing(batches(chunks)) as predicted:
        if total:
            for frame in totals(fitted, (table for table, _ in predicted), by, weight, level):
                writer.write(frame)
        else:
            for table, pred in predicted:
                frame = _by_row(table, pred, ids or [], level)
                if explain:
                    from posterity._cli.reasons import reason_columns

                    rows = models.inputs(fitted, table, others)
                    frame = frame.join(reason_columns(fitted, rows, explain, level), rsuffix=".1")
                writer.write(frame)
    if any(count > 1 for count in warned.values()):
        announce(
            "Each warning counts only the first block of rows that had it; later rows had more."
        )
    done = f"Predicted {'the total of ' * total}{counted(counts['rows'], 'row')}"
    announce(done + (f" into {writer.path}" if writer.path else "."))
    if counts["outside"]:
        announce(
            f"warning: {counts['outside']:,} of {counts['rows']:,} lie outside the training data, "
            f"where the error bars are less sure.{'' if total else _MARKED}"
        )
    finish(failed and strict)


def _by_row(table: "Table", pred: "Predictive", ids: list[str], level: float) -> "pd.DataFrame":
    import pandas as pd

    from posterity._io.tables.names import find_columns

    more: dict[str, object] = {
        name: table.text(name) for name in find_columns(table.frame.columns, ids)
    }
    if (classes := pred.classes) is not None:
        more["prediction_set"] = [
            "|".join(map(str, classes[s])) for s in pred.prediction_set(level)
        ]
    frame = pred.to_frame(level).reset_index(drop=True)
    return pd.concat([frame, pd.DataFrame(more, frame.index, dtype=object)], axis=1)


@contextmanager
def _each_subject_once(warned: Counter[str]) -> Iterator[None]:
    """Show a chunk's warnings unless an earlier chunk had them; count the chunks in `warned`."""
    with held_warnings() as messages:
        yield
    for subject, message in {_SUBJECT.findall(text)[0]: text for text in messages}.items():
        warned[subject] += 1
        if warned[subject] == 1:
            announce(f"warning: {message}")
