"""From Gaussian network outputs to a predictive distribution."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from scipy import special

from posterity import _predictive
from posterity._errors import PosterityError
from posterity._families import Gaussian, LogNormal
from posterity._laplace.terms import Observation
from posterity._specs import check_count, choose

Array = np.ndarray

_PROBIT = np.pi / 8


def _variances(covariance: Array) -> Array:
    return np.maximum(np.diagonal(covariance, axis1=1, axis2=2), 0)


def _probit(mean: Array, covariance: Array) -> Array:
    return mean / np.sqrt(1 + _PROBIT * _variances(covariance))


def _pairwise(mean: Array, covariance: Array) -> Array:
    """1 / p_k = Σ_i exp((μ_i − μ_k) / √(1 + π/8 Var(f_i − f_k)))"""
    variances = _variances(covariance)
    spread = np.maximum(variances[:, :, None] + variances[:, None, :] - 2 * covariance, 0)
    gaps = mean[:, None, :] - mean[:, :, None]
    return -special.logsumexp(gaps / np.sqrt(1 + _PROBIT * spread), axis=2)


def _pairwise_diagonal(mean: Array, covariance: Array) -> Array:
    return _pairwise(mean, covariance * np.eye(mean.shape[1]))


def _bridge(mean: Array, covariance: Array) -> Array:
    """log α of the matching Dirichlet: α_k = (1 − 2/K + Σ_i exp(μ_k − μ_i)/K²) / Σ_kk."""
    classes = mean.shape[1]
    centring = np.eye(classes) - 1 / classes  # the softmax ignores a shift of all logits
    variances = np.maximum(_variances(centring @ covariance @ centring), np.finfo(float).tiny)
    odds = mean + special.logsumexp(-mean, axis=1, keepdims=True) - 2 * np.log(classes)
    constant = np.log1p(-2 / classes) if classes > 2 else -np.inf
    return np.logaddexp(constant, odds) - np.log(variances)


_LINKS: dict[str, Callable[[Array, Array], Array] | None] = {
    "mc": None,
    "probit": _probit,
    "bridge": _bridge,
    "pairwise": _pairwise,
    "pairwise_diagonal": _pairwise_diagonal,
}


@lru_cache(maxsize=16)
def _normal_points(count: int, width: int, seed: int) -> Array:
    """Scrambled Sobol points and their mirror images. Every row uses the same ones."""
    from scipy.stats import qmc

    half = -(-count // 2)
    cube = qmc.Sobol(width, rng=np.random.default_rng(seed)).random_base2((half - 1).bit_length())
    points = special.ndtri(cube[:half] + 2.0**-31)
    return np.concatenate([points, -points])[:count]


@dataclass(frozen=True, eq=False)
class Link:
    observation: Observation
    name: str = "mc"
    draws: int = 512
    seed: int = 0

    def __post_init__(self) -> None:
        check_count("draws", self.draws, least=2)
        check_count("seed", self.seed, least=0)
        if choose("link", self.name, _LINKS) and not self.observation.likelihood._classifies:
            raise PosterityError(f'link="{self.name}" is for classes. Leave it out.')

    @property
    def _gaussian(self) -> bool:
        return isinstance(self.observation.likelihood, Gaussian | LogNormal)

    @property
    def weights(self) -> Array:
        count = 1 if self._gaussian or self.name != "mc" else self.draws
        return np.full(count, 1 / count)

    def given(self, outputs: Array) -> _predictive.Component:
        """From draws of the outputs, (draws, rows, outputs)."""
        params = {name: value[None, None] for name, value in self.observation.params.items()}
        return self.observation.likelihood._component(outputs, params)

    def component(self, mean: Array, covariance: Array) -> _predictive.Component:
        """From outputs (rows, outputs) and their covariance (rows, outputs, outputs)."""
        if getattr(self.observation.likelihood, "noise_sd", None) == "input":
            # A noise head keeps its trained value: far from the data its linearisation is so wide
            # that the exponential of a draw would swamp everything else.
            is_mean = np.arange(mean.shape[1]) < mean.shape[1] // 2
            covariance = covariance * np.outer(is_mean, is_mean)
        if self._gaussian:
            at_mean = self.given(mean[None])
            sd = np.sqrt(_variances(covariance))[:, : at_mean.shape[2]]
            return replace(at_mean, loc_sd=sd)  # type: ignore[call-arg]
        if closed_form := _LINKS[self.name]:
            if mean.shape[1] == 1:  # one logit is the second of two, with the first at zero
                mean = np.pad(mean, ((0, 0), (1, 0)))
                covariance = np.pad(covariance, ((0, 0), (1, 0), (1, 0)))
            return _predictive.Categorical(special.log_softmax(closed_form(mean, covariance), 1))
        # The symmetric root is continuous in the covariance, and allows a singular one.
        values, vectors = np.linalg.eigh(covariance)
        root = (vectors * np.sqrt(np.maximum(values, 0))[:, None]) @ vectors.swapaxes(1, 2)
        points = _normal_points(self.draws, mean.shape[1], self.seed)
        return self.given(mean + np.tensordot(points, root, (1, 1)))
