"""The outputs that a likelihood asks of a network."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from posterity._codec import saved_as
from posterity._specs import check_count, check_positive


class Role(StrEnum):
    LOCATION = "location"
    NOISE = "noise"
    """The logarithm of a scale."""
    SHAPE = "shape"


@saved_as("likelihood.Head")
@dataclass(frozen=True)
class Head:
    """A named group of outputs. Its figures suppose a target that the likelihood has scaled."""

    name: str
    size: int
    role: Role = Role.LOCATION
    centre: float = 0.0
    """The prior mean of its bias."""
    sd: float = 1.0
    """The prior sd of its bias."""
    weight_sd: float = 1.0
    """How far it typically moves with the inputs."""
    ceiling: float | None = None
    """A positive value at which a network may level it off, lest a stray draw rule a moment."""
    exposed: bool = False
    """Whether the logarithm of the exposure is added to it."""
    knee: float = 0.0
    """Where it begins to level off. The ceiling is measured from there."""
    lowers_mean: bool = False
    """For a location: whether the mean of y falls as it rises."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "role", Role(self.role))
        check_count(f"The size of the head {self.name!r}", self.size)
        check_positive(f"The knee of the head {self.name!r}", self.knee, or_zero=True)
        for name in ("sd", "weight_sd", *(["ceiling"] if self.ceiling is not None else [])):
            check_positive(f"The {name} of the head {self.name!r}", getattr(self, name))


class Heads(dict[str, int]):
    """Each head's number of outputs, in order. `each` holds the heads themselves."""

    def __init__(self, *each: Head) -> None:
        super().__init__((head.name, head.size) for head in each)
        self.each = each

    @property
    def width(self) -> int:
        return sum(self.values())

    @property
    def slices(self) -> dict[str, slice]:
        ends = np.cumsum(list(self.values())).tolist()
        return {h.name: slice(end - h.size, end) for h, end in zip(self.each, ends, strict=True)}

    def of(self, role: Role) -> np.ndarray:
        """(width,): marks the outputs that have this role."""
        return np.repeat([head.role == role for head in self.each], list(self.values()))

    @property
    def exposed(self) -> np.ndarray:
        """(width,): marks the outputs that take the offset."""
        return np.repeat([head.exposed for head in self.each], list(self.values()))

    def owner(self, path: str) -> Head | None:
        """The head that a weight such as `log_sd.bias` belongs to."""
        return next((head for head in self.each if path.startswith(f"{head.name}.")), None)
