"""A Gaussian over some of the weights, centred on trained values: the Laplace approximation."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from posterity._beliefs.base import Belief
from posterity._codec import OwnCode, Tagged, fields_of, loads, saved_as
from posterity._errors import PosterityError
from posterity._families import LocationScale, as_family
from posterity._families.base import saved_likelihood
from posterity._findings import Finding
from posterity._laplace import prediction, sketch
from posterity._laplace.batches import IGNORED, Batches, GivenData, Labelling
from posterity._laplace.covariance import Covariance
from posterity._laplace.evidence import Array, Whitened
from posterity._laplace.expanding import Recipe, expand, with_modes
from posterity._laplace.linearised import Linearised, positions
from posterity._laplace.links import Pushforward
from posterity._laplace.prediction import Drawn
from posterity._laplace.sweep import Sweep
from posterity._laplace.terms import Observation
from posterity._laplace.tiled import Tiled
from posterity._predictive import Predictive


def labelled(
    point: Linearised, seen: Observation, ignore_index: int | None, X: Any, y: Any
) -> Batches:
    """Held-out arrays or batches, read as the training rows were."""
    each = partial(positions, point, point.heads.width)
    how = Labelling(point.form, each, seen.targets, seen.likelihood, ignore_index, point.layout)
    batches = Batches.labelled(
        GivenData.of(X, y), replace(how, most_scored=sketch.most_scored(point))
    )
    for batch in batches:
        point.check(batch.inputs)
        seen.likelihood.check_rows(batches.keyed(batch))
    return batches


@saved_as("laplace.Belief")
@dataclass(frozen=True, eq=False)
class LaplaceBelief(Belief):
    kind: ClassVar[str] = "gaussian"

    point: Linearised
    base: Observation
    """The likelihood at which the curvature was taken."""
    whitened: Whitened
    recipe: Recipe
    precision: float = 1.0
    noise: float = 1.0
    """A factor on the noise sd of `base`."""
    noise_known: bool = False
    findings: tuple[Finding, ...] = ()
    """What the user should know, whatever the precision and the noise."""
    temperature: float = 1.0
    """Divides a classifier's logits in predictions."""
    least_precision: float | None = None
    """Below it, a classifier is much less sure than the trained network. None until measured."""
    ignore_index: int | None = IGNORED
    sd_factors: Array | None = None
    """For each target, a further factor on its noise sd in predictions, from held-out rows."""

    @classmethod
    def of(
        cls,
        sweep: Sweep,
        seen: Observation,
        recipe: Recipe,
        *,
        prior_mean: Array | float = 0.0,
        scale: Array | None = None,
    ) -> "LaplaceBelief":
        """Under the prior N(prior_mean, scale²). Nothing is tuned."""
        point, operator = sweep.point, recipe.operator_on(sweep, seen)
        expansion = expand(recipe, operator, point.subset.flatten(point.weights) - prior_mean)
        whitened, findings = Whitened(expansion, scale), tuple(operator._findings)
        return cls(point, seen, whitened, recipe, findings=findings)

    def at_noise(self, noise_sd: Array, sweep: Sweep) -> "LaplaceBelief":
        """Decomposed again, as it must be when the targets' noise changes out of proportion."""
        seen, whitened = self.base.with_noise(noise_sd), self.whitened
        operator = self.recipe.operator_on(sweep, seen)
        expansion = expand(self.recipe, operator, whitened.expansion.offset)
        return replace(self, base=seen, whitened=Whitened(expansion, whitened.scale), noise=1.0)

    def with_modes(self, sweep: Sweep | None) -> "LaplaceBelief":
        """Ready for the linearised evidence, which takes further passes over the training rows."""
        if self.whitened.expansion.gradient is not None:
            return self
        if self.point.sketched:
            raise PosterityError(
                "With so many classes there is no linearised evidence, and so no tuning by layer. "
                "Use log_evidence, or calibrate(X, y) on held-out rows."
            )
        if sweep is None:
            raise PosterityError(
                "The linearised evidence needs the training rows, which this posterior no longer "
                "has. Use log_evidence, or calibrate(X, y) on held-out rows."
            )
        operator = self.recipe.operator_on(sweep, self.base)
        return replace(self, whitened=with_modes(self.whitened, operator, self.precision))

    def with_scale(self, scale: Array | None) -> "LaplaceBelief":
        if np.array_equal(np.asarray(scale), np.asarray(self.whitened.scale)):
            return self
        whitened = Whitened(self.whitened.expansion, scale)
        return replace(self, whitened=whitened, least_precision=None)

    @property
    def log_evidence(self) -> float:
        return self.whitened.log_evidence(self.precision, self.noise)

    @property
    def linearized_log_evidence(self) -> float:
        return self.whitened.linearized_log_evidence(self.precision, self.noise)

    @property
    def input_shape(self) -> tuple[int, ...]:
        return self.point.form.input_shape

    @property
    def observation(self) -> Observation:
        base = self.base
        if not base.quadratic:
            return base if self.sd_factors is None else replace(base, sd_factors=self.sd_factors)
        if self.noise == 1 and self.sd_factors is None:
            return base
        factors = 1.0 if self.sd_factors is None else self.sd_factors
        return base.with_noise(base.noise_sd * self.noise * factors)

    @property
    def covariance(self) -> Covariance:
        budget = self.recipe.memory_gb
        return Covariance(self.point, self.whitened, self.precision, self.noise, budget)

    @property
    def unknowns_beside_fitted_noise(self) -> int:
        # Tuning it allows for the overfitting.
        fitted = self.noise == 1 and self.sd_factors is None and not self.noise_known
        if not (fitted and isinstance(self.base.likelihood, LocationScale)):
            return 0
        return sum(weight.size for weight in self.point.weights.values())

    def link(self, name: str = "mc", draws: int = 512, seed: int = 0) -> Pushforward:
        if self.point.sketched:
            if name != "mc":
                raise PosterityError(f'With so many classes there is no link="{name}". Use "mc".')
            draws = min(draws, sketch.MOST_DRAWS)
        return Pushforward(self.observation, name, draws, seed, self.temperature)

    def tiled(self, X: Any) -> Tiled:
        return Tiled.of(self.point, X)

    def labelled(self, X: Any, y: Any) -> Batches:
        return labelled(self.point, self.base, self.ignore_index, X, y)

    def predict(self, X: Array) -> Predictive:
        return prediction.linearised(self.covariance, self.link(), self.tiled(X))

    def check_takes(self, *, exposure: bool = False, censoring: bool = False) -> None:
        self.base.likelihood.check_takes(exposure=exposure, censoring=censoring)

    def thinned(self, count: int, rng: np.random.Generator) -> Belief:
        return Drawn(self.covariance, self.link(), count, int(rng.integers(2**63)))

    def function(self, seed: int) -> Callable[[Any], Any]:
        seen, params = self.observation, self.observation.narrowed()
        shift = self.covariance.shifts(1, np.random.default_rng(seed))[0]

        def mean(outputs: Any) -> Any:
            return seen.likelihood.mean(seen.rescaled(outputs).T / self.temperature, params).T

        return self.point.function(shift, mean)

    def _saved_form(self) -> Tagged:
        likelihood = saved_likelihood(self.base.likelihood, self.base.targets)
        return fields_of(self, base=fields_of(self.base, likelihood=likelihood))


@loads("laplace.Belief")
def _load(own: OwnCode, point: Any, base: Observation, **fields: Any) -> LaplaceBelief:
    base = replace(base, likelihood=as_family(base.likelihood))
    return LaplaceBelief(
        replace(point, heads=base.heads, memory_gb=fields["recipe"].memory_gb), base, **fields
    )
