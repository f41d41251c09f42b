"""From Gaussian network outputs to a predictive distribution."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from scipy import special

from posterity import _predictive
from posterity._errors import PosterityError, warn
from posterity._families import Link
from posterity._laplace.terms import Observation
from posterity._specs import check_count, choose

Array = np.ndarray

_PROBIT = np.pi / 8
_LOGITS = Link.LOGIT, Link.SOFTMAX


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
    return np.logaddexp(np.log1p(-2 / classes), odds) - np.log(variances)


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
class Pushforward:
    observation: Observation
    name: str = "mc"
    draws: int = 512
    seed: int = 0
    temperature: float = 1.0
    rough: bool = False
    """Whether to take the faster Cholesky root, whose draws depend on the order of the classes."""

    def __post_init__(self) -> None:
        check_count("draws", self.draws, least=2)
        check_count("seed", self.seed, least=0)
        seen = self.observation
        if choose("link", self.name, _LINKS) and not (
            seen.classifies and seen.likelihood.link in _LOGITS
        ):
            raise PosterityError(f'link="{self.name}" is for logits of classes. Leave it out.')
        if self.name == "bridge" and seen.heads.width <= 2:
            raise PosterityError(
                'With two classes link="bridge" gives the trained network\'s probabilities, '
                'whatever the variance. Use link="probit" or "mc".'
            )
        if self.name == "bridge":
            warn(
                'Under link="bridge" the probabilities follow the ratios of the logits\' variances '
                'but not their size. For doubt that grows with the variance, use link="probit".'
            )

    @property
    def weights(self) -> Array:
        count = 1 if self.observation.likelihood.normal or self.name != "mc" else self.draws
        return np.full(count, 1 / count)

    def summary(self, mean: Array, covariance: Array) -> tuple[Array, Array]:
        """What `component` needs of outputs (rows, outputs) and of their covariance."""
        seen, width = self.observation, mean.shape[1]
        if self.temperature != 1 or not seen.uncertain.all():
            factor = seen.uncertain / self.temperature
            mean, covariance = mean / self.temperature, covariance * np.outer(factor, factor)
        if seen.likelihood.normal:
            return mean, np.sqrt(_variances(covariance))[:, : seen.targets]
        if closed_form := _LINKS[self.name]:
            if width == 1:  # one logit is the second of two, with the first at zero
                mean = np.pad(mean, ((0, 0), (1, 0)))
                covariance = np.pad(covariance, ((0, 0), (1, 0), (1, 0)))
            return special.log_softmax(closed_form(mean, covariance), 1), mean[:, :0]
        if self.rough:
            jitter = 1e-6 * _variances(covariance).sum(axis=1) + 1e-100
            with suppress(np.linalg.LinAlgError):
                root = np.linalg.cholesky(covariance + jitter[:, None, None] * np.eye(width))
                return mean, root
        # The symmetric root is continuous in the covariance, and allows a singular one.
        values, vectors = np.linalg.eigh(covariance)
        return mean, (vectors * np.sqrt(np.maximum(values, 0))[:, None]) @ vectors.swapaxes(1, 2)

    def outputs(self, mean: Array, root: Array) -> Array:
        """(draws, rows, outputs)"""
        points = _normal_points(self.draws, mean.shape[1], self.seed)
        return mean + (points @ root.reshape(-1, mean.shape[1]).T).reshape(-1, *mean.shape)

    def at_draws(self, outputs: Array) -> _predictive.Component:
        """The law under draws of the outputs, (draws, rows, outputs), that were made elsewhere."""
        return self.observation.law(outputs / self.temperature)

    def component(self, mean: Array, spread: Array) -> _predictive.Component:
        if self.observation.likelihood.normal:
            return replace(self.observation.law(mean[None]), loc_sd=spread)  # type: ignore[call-arg]
        if self.name != "mc":
            return _predictive.Categorical(mean)
        return self.observation.law(self.outputs(mean, spread))
