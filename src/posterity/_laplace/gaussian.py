"""A Gaussian over some of the weights, centred on trained values: the Laplace approximation."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np

from posterity import _specs as specs
from posterity._beliefs.base import Belief
from posterity._encoding.rows import float_dtype
from posterity._errors import PosterityError
from posterity._families import LocationScale, as_family
from posterity._findings import Finding, saved
from posterity._laplace import memory, prediction
from posterity._laplace.batches import IGNORED, Batches, Given, Labelling
from posterity._laplace.evidence import Array, Expansion, Whitened
from posterity._laplace.expanding import Recipe, expand, with_modes
from posterity._laplace.inputs import Form
from posterity._laplace.jacobian import Jacobian
from posterity._laplace.linearised import Linearised, positions
from posterity._laplace.links import Link
from posterity._laplace.on_jax.linearised import OnJax
from posterity._laplace.prediction import Drawn, Tiled
from posterity._laplace.subset import Subset
from posterity._laplace.sweep import Sweep
from posterity._laplace.terms import Observation
from posterity._model.model import OwnCode
from posterity._predictive import Predictive


class Rotated(NamedTuple):
    """Some rows, ready for any precision and noise."""

    outputs: Array
    coordinates: Jacobian
    """Their Jacobian in the curvature's basis."""
    rest: Array | float
    """(rows, outputs, outputs): J Jᵀ off the basis."""


def labelled(point: Linearised, seen: Observation, ignore_index: int, X: Any, y: Any) -> Batches:
    """Held-out arrays or batches, read as the training rows were."""
    each = partial(positions, point, point.heads.width)
    how = Labelling(point.form, each, seen.targets, seen.classifies, ignore_index)
    batches = Batches.labelled(Given.of(X, y), how)
    for batch in batches:
        point.check(batch.inputs)
        seen.likelihood.check_rows(batch.rows)
    return batches


@dataclass(frozen=True, eq=False)
class Gaussian(Belief):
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
    ignore_index: int = IGNORED

    @classmethod
    def of(
        cls,
        sweep: Sweep,
        seen: Observation,
        recipe: Recipe,
        *,
        prior_mean: Array | float = 0.0,
        scale: Array | None = None,
    ) -> "Gaussian":
        """Under the prior N(prior_mean, scale²). Nothing is tuned."""
        point, operator = sweep.point, recipe.operator_on(sweep, seen)
        expansion = expand(recipe, operator, point.subset.flatten(point.weights) - prior_mean)
        whitened, findings = Whitened(expansion, scale), tuple(operator._findings)
        return cls(point, seen, whitened, recipe, findings=findings)

    def at_noise(self, noise_sd: Array, sweep: Sweep) -> "Gaussian":
        """Decomposed again, as it must be when the targets' noise changes out of proportion."""
        seen, whitened = self.base.with_noise(noise_sd), self.whitened
        operator = self.recipe.operator_on(sweep, seen)
        expansion = expand(self.recipe, operator, whitened.expansion.offset)
        return replace(self, base=seen, whitened=Whitened(expansion, whitened.scale), noise=1.0)

    def with_modes(self, sweep: Sweep | None) -> "Gaussian":
        """Ready for the linearised evidence, which takes further passes over the training rows."""
        if self.whitened.expansion.gradient is not None:
            return self
        assert sweep is not None  # A posterior finds them before it gives up its rows.
        operator = self.recipe.operator_on(sweep, self.base)
        return replace(self, whitened=with_modes(self.whitened, operator, self.precision))

    def with_scale(self, scale: Array | None) -> "Gaussian":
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
        return base if self.noise == 1 else base.with_noise(base.noise_sd * self.noise)

    @property
    def variances(self) -> Array:
        """Along the basis, in whitened coordinates. Off it the variance is 1 / precision."""
        return 1 / (self.whitened.eigenvalues(self.noise) + self.precision)

    @property
    def unknowns_beside_fitted_noise(self) -> int:
        fitted = self.noise == 1 and not self.noise_known  # Tuning it allows for the overfitting.
        if not (fitted and isinstance(self.base.likelihood, LocationScale)):
            return 0
        return sum(weight.size for weight in self.point.weights.values())

    def link(self, name: str = "mc", draws: int = 512, seed: int = 0) -> Link:
        return Link(self.observation, name, draws, seed, self.temperature)

    def tiled(self, X: Any) -> Tiled:
        return Tiled.of(self.point, self.point.form.pieces(X))

    def labelled(self, X: Any, y: Any) -> Batches:
        return labelled(self.point, self.base, self.ignore_index, X, y)

    def rotate(self, outputs: Array, jacobian: Jacobian) -> Rotated:
        whitened = self.whitened
        if whitened.scale is not None:
            jacobian = jacobian.scaled(whitened.scale)
        coordinates = whitened.structure._rotate(jacobian)
        if whitened.complete:
            return Rotated(outputs, coordinates, 0.0)
        # Rounding can leave the difference slightly negative, and a tiny precision magnifies it.
        values, vectors = np.linalg.eigh(np.nan_to_num(jacobian.norms() - coordinates.norms()))
        rest = (vectors * np.maximum(values, 0)[:, None]) @ vectors.swapaxes(1, 2)
        return Rotated(outputs, coordinates, rest)

    def moments(self, rows: Rotated) -> tuple[Array, Array]:
        """The outputs (rows, outputs) and their covariance (rows, outputs, outputs)."""
        covariance = rows.coordinates.covariance(self.variances)
        covariance += rows.rest / self.precision
        return rows.outputs, covariance

    def predict(self, X: Array) -> Predictive:
        return prediction.linearised(self, self.tiled(X), self.link())

    def check_takes(self, *, exposure: bool = False, censoring: bool = False) -> None:
        self.base.likelihood.check_takes(exposure=exposure, censoring=censoring)

    def thinned(self, count: int, rng: np.random.Generator) -> Belief:
        return Drawn(self, count, int(rng.integers(2**63)))

    def shifts(self, count: int, rng: np.random.Generator) -> Array:
        """(count, size): draws of the weights, less their trained values."""
        normal = rng.normal(size=(count, self.point.subset.size))
        shaped = self.whitened.apply(normal, np.sqrt(self.variances), self.precision**-0.5)
        return shaped * self.whitened.unit

    def function(self, seed: int) -> Callable[[Any], Any]:
        seen, params = self.observation, self.observation.narrowed()
        shift = self.shifts(1, np.random.default_rng(seed))[0]
        return self.point.function(
            shift, lambda outputs: seen.likelihood.mean(outputs.T / self.temperature, params).T
        )

    def covariance_times(self, vectors: Array) -> Array:
        unit = self.whitened.unit
        return self.whitened.apply(vectors * unit, self.variances, 1 / self.precision) * unit

    def kernel(self, a: Tiled, b: Tiled) -> Array:
        """J_a Σ J_bᵀ, shaped (rows of a, outputs, rows of b, outputs)."""
        point, width = self.point, self.point.heads.width
        what, numbers = f"The kernel of {len(a):,} by {len(b):,} rows", 2 * len(a) * len(b)
        memory.check(
            what, numbers * width**2, self.recipe.memory_gb, "Use kernel_product or fewer rows"
        )
        first, parts = point.jacobian(b.tiles[0])[1], []
        for tile in a.tiles:
            for rows in point.jacobian(tile)[1].matrices():
                moved = self.covariance_times(rows)
                rest = (point.jacobian(other)[1].push(moved) for other in b.tiles[1:])
                parts.append(np.concatenate([first.push(moved), *rest]))
        by_a = np.moveaxis(np.concatenate(parts, axis=-1), -1, 0)
        return by_a.reshape(len(a), width, len(b), width)

    def kernel_product(self, a: Tiled, b: Tiled, vector: Array) -> Array:
        """From (rows of b, outputs) to (rows of a, outputs)."""
        jacobian = self.point.jacobian
        parts = zip(b.tiles, np.split(vector, b.starts[1:-1]), strict=True)
        pulled = np.asarray(sum(jacobian(tile)[1].pull(part) for tile, part in parts))
        moved = self.covariance_times(pulled[None])
        return np.concatenate([jacobian(tile)[1].push(moved)[..., 0] for tile in a.tiles])

    def to_state(self) -> dict[str, Any]:
        point, state, likelihood = self.point, self.point.to_state(), self.base.likelihood.options
        model = {
            "likelihood": specs.to_tree(likelihood) if specs.is_registered(likelihood) else None,
            "heads": [list(head) for head in point.heads.items()],
            "targets": self.base.targets,
        }
        return {
            **state,
            "model": state.get("model", {}) | model,
            "form": point.form.to_state(),
            "channels_first": point.channels_first,
            "subset": point.subset.to_state(),
            "params": dict(self.base.params),
            "censored": self.base.censored,
            "expansion": self.whitened.expansion.to_state(),
            "scale": self.whitened.scale,
            "recipe": asdict(self.recipe),
            "findings": [finding.to_state() for finding in self.findings],
            **{name: getattr(self, name) for name in _NUMBERS},
        }

    @classmethod
    def from_state(cls, state: Mapping[str, Any], own: OwnCode) -> "Gaussian":
        model = state["model"]
        likelihood = specs.from_tree(model["likelihood"]) or own.need("likelihood")
        seen = Observation(as_family(likelihood), state["params"], model["targets"])
        if [list(head) for head in seen.heads.items()] != model["heads"]:
            raise PosterityError(
                f"The model was fitted with the heads {dict(model['heads'])}, but this likelihood "
                f"has {seen.heads}. Pass the likelihood that it was fitted with."
            )
        if "form" in state:
            form, findings = (
                Form.from_state(state["form"]),
                map(Finding.from_state, state["findings"]),
            )
        else:  # Format 1
            form = Form.like(np.zeros((1, *model["input_shape"]), float_dtype()))
            findings = map(saved, state["notes"])
        backend: Any = OnJax
        if "module" in state:
            own.need("network")  # Whoever has that module has PyTorch.
            from posterity._laplace.on_torch.linearised import OnTorch as backend
        point = backend.from_state(
            state,
            own,
            form=form,
            heads=seen.heads,
            subset=Subset.from_state(state["subset"]),
            channels_first=state.get("channels_first", False),
        )
        return cls(
            point,
            replace(seen, censored=state.get("censored", False)),
            Whitened(Expansion.from_state(state["expansion"]), state["scale"]),
            Recipe(**state["recipe"]),
            findings=tuple(findings),
            **{name: state[name] for name in _NUMBERS if name in state},
        )


_NUMBERS = ("precision", "noise", "noise_known", "temperature", "least_precision", "ignore_index")
