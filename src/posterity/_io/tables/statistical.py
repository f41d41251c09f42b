"""The files of Stata, SAS and SPSS as columns of pandas series, with their value labels."""

import struct
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from posterity._errors import PosterityError, require
from posterity._io.tables.names import listed, match_columns, shown
from posterity._io.tables.sources import Source
from posterity._io.tables.text import level_of

Labels = Mapping[str, Mapping[Any, str]]  # by column, the label of each code

PROGRAMS = {"dta": "Stata", "sas7bdat": "SAS", "xport": "SAS", "sav": "SPSS", "por": "SPSS"}


def statistical_blocks(
    source: Source, rows: int | None, kinds: Mapping[str, str], notes: list[str]
) -> Iterator[tuple[np.ndarray, dict[str, pd.Series]]]:
    """Row numbers and columns, in blocks of at most `rows` rows. `kinds` are a fitted model's."""
    frame, labels = _stata(source) if source.format == "dta" else _sas_or_spss(source, notes)
    kinds = {column: kinds[name] for name, column in match_columns(frame.columns, kinds).items()}
    columns = {}
    for name, series in frame.items():
        # These programs store whole numbers as floats, and an id of 7 should not come back as 7.0.
        if series.dtype.kind == "f" and series.dropna().abs().lt(2**53).all():
            series = series.astype("Int64") if (series.dropna() % 1 == 0).all() else series
        columns[name] = _labelled(series, labels.get(name, {}), kinds.get(name), notes)
    step = rows or max(1, len(frame))
    for start in range(0, len(frame), step):
        block = {name: series.iloc[start : start + step] for name, series in columns.items()}
        yield np.arange(start, min(start + step, len(frame))) + 1, block


def _stata(source: Source) -> tuple[pd.DataFrame, Labels]:
    try:
        # pandas' own labelling turns a column into text if even one of its values has a label.
        with pd.read_stata(source.file, iterator=True, convert_categoricals=False) as reader:
            frame, sets = reader.read(), reader.value_labels()
            used = zip(frame.columns, reader._lbllist, strict=True)
            return frame, {name: sets[label_set] for name, label_set in used if label_set in sets}
    except (ValueError, KeyError, OverflowError, StopIteration, struct.error) as error:
        raise _unreadable(source, error) from error


def _sas_or_spss(source: Source, notes: list[str]) -> tuple[pd.DataFrame, Labels]:
    # pandas reads neither SAS's labels nor its newer transport files.
    purpose = f"Reading a file of {PROGRAMS[source.format]}"
    readstat = require("pyreadstat", extra="stats", purpose=purpose)
    try:
        read = getattr(readstat, f"read_{source.format}")
        named = {"encoding": source.encoding} if source.encoding and source.format != "por" else {}
        frame, about = read(source.file, dates_as_pandas_datetime=True, **named)
        labels = about.variable_value_labels
        if PROGRAMS[source.format] == "SAS" and (catalog := _catalog_beside(source.name)):
            sets = readstat.read_sas7bcat(str(catalog))[1].value_labels
            labels = {name: sets[s] for name, s in about.variable_to_label.items() if s in sets}
            notes.append(f"Value labels were taken from {catalog}.")
    except (readstat.ReadstatError, readstat.PyreadstatError, OverflowError) as error:
        raise _unreadable(source, error) from error
    return frame, labels


def _catalog_beside(name: str) -> Path | None:
    """SAS keeps value labels in a file of their own."""
    places = Path(name).with_suffix(".sas7bcat"), Path(name).with_name("formats.sas7bcat")
    return next(filter(Path.is_file, places), None)


def _labelled(
    series: pd.Series, labels: Mapping[Any, str], kind: str | None, notes: list[str]
) -> pd.Series:
    """Labels in place of codes, in the codes' order, unless the column is a quantity.

    It is one if only some values have a label, as in an age with 99 for "refused".
    """
    if not labels or kind not in (None, "category"):
        return series
    codes = sorted(series.dropna().unique())
    if kind is None and series.dtype.kind in "iuf" and not set(codes) <= set(labels):
        if some := [f"{level_of(code)} = {labels[code]}" for code in codes if code in labels]:
            notes.append(
                f"{shown(series.name)} has labels for only some values ({listed(some, 3)}), so it "
                "was read as numbers. If one means empty, give its number to --missing."
            )
        return series
    words = {code: labels.get(code) or level_of(code) for code in codes if code != ""}
    levels = pd.CategoricalDtype(list(dict.fromkeys(words.values())), ordered=True)
    return series.astype(object).map(words).astype(levels)


def _unreadable(source: Source, error: Exception) -> PosterityError:
    return PosterityError(
        f"{source.name} is not a readable {PROGRAMS[source.format]} file ({error}). Export it "
        "again, or as CSV."
    )
