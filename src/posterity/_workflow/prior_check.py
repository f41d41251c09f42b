"""What a model believes before it sees a target."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from posterity._beliefs.draws import Draws
from posterity._encoding.rows import Dataset, float_dtype, numeric
from posterity._errors import PosterityError
from posterity._model.model import BoundModel, Model, check_model
from posterity._model.networks import MLP, Network
from posterity._predictive import Predictive, draw_means, draw_noise
from posterity._specs import check_count

if TYPE_CHECKING:
    import pandas as pd

# Wide networks have too many weights to hold every draw at once.
_DRAWS_AT_ONCE = 120


@dataclass(frozen=True, eq=False)
class PriorCheck:
    """Draws from a prior. Several targets, or classes, add a last axis to each array.

    Attributes:
        X: The inputs.
        predictive: The prior distribution of a new observation.
        functions: (draws, rows): E[y], or class probabilities, under each draw.
        by_width: If `widths` was given: for each, the `sd` and `kurtosis` of the functions,
            averaged over the rows.
    """

    X: np.ndarray = field(repr=False)
    predictive: Predictive
    functions: np.ndarray = field(repr=False)
    by_width: "pd.DataFrame | None" = field(default=None, repr=False)

    @property
    def noise_sd(self) -> np.ndarray:
        """(draws, rows): the sd of the noise under each draw."""
        return _one_or_several(draw_noise(self.predictive))

    @property
    def sd(self) -> np.ndarray:
        """(rows,): the sd of the functions."""
        return self.functions.std(axis=0)

    @property
    def kurtosis(self) -> np.ndarray:
        """(rows,): their excess kurtosis, which is 0 for a Gaussian process."""
        return _kurtosis(self.functions)


def prior_check(
    model: Model,
    X: Any,
    *,
    draws: int = 500,
    widths: Sequence[int] | None = None,
    targets: int = 1,
    seed: int = 0,
) -> PriorCheck:
    """Draw functions and noise from a model's prior, at the rows of X.

    Args:
        model: What is assumed. An `HSGP` without a `domain` takes that of X.
        X: Inputs, one example a row.
        draws: The number of draws.
        widths: For an `MLP`: also tabulate the prior with every hidden layer at each width.
        targets: The number of targets.
        seed: The same seed gives the same draws.
    """
    check_model(model)
    check_count("draws", draws, least=2)
    check_count("targets", targets)
    check_count("seed", seed, least=0)
    X, rng = numeric("X", X).copy(), np.random.default_rng(seed)
    network = model.network._fitted_to(Dataset.of(X, np.zeros(len(X))))

    def bound(network: Network) -> BoundModel:
        return BoundModel(Model(network, model.likelihood, model.prior), X.shape[1:], targets)

    predictive = _drawn(bound(network), draws, rng).predict(X)
    check = PriorCheck(X, predictive, _one_or_several(draw_means(predictive)))
    if widths is None:
        return check
    if not isinstance(network, MLP) or not network.hidden:
        raise PosterityError("widths resizes the hidden layers of an MLP. Leave it out here.")
    import pandas as pd

    table = {}
    for width in widths:
        resized = bound(replace(network, hidden=(width,) * len(network.hidden)))
        groups = (_drawn(resized, _DRAWS_AT_ONCE, rng) for _ in range(0, draws, _DRAWS_AT_ONCE))
        functions = np.concatenate([draw_means(group.predict(X)) for group in groups])[:draws]
        table[width] = functions.std(axis=0).mean(), np.nanmean(_kurtosis(functions))
    frame = pd.DataFrame.from_dict(table, orient="index", columns=["sd", "kurtosis"])
    return replace(check, by_width=frame.rename_axis("width"))


def _drawn(bound: BoundModel, draws: int, rng: np.random.Generator) -> Draws:
    layout = bound.density.layout
    return Draws.of(bound, np.array([[layout.draw(rng) for _ in range(draws)]], float_dtype()))


def _kurtosis(values: np.ndarray) -> np.ndarray:
    squares = (values - values.mean(axis=0)) ** 2
    with np.errstate(invalid="ignore"):  # NaN where the prior fixes the function
        return (squares**2).mean(axis=0) / squares.mean(axis=0) ** 2 - 3


def _one_or_several(values: np.ndarray) -> np.ndarray:
    return values[..., 0] if values.shape[-1] == 1 else values
