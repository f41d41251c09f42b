"""The columns with which the mean may only rise, or only fall."""

from collections.abc import Mapping

import numpy as np

from posterity._encoding.encoder import Encoder
from posterity._errors import PosterityError
from posterity._estimators.roles import resolved
from posterity._estimators.settings import Settings
from posterity._families import Custom, LogNormal
from posterity._io.tables.names import shown


def directions(settings: Settings, encoder: Encoder) -> dict[str, int]:
    """1 or -1 for each constrained column that the model uses."""
    given = settings.monotonic_cst
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        if np.shape(given) != (len(encoder.inputs),):
            raise PosterityError(
                f"monotonic_cst needs a value for each of the {len(encoder.inputs)} columns. Or "
                'name the columns, as in {"age": 1, "discount": -1}.'
            )
        given = dict(zip(encoder.inputs, given, strict=True))
    found = {}
    for column, direction in given.items():
        [name] = resolved("monotonic_cst", column, encoder.inputs)
        if direction not in (-1, 0, 1):
            raise PosterityError(
                f"monotonic_cst gives {shown(name)} the value {direction!r}. Use 1 for rising, -1 "
                "for falling, or 0 for free."
            )
        if not direction:
            continue
        if name not in encoder.coders and name not in encoder.dropped:
            raise PosterityError(
                f"The mean is proportional to {shown(name)} already. Leave its constraint out."
            )
        if (kind := encoder.kinds.get(name, "number")) not in ("number", "boolean"):
            raise PosterityError(
                f"{shown(name)} is a {kind}, and only numbers and booleans can rise or fall. Turn "
                "it into a number, or leave its constraint out."
            )
        # A constant column has no feature, or only one that marks its empty cells.
        if name in encoder.coders and name in encoder.coders[name].names(name):
            found[name] = int(direction)
    return found


def check_possible(settings: Settings, classes: np.ndarray | None, method: str) -> None:
    if settings.has_own_network:
        raise PosterityError("Monotone columns need the default network. Leave network out.")
    if isinstance(settings.likelihood, Custom) or (
        isinstance(settings.likelihood, LogNormal) and settings.likelihood.noise_sd == "input"
    ):
        raise PosterityError(
            "The mean of this likelihood depends on more than its location, so no constraint can "
            "hold it. Give the likelihood by name, or leave it out."
        )
    if method == "laplace":
        raise PosterityError(
            "A Laplace posterior has draws that break any constraint. Use the default method."
        )
    if classes is not None and len(classes) > 2 and settings.order is None:
        raise PosterityError(
            f"{len(classes)} unordered classes have no one mean that could rise or fall. Give "
            "their order, or leave the constraints out."
        )
