"""What every likelihood says about itself, and how it is registered."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum, StrEnum, auto
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

import numpy as np

from posterity._encoding.rows import Dataset, Rows
from posterity._errors import PosterityError
from posterity._families.heads import Heads
from posterity._families.scaling import Scaling
from posterity._findings import Finding
from posterity._jax import Array, jnp
from posterity._predictive import Component
from posterity._priors import Positive
from posterity._specs import check_positive, choose, saved_as

Params = Mapping[str, Any]
"""A likelihood's own quantities by name, known or learned: NumPy or JAX arrays, (targets,)."""

Setting = float | Sequence[float] | Positive | str
"""A number, one for each target, a prior to learn it under, or "input" for a head."""


class Link(StrEnum):
    """From the target's location to the location head."""

    IDENTITY = auto()
    LOG = auto()
    LOGIT = auto()
    SOFTMAX = auto()
    CUMULATIVE_LOGIT = auto()
    UNKNOWN = auto()


class Support(Enum):
    REAL = "finite"
    POSITIVE = "above zero"
    NON_NEGATIVE = "zero or more"
    UNIT = "from 0 to 1"
    COUNTS = "whole numbers, zero or more"
    CLASSES = "whole numbers from 0"

    def holds(self, y: np.ndarray) -> np.ndarray:
        match self:
            case Support.REAL:
                return np.isfinite(y)
            case Support.POSITIVE:
                return y > 0
            case Support.NON_NEGATIVE:
                return y >= 0
            case Support.UNIT:
                return (y >= 0) & (y <= 1)
        return (y >= 0) & (y == np.round(y))


class Prepared(NamedTuple):
    likelihood: "Likelihood"
    """In the model's units."""
    scaling: Scaling
    findings: list[Finding]


@dataclass(frozen=True)
class Likelihood(ABC):
    """How a target arises from a network's outputs. Immutable and hashable.

    In the JAX methods `outputs` is shaped (heads' width, rows) and `y` (targets, rows). They read
    numbers from `params`, never from `self`, so that one compiled program serves any values.
    """

    _name: ClassVar[str] = "custom"
    _link: ClassVar[Link] = Link.IDENTITY
    _support: ClassVar[Support] = Support.REAL
    _remedy: ClassVar[str] = 'Use likelihood="student_t", which takes any number.'
    """What to do about a target outside the support."""
    _quantities: ClassVar[tuple[str, ...]] = ()
    """The fields that hold a `Setting`, which reach the methods as `params`."""
    _noise: ClassVar[str | None] = None
    """The one of them that may be "input"."""
    _normal: ClassVar[bool] = False
    """Whether link(y) is Gaussian round the location head, with the sd `noise_sd`."""

    def __post_init__(self) -> None:
        for name in self._quantities:
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, setting(name, value, or_input=name == self._noise))

    @abstractmethod
    def _heads(self, targets: int) -> Heads:
        """The network outputs needed, in order."""

    @abstractmethod
    def _log_density(self, outputs: Array, y: Array, params: Params) -> Array:
        """With all constants: (targets, rows)."""

    def _log_tail(self, outputs: Array, y: Array, params: Params, upper: Array) -> Array:
        """log P(Y > y) where `upper`, else log P(Y < y). Defining it admits censored rows."""
        raise NotImplementedError

    @abstractmethod
    def _mean(self, outputs: Array, params: Params) -> Array:
        """E[y], shaped (targets, rows); for classes their probabilities, (classes, rows)."""

    @abstractmethod
    def _fisher_root(self, outputs: Array, params: Params) -> Array:
        """R with R Rᵀ the Fisher information in one uncensored row's outputs, shaped (width,)."""

    @abstractmethod
    def _component(self, outputs: np.ndarray, params: Params) -> Component:
        """The law of y in float64: outputs (draws, rows, width), params (draws, 1, targets)."""

    def _scaled(self, rows: Rows) -> Prepared:
        """How an estimator brings checked targets to about unit size. It ignores `rows.X`."""
        return Prepared(self, Scaling.by(np.ones(rows.y.shape[1])), [])

    @property
    def _classifies(self) -> bool:
        return self._support is Support.CLASSES

    @property
    def _takes_exposure(self) -> bool:
        return not self._classifies and bool(self._heads(1).exposed.any())

    @property
    def _takes_censoring(self) -> bool:
        return type(self)._log_tail is not Likelihood._log_tail

    @property
    def _noise_varies(self) -> bool:
        return self._noise is not None and getattr(self, self._noise) == "input"

    def _flexible(self) -> Self:
        """The form that an estimator uses when given the name: its noise depends on the input."""
        changes: dict[str, Any] = {self._noise: "input"} if self._noise else {}
        return replace(self, **changes)

    def _exposed(self, outputs: Array, offset: Array | None, targets: int) -> Array:
        """The outputs at the exposures exp(offset), which are shaped (rows,)."""
        if offset is None:
            return outputs
        return outputs + self._heads(targets).exposed[:, None] * offset[None]

    def _log_prob(
        self,
        outputs: Array,
        y: Array,
        params: Params,
        offset: Array | None = None,
        censoring: Array | None = None,
    ) -> Array:
        """Each row's log likelihood: (rows,). `censoring` is shaped like y."""
        outputs = self._exposed(outputs, offset, len(y))
        terms = self._log_density(outputs, y, params)
        if censoring is not None:
            tails = self._log_tail(outputs, y, params, censoring > 0)
            terms = jnp.where(censoring == 0, terms, tails)
        return terms.sum(0)

    def _check(self, y: np.ndarray) -> None:
        """Refuse targets (rows, targets) outside the support."""
        need = f"Targets of the {self._name} likelihood must be {self._support.value}"
        refuse_rows(~self._support.holds(y), y, need, self._remedy)

    def _check_takes(self, *, exposure: bool = False, censoring: bool = False) -> None:
        for what, given in (("exposure", exposure), ("censoring", censoring)):
            if given and not getattr(self, f"_takes_{what}"):
                able = [n for n, kind in LIKELIHOODS.items() if getattr(kind(), f"_takes_{what}")]
                raise PosterityError(
                    f"The {self._name} likelihood takes no {what}. Leave it out, or choose from: "
                    f"{', '.join(sorted(able))}."
                )

    def _check_rows(self, rows: Rows) -> None:
        self._check_takes(exposure=rows.offset is not None, censoring=rows.censoring is not None)
        self._check(rows.y)

    def _fitted_to(self, dataset: Dataset) -> "Likelihood":
        """This likelihood, after checking every row, with settings from the data filled in."""
        for piece in dataset.pieces():
            self._check_rows(piece)
            if piece.censoring is not None and (abs(piece.censoring.mean(axis=0)) == 1).any():
                raise PosterityError(
                    "Every row is censored on the same side, so nothing bounds the target on the "
                    "other. The mask must be true only where the value was not seen."
                )
        return self

    def _prepared(self, rows: Rows) -> Prepared:
        """Check and scale a regressor's targets."""
        if self._classifies:
            raise PosterityError(
                f"{type(self).__name__} is a likelihood for classes. Use BayesianClassifier."
            )
        self._check_rows(rows)
        return self._scaled(rows)

    def _settings(self) -> dict[str, Setting]:
        given = {name: getattr(self, name) for name in self._quantities}
        return {name: value for name, value in given.items() if value is not None}

    def _structure(self) -> Self:
        """This likelihood with its known numbers blanked: the key for compiled code."""
        known = (k for k in self._quantities if isinstance(getattr(self, k), float | tuple))
        return replace(self, **{name: 0.0 if name == "resolution" else 3.0 for name in known})

    def _learned(self) -> dict[str, Positive]:
        return {k: v for k, v in self._settings().items() if isinstance(v, Positive)}

    def _typical(self, targets: int) -> dict[str, np.ndarray]:
        """The learned quantities, in their shapes, at the values that a fit starts from."""
        return {name: np.full(targets, prior._typical) for name, prior in self._learned().items()}

    def _constants(self, targets: int) -> dict[str, np.ndarray]:
        known = {k: v for k, v in self._settings().items() if not isinstance(v, Positive | str)}
        for name, value in known.items():
            if np.size(value) not in (1, targets):
                raise PosterityError(
                    f"{name} has {np.size(value)} values for {targets} target(s). "
                    "Give one, or one for each target."
                )
        return {k: np.broadcast_to(np.asarray(v, float), targets).copy() for k, v in known.items()}


Family = TypeVar("Family", bound=type[Likelihood])

LIKELIHOODS: dict[str, type[Likelihood]] = {}


def register(name: str, tag: str) -> Callable[[Family], Family]:
    """Give a likelihood the name that users choose it by, and the tag that model files hold."""

    def registered(family: Family) -> Family:
        family._name, LIKELIHOODS[name] = name, family
        return saved_as(tag)(family)

    return registered


def as_likelihood(likelihood: Likelihood | str) -> Likelihood:
    if isinstance(likelihood, Likelihood):
        return likelihood
    return choose("likelihood", likelihood, dict(sorted(LIKELIHOODS.items())))()


def setting(name: str, value: Any, *, or_input: bool = False) -> Setting:
    """A checked `Setting`, in hashable form. A resolution is always known, and may be zero."""
    if or_input and isinstance(value, str):
        if value != "input":
            raise PosterityError(f'{name} must be a number, a prior or "input"; got {value!r}.')
        return value
    if isinstance(value, Positive) and name != "resolution":
        return value
    plain = np.asarray(value).tolist() if hasattr(value, "shape") else value
    for number in plain if isinstance(plain, tuple | list) else [plain]:
        check_positive(name, number, or_zero=name == "resolution")
    return tuple(map(float, plain)) if isinstance(plain, tuple | list) else float(plain)


def column(params: Params, name: str) -> Array:
    return jnp.asarray(params[name])[:, None]


def refuse_rows(bad: np.ndarray, y: np.ndarray, need: str, remedy: str) -> None:
    if bad.any():
        row = int(bad.any(axis=1).argmax())
        raise PosterityError(
            f"{need}, but {bad.any(axis=1).sum()} row(s) are not: row {row} holds "
            f"{y[bad][0]:g}. {remedy}"
        )
