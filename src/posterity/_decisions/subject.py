"""A posterior or a fitted estimator, with a table of rows, behind one face."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from posterity._checks import seen
from posterity._checks.diagnosis import Diagnosis
from posterity._encoding.rows import inputs, numeric
from posterity._errors import PosterityError, held_warnings
from posterity._estimators.fitted import Fitted, record_of
from posterity._io.tables.cells import kind_of, typed_column
from posterity._io.tables.frames import as_frame
from posterity._io.tables.names import find_column, listed, shown
from posterity._io.tables.text import levels_of
from posterity._posterior.posterior import Posterior
from posterity._predictive import Predictive, first_components, target_names
from posterity._specs import check_count

_EVERY_LEVEL = 10**9
_ROWS_A_CALL = 4096


def posterior_in(fitted: object) -> Posterior:
    if (record := record_of(fitted)) is not None:
        return record.posterior
    if not isinstance(fitted, Posterior):
        raise PosterityError(
            f"Expected a Posterior or a fitted estimator; got a {type(fitted).__name__} that is "
            "neither. Fit it first."
        )
    return fitted


@dataclass(frozen=True, eq=False)
class Subject:
    """A posterior takes the rows as numbers, by position."""

    model: Any
    """A `Belief`; for an estimator, its `Fitted`."""
    frame: pd.DataFrame
    diagnosis: Diagnosis

    @staticmethod
    def of(fitted: object, X: Any, name: str = "X") -> "Subject":
        posterior, record, frame = posterior_in(fitted), record_of(fitted), as_frame(X)
        if frame.empty:
            raise PosterityError(f"{name} has no rows. Pass rows like those that were fitted.")
        if record is None:
            return Subject(posterior._belief, frame, posterior.diagnose())
        return _Estimator(record, frame, record.diagnose())

    def with_draws(self, most: int, rng: np.random.Generator) -> Self:
        """Every prediction of the result uses the same equally weighted draws of the function."""
        check_count("draws", most, least=2)
        return replace(self, model=self.model.at_most(most, rng))

    def for_a_search(self) -> Self:
        """The model as it best finds the highest or lowest row."""
        return self

    @cached_property
    def positions(self) -> dict[Any, int]:
        """Of each column that the model uses."""
        labels = self.frame.columns if self.frame.columns.is_unique else range(self.frame.shape[1])
        return {label: position for position, label in enumerate(labels)}

    @property
    def levels(self) -> tuple[int, ...]:
        """For each feature, the levels that it numbers; 0 if it is a quantity."""
        return self.model.levels

    def features(self, frame: pd.DataFrame) -> np.ndarray:
        return numeric("X", frame)

    def features_of(self, name: Any) -> list[int]:
        return [self.positions[name]]

    def predict(self, frame: pd.DataFrame, features: np.ndarray | None = None) -> Predictive:
        """`features`, if given, spare encoding the frame again."""
        X = self.features(frame) if features is None else features
        return self.model.predict(inputs(X, self.model.input_shape))

    def predict_along(self, name: Any, values: pd.Index) -> Iterator[Predictive]:
        """All the rows at the first value, then all at the next, several values a prediction."""
        rows = np.arange(len(self.frame))
        step = max(1, _ROWS_A_CALL // len(rows))
        for start in range(0, len(values), step):
            part = values[start : start + step]
            yield self.predict(self.altered(np.tile(rows, len(part)), name, part.repeat(len(rows))))

    def outputs(self, target: Any, name: Any, value: Any) -> dict[Any, int]:
        """`chosen_outputs`, as told by one row with that value of the column."""
        with held_warnings():
            pred = self.predict(self.take(np.arange(1)).set_to(name, value).frame)
        return chosen_outputs(pred, first_components(pred)[0].shape[2], target)

    def name_of(self, column: Any) -> Any:
        if isinstance(column, int | np.integer):
            for name, position in self.positions.items():
                if position == column:
                    return name
        elif column in self.positions:
            return column
        raise PosterityError(
            f"The model uses no column {column!r} of X. Choose from: "
            f"{', '.join(map(str, self.positions))}."
        )

    def values(self, name: Any) -> pd.Series:
        return self.frame.iloc[:, self.positions[name]]

    def grid(self, name: Any, points: int) -> np.ndarray:
        seen = np.unique(numeric("X", self.values(name), float))
        if len(seen) <= 2 or self.levels[self.positions[name]]:
            return seen[:points]
        return np.linspace(seen[0], seen[-1], points)

    def check_level(self, name: Any, value: Any) -> None:
        if (count := self.levels[self.positions[name]]) and value not in range(count):
            raise PosterityError(f"Column {name!r} numbers levels 0 to {count - 1}, not {value!r}.")

    def altered(self, rows: np.ndarray, name: Any, values: Any) -> pd.DataFrame:
        frame = self.frame.iloc[rows].copy()
        frame.isetitem(self.positions[name], values)
        return frame

    def take(self, rows: np.ndarray) -> Self:
        """By positions, or by a mask."""
        return replace(self, frame=self.frame.iloc[rows])

    def set_to(self, name: Any, value: Any) -> Self:
        """With that value of the column in every row."""
        rows = np.arange(len(self.frame))
        return replace(self, frame=self.altered(rows, name, pd.Index([value]).repeat(len(rows))))

    @cached_property
    def typed(self) -> pd.DataFrame:
        """The columns that the model uses, as it reads them: numbers, categories and so on."""
        return pd.DataFrame({name: self.typed_values(name).array for name in self.positions})

    def typed_values(self, name: Any) -> pd.Series:
        values = pd.Series(numeric("X", self.values(name)))
        return values.astype("category") if self.levels[self.positions[name]] else values

    def has_value(self, name: Any, value: Any) -> np.ndarray:
        """Marks the rows that have this value of the column, however either is spelt."""
        cells = self.typed[name]
        wanted = self.take(np.arange(1)).set_to(name, value).typed_values(name)
        if wanted.isna().all():
            return cells.isna().to_numpy()
        if kind_of(cells) == "category":
            (codes, levels), [level] = levels_of(cells), levels_of(wanted)[1]
            spelling = str if level in levels else str.casefold
            return np.isin(
                codes, np.flatnonzero([spelling(one) == spelling(level) for one in levels])
            )
        if self.values(name).dtype == np.float32:
            wanted = wanted.astype(np.float32)
        return (cells == wanted.iloc[0]).to_numpy(bool, na_value=False)

    @property
    def groups(self) -> list[Any]:
        """The columns that name groups."""
        return []

    @property
    def sizes(self) -> dict[str, np.ndarray]:
        """What each row's mean is proportional to, if anything, by the name of its role."""
        return {}

    def was_fitted_on(self) -> bool:
        """Whether any of these rows are training rows."""
        with held_warnings():
            hashes = seen.row_hashes(self.features(self.frame))
        return seen.overlap(self.diagnosis._seen.training_inputs, hashes) > 0


@dataclass(frozen=True, eq=False)
class _Estimator(Subject):
    """An estimator takes raw columns."""

    model: Fitted

    def for_a_search(self) -> Self:
        return replace(self, model=self.model.for_a_search())

    @cached_property
    def positions(self) -> dict[Any, int]:
        found = (encoder.positions(self.frame) for encoder in self.model.encoders)
        return {name: position for positions in found for name, position in positions.items()}

    @property
    def levels(self) -> tuple[int, ...]:
        return self.model.encoder.levels

    def features(self, frame: pd.DataFrame) -> np.ndarray:
        return self.model.features(frame)

    def features_of(self, name: Any) -> list[int]:
        return self.model.encoder.groups.get(name, [])

    def predict(self, frame: pd.DataFrame, features: np.ndarray | None = None) -> Predictive:
        features = self.features(frame) if features is None else features
        return self.model.predict_encoded(frame, features)

    def name_of(self, column: Any) -> Any:
        by_position = isinstance(column, int | np.integer)
        return super().name_of(column) if by_position else find_column(self.positions, column)

    def grid(self, name: Any, points: int) -> np.ndarray:
        return next(e for e in self.model.encoders if name in e.coders).grid(name, points)

    def typed_values(self, name: Any) -> pd.Series:
        cells = self.values(name).rename(name)
        return typed_column(cells, self.model.kinds[name], self.model.encoder.reading)

    @property
    def groups(self) -> list[Any]:
        return [name for name in self.model.roles.groups if name in self.positions]

    @property
    def sizes(self) -> dict[str, np.ndarray]:
        offset = self.model.offset(self.frame)
        return {} if offset is None else {"exposure": np.exp(offset)}

    def check_level(self, name: Any, value: Any) -> None:
        if self.model.kinds[name] != "category":
            return
        # A model file does not spell out rare levels, so those count if X has them.
        levels = dict.fromkeys([*self.grid(name, _EVERY_LEVEL), *levels_of(self.values(name))[1]])
        known = {level.casefold() for level in levels}
        if any(text.casefold() not in known for text in levels_of(pd.Series([value]))[1]):
            raise PosterityError(
                f"Column {shown(name)} has no level {shown(value)}. "
                f"Choose from: {listed(list(levels), 20)}."
            )


def chosen_outputs(pred: Predictive, width: int, target: Any) -> dict[Any, int]:
    """The position of each wanted class or target, by label."""
    labels = target_names(pred) if pred.classes is None else pred.classes.tolist()
    outputs = {label: position for position, label in enumerate(labels or range(width))}
    if target is None:
        return outputs
    if target in outputs:
        return {target: outputs[target]}
    if pred.classes is None and target in range(width):
        return {list(outputs)[target]: target}
    raise PosterityError(f"There is no target {target!r}. Choose from: {list(outputs)}.")


def summarised(values: np.ndarray, level: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mean and interval over the first axis. A point estimate has no interval: NaN."""
    lower, upper = np.quantile(values, [(1 - level) / 2, (1 + level) / 2], axis=0)
    if len(values) == 1:
        lower = upper = np.full_like(lower, np.nan)
    return values.mean(axis=0), lower, upper
