"""What every likelihood says about itself, and how it is registered."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from enum import Enum, StrEnum, auto
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

import numpy as np

from posterity._codec import OwnCode, Tagged, is_saved, loads, saved_as
from posterity._encoding.rows import Dataset, Rows
from posterity._errors import PosterityError
from posterity._families.heads import Heads
from posterity._families.scaling import Scaling
from posterity._families.subclasses import family_of_subclass
from posterity._findings import Finding
from posterity._jax import Array, jnp
from posterity._predictive import Component
from posterity._priors import Positive
from posterity._specs import check_positive, choose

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
    likelihood: "Family"
    """In the model's units."""
    scaling: Scaling
    findings: list[Finding]


@dataclass(frozen=True)
class Likelihood:
    """What users hold: a likelihood's options, and nothing else. Immutable and hashable."""

    _family_type: ClassVar[type["Family"]]

    def __post_init__(self) -> None:
        # The family checks the options, and brings them to a hashable form.
        vars(self).update(vars(self._family()))

    def _family(self) -> "Family":
        kind = self._own_family_type()
        return kind(**{option.name: getattr(self, option.name) for option in fields(kind)})

    def _saved_form(self) -> "Likelihood | Tagged":
        options = as_family(self).options
        return options if is_saved(options) else Tagged("Own", name="likelihood")

    @classmethod
    def _own_family_type(cls) -> type["Family"]:
        if "_family_type" not in vars(cls):
            cls._family_type = family_of_subclass(cls, getattr(cls, "_family_type", Family))
        return cls._family_type


@dataclass(frozen=True)
class Family(Likelihood, ABC):
    """How a target arises from a network's outputs: the mathematics behind a `Likelihood`.

    A family inherits its options from its public class, if it has one.

    In the JAX methods `outputs` is shaped (heads' width, rows) and `y` (targets, rows). They read
    numbers from `params`, never from `self`, so that one compiled program serves any values.
    """

    public: ClassVar[type[Likelihood]]
    """The class that users and model files know. Without one, it is the family itself."""
    name: ClassVar[str] = "custom"
    link: ClassVar[Link] = Link.IDENTITY
    support: ClassVar[Support] = Support.REAL
    remedy: ClassVar[str] = 'Use likelihood="student_t", which takes any number.'
    """What to do about a target outside the support."""
    quantities: ClassVar[tuple[str, ...]] = ()
    """The fields that hold a `Setting`, which reach the methods as `params`."""
    noise: ClassVar[str | None] = None
    """The one of them that may be "input"."""
    normal: ClassVar[bool] = False
    """Whether link(y) is Gaussian round the location head, with the sd `noise_sd`."""

    def __init_subclass__(cls) -> None:
        options = (b for b in cls.__bases__ if issubclass(b, Likelihood))
        cls.public = next((base for base in options if not issubclass(base, Family)), cls)
        cls.public._family_type = cls

    def __post_init__(self) -> None:
        for name in self.quantities:
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, setting(name, value, or_input=name == self.noise))

    @abstractmethod
    def heads(self, targets: int) -> Heads:
        """The network outputs needed, in order."""

    @abstractmethod
    def log_density(self, outputs: Array, y: Array, params: Params) -> Array:
        """With all constants: (targets, rows)."""

    def log_tail(self, outputs: Array, y: Array, params: Params, upper: Array) -> Array:
        """log P(Y > y) where `upper`, else log P(Y < y). Defining it admits censored rows."""
        raise NotImplementedError

    @abstractmethod
    def mean(self, outputs: Array, params: Params) -> Array:
        """E[y], shaped (targets, rows); for classes their probabilities, (classes, rows)."""

    @abstractmethod
    def fisher_root(self, outputs: Array, params: Params) -> Array:
        """R with R Rᵀ the Fisher information in one uncensored row's outputs, shaped (width,)."""

    @abstractmethod
    def component(self, outputs: np.ndarray, params: Params) -> Component:
        """The law of y in float64: outputs (draws, rows, width), params (draws, 1, targets)."""

    def scaled(self, rows: Rows) -> Prepared:
        """How an estimator brings checked targets to about unit size. It ignores `rows.X`."""
        return Prepared(self, Scaling.by(np.ones(rows.y.shape[1])), [])

    @property
    def options(self) -> Likelihood:
        """This family as users see it, and as a model file holds it."""
        return self.public(**{option.name: getattr(self, option.name) for option in fields(self)})

    @property
    def classifies(self) -> bool:
        return self.support is Support.CLASSES

    @property
    def takes_exposure(self) -> bool:
        return not self.classifies and bool(self.heads(1).exposed.any())

    @property
    def takes_censoring(self) -> bool:
        return type(self).log_tail is not Family.log_tail

    @property
    def noise_varies(self) -> bool:
        return self.noise is not None and getattr(self, self.noise) == "input"

    def flexible(self) -> Self:
        """The form that an estimator uses when given the name: its noise depends on the input."""
        changes: dict[str, Any] = {self.noise: "input"} if self.noise else {}
        return replace(self, **changes)

    def exposed(self, outputs: Array, offset: Array | None, targets: int) -> Array:
        """The outputs at the exposures exp(offset), which are shaped (rows,)."""
        if offset is None:
            return outputs
        return outputs + self.heads(targets).exposed[:, None] * offset[None]

    def fisher_root_at(self, outputs: Array, params: Params, offset: Array) -> Array:
        """At a row's exposure, for a family in which that is added to no head."""
        return self.fisher_root(outputs, params)

    def log_prob(
        self,
        outputs: Array,
        y: Array,
        params: Params,
        offset: Array | None = None,
        censoring: Array | None = None,
    ) -> Array:
        """Each row's log likelihood: (rows,). `censoring` is shaped like y."""
        outputs = self.exposed(outputs, offset, len(y))
        terms = self.log_density(outputs, y, params)
        if censoring is not None:
            tails = self.log_tail(outputs, y, params, censoring > 0)
            terms = jnp.where(censoring == 0, terms, tails)
        return terms.sum(0)

    def check(self, y: np.ndarray) -> None:
        """Refuse targets (rows, targets) outside the support."""
        need = f"Targets of the {self.name} likelihood must be {self.support.value}"
        refuse_rows(~self.support.holds(y), y, need, self.remedy)

    def check_takes(self, *, exposure: bool = False, censoring: bool = False) -> None:
        for what, given in (("exposure", exposure), ("censoring", censoring)):
            if given and not getattr(self, f"takes_{what}"):
                able = [n for n, kind in LIKELIHOODS.items() if getattr(kind(), f"takes_{what}")]
                raise PosterityError(
                    f"The {self.name} likelihood takes no {what}. Leave it out, or choose from: "
                    f"{', '.join(sorted(able))}."
                )

    def check_rows(self, rows: Rows) -> None:
        self.check_takes(exposure=rows.offset is not None, censoring=rows.censoring is not None)
        self.check(rows.y)

    def fitted_to(self, dataset: Dataset) -> "Family":
        """This likelihood, after checking every row, with settings from the data filled in."""
        for piece in dataset.pieces():
            self.check_rows(piece)
            if piece.censoring is not None and (abs(piece.censoring.mean(axis=0)) == 1).any():
                raise PosterityError(
                    "Every row is censored on the same side, so nothing bounds the target on the "
                    "other. The mask must be true only where the value was not seen."
                )
        return self

    def prepared(self, rows: Rows) -> Prepared:
        """Check and scale a regressor's targets."""
        if self.classifies:
            raise PosterityError(
                f"{self.public.__name__} is a likelihood for classes. Use BayesianClassifier."
            )
        self.check_rows(rows)
        return self.scaled(rows)

    def settings(self) -> dict[str, Setting]:
        given = {name: getattr(self, name) for name in self.quantities}
        return {name: value for name, value in given.items() if value is not None}

    def structure(self) -> Self:
        """This likelihood with its known numbers blanked: the key for compiled code."""
        known = (k for k in self.quantities if isinstance(getattr(self, k), float | tuple))
        return replace(self, **{name: 0.0 if name == "resolution" else 3.0 for name in known})

    def learned(self) -> dict[str, Positive]:
        return {k: v for k, v in self.settings().items() if isinstance(v, Positive)}

    def typical(self, targets: int) -> dict[str, np.ndarray]:
        """The learned quantities, in their shapes, at the values that a fit starts from."""
        return {name: np.full(targets, prior._typical) for name, prior in self.learned().items()}

    def constants(self, targets: int) -> dict[str, np.ndarray]:
        known = {k: v for k, v in self.settings().items() if not isinstance(v, Positive | str)}
        for name, value in known.items():
            if np.size(value) not in (1, targets):
                raise PosterityError(
                    f"{name} has {np.size(value)} values for {targets} target(s). "
                    "Give one, or one for each target."
                )
        return {k: np.broadcast_to(np.asarray(v, float), targets).copy() for k, v in known.items()}


Kind = TypeVar("Kind", bound=type[Likelihood])

LIKELIHOODS: dict[str, type[Family]] = {}


def register(name: str, tag: str) -> Callable[[Kind], Kind]:
    """Give a likelihood the name that users choose it by, and the tag that model files hold."""

    def registered(kind: Kind) -> Kind:
        family = kind if issubclass(kind, Family) else kind._own_family_type()
        family.name, LIKELIHOODS[name] = name, family
        saved_as(tag)(family.public)
        return kind

    return registered


def as_family(likelihood: Likelihood | str) -> Family:
    if isinstance(likelihood, Likelihood):
        return likelihood if isinstance(likelihood, Family) else likelihood._family()
    return choose("likelihood", likelihood, dict(sorted(LIKELIHOODS.items())))()


def saved_likelihood(family: Family, targets: int) -> Likelihood | Tagged:
    """In place of a user's own likelihood, the heads by which `load` recognises it."""
    heads = dict(family.heads(targets))
    own = Tagged("likelihood.Own", heads=heads, targets=targets)
    return family.options if is_saved(family.options) else own


@loads("likelihood.Own")
def _load_own(own: OwnCode, heads: dict[str, int], targets: int) -> Likelihood:
    found = as_family(likelihood := own.need("likelihood")).heads(targets)
    if list(found.items()) != list(heads.items()):
        raise PosterityError(
            f"The model was fitted with the heads {heads}, but this likelihood has {found}. "
            "Pass the likelihood that it was fitted with."
        )
    return likelihood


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
