"""What every inference method takes, gives, and says about itself."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import fields
from numbers import Real
from typing import Any, ClassVar, NamedTuple

import numpy as np

from posterity._beliefs.base import Belief
from posterity._beliefs.draws import Draws
from posterity._checks.run import Run
from posterity._codec import Tagged
from posterity._encoding.rows import float_dtype
from posterity._engine.problem import Problem
from posterity._engine.runner import Execution
from posterity._errors import PosterityError, warn
from posterity._specs import check_count

_MOST_BYTES = 2**31


class Inference(NamedTuple):
    """What a method found, and its report on its own work."""

    belief: Belief
    run: Run
    trace: Draws | None = None
    """A sampler's draws before thinning, for the diagnosis only."""


class Traits(NamedTuple):
    """What the estimators need to know of a method. `registry.traits_of` reads them."""

    by_effort: Mapping[str, tuple[object, object, object]] = {}
    """The options that they set, at quick, default and thorough effort."""
    one_optimum: bool = False
    """Whether it settles on single optima, and so cannot average over what the data leave open."""


class Method(ABC):
    """A frozen dataclass of options. A method never changes the model."""

    _name: ClassVar[str]
    _traits: ClassVar[Traits] = Traits()

    @abstractmethod
    def _run(self, problem: Problem, execution: Execution) -> Inference: ...

    def _saved_form(self: Any) -> Tagged:
        options = {field.name: getattr(self, field.name) for field in fields(self)}
        kept = {k: v for k, v in options.items() if isinstance(v, _SAVED_OPTION)}
        if lost := [name for name in options if name not in kept]:
            warn(
                f"The method's option(s) {', '.join(lost)} cannot be saved. Predictions are "
                "unaffected; set them again before refitting the loaded estimator."
            )
        return Tagged("method", name=self._name, options=kept)


_SAVED_OPTION = str | Real | np.generic | tuple | Method | None


def check_optional(what: str, value: int | None, *, least: int = 1) -> None:
    if value is not None:
        check_count(what, value, least=least)


def check_memory(what: str, values: float, alternative: str) -> None:
    """Refuse work that would hold this many numbers, before any is allocated."""
    size = values * float_dtype().itemsize
    if size > _MOST_BYTES:
        raise PosterityError(
            f"{what} would need about {size / 1e9:,.1f} GB, and the limit is "
            f"{_MOST_BYTES / 1e9:.1f} GB. {alternative}"
        )
