"""A Gaussian process as a linear model on sines: the Hilbert-space approximation."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from posterity._codec import saved_as
from posterity._encoding.rows import Dataset, numeric
from posterity._errors import PosterityError, warn
from posterity._families import Heads
from posterity._jax import Array, jnp
from posterity._model.networks import Network, Weights, WeightSpec, _count_columns, dense
from posterity._model.spectral import KERNELS, widest_inverse_gamma
from posterity._priors import HalfNormal, InverseGamma, Normal, Positive, Prior
from posterity._specs import check_count, check_positive, choose

_MOST_FUNCTIONS = 1024
_MOST_JOINT_INPUTS = 3
# Default lengthscales, as shares of an input's range. A lone input can afford half the shortest.
_SHORTEST, _LONGEST = 0.1, 0.5
# The box pins f to zero at its walls. This many lengthscales inside, the variance is within 4%.
_MARGIN = 1.5
# A centred weight is divided by its sd, which must not underflow where the spectrum does.
_LEAST_LOG_VARIANCE = math.log(1e-9)


class _Basis(NamedTuple):
    """Products of sines over the `curved` columns, then one line for each `straight` column."""

    curved: np.ndarray
    straight: np.ndarray
    centre: np.ndarray
    half_range: np.ndarray
    half_box: np.ndarray
    orders: np.ndarray
    """(curved columns, sine functions): half-waves across the box; 0 where a column is absent."""


@saved_as("network.HSGP")
@dataclass(frozen=True)
class HSGP(Network):
    """A Gaussian process for each output of the likelihood, approximated by sines on a box.

    Each head has `amplitude`, `lengthscale` (one an input), `weight` and `bias`, as in
    `mean.amplitude` or `log_sd.weight`. The amplitude and the kernel's spectral density
    multiply the weights' prior sd. Predicting near or beyond the box's walls warns.

    Args:
        kernel: `"matern52"`, `"matern32"` or `"squared_exponential"`.
        lengthscale: The plausible `(low, high)`, in the inputs' units. It sets the lengthscale's
            prior, `basis` and `boundary`. By default each lengthscale is measured as a share of
            its input's range, and is plausible up to a half.
        amplitude: The prior of each GP's sd. By default `HalfNormal(1)`, less in a long sum.
        centered: Whether to sample the weights themselves rather than weight / sd; or the heads
            for which to do so.
        bias: Whether each GP has an offset; or the heads that do. Its prior is N(0, 1), and
            N(−1, 1) for `log_sd`.
        additive: A sum of one GP for each input, in place of one GP of them all. By default,
            beyond three inputs.
        domain: The `(low, high)` over which to predict, or one for each column. By default, the
            range of the training rows.
        basis: The number of sines, or one for each column. 1 is a straight line.
        boundary: The box's width over the domain's, or one for each column.
    """

    kernel: str = "matern52"
    _: KW_ONLY
    lengthscale: tuple[float, float] | None = None
    amplitude: Positive | None = None
    centered: bool | Sequence[str] = False
    bias: bool | Sequence[str] = True
    additive: bool | None = None
    domain: Any = None
    basis: Any = None
    boundary: Any = None

    def __post_init__(self) -> None:
        choose("kernel", self.kernel, KERNELS)
        for name in ("lengthscale", "centered", "bias", "domain", "basis", "boundary"):
            object.__setattr__(self, name, _frozen(getattr(self, name)))
        if self.lengthscale is not None:
            ends = numeric("lengthscale", np.ravel(self.lengthscale), float)
            if np.shape(self.lengthscale) != (2,) or not 0 < 1.01 * ends[0] < ends[1]:
                raise PosterityError(
                    "lengthscale must be a plausible range (low, high), with 0 < low < high; got "
                    f"{self.lengthscale!r}."
                )
        if not isinstance(self.amplitude, Positive | None):
            raise PosterityError(
                f"amplitude must be a prior such as HalfNormal(1); got {self.amplitude!r}."
            )
        if self.domain is not None:
            ends = numeric("domain", self.domain, float)
            if ends.ndim > 2 or ends.shape[-1] != 2 or (np.diff(ends) < 0).any():
                raise PosterityError(
                    f"domain must be (low, high), or one such pair a column; got {self.domain!r}."
                )
        for count in _each(self.basis):
            check_count("basis", count)
        for ratio in _each(self.boundary):
            check_positive("boundary", ratio)
            if ratio <= 1:
                raise PosterityError(f"boundary must be above 1 to hold the domain; got {ratio}.")

    def resolved(self, X: Any) -> "HSGP":
        """This GP with `additive`, `domain`, `basis` and `boundary` as a fit on X sets them."""
        X = numeric("X", X)
        return self._fitted_to(Dataset.of(X, np.zeros(len(X))))

    @property
    def lengthscale_prior(self) -> InverseGamma:
        """The inverse gamma of greatest entropy with 90% of its mass in the plausible range."""
        if self.lengthscale is not None:
            return widest_inverse_gamma(*self.lengthscale)
        basis = self._basis
        # The default range stops at what the basis can draw.
        shares = np.array(self.boundary)[basis.curved] / 2 / np.array(self.basis)[basis.curved]
        finest = KERNELS[self.kernel].detail * shares.max(initial=0)
        low = np.clip(finest, _SHORTEST / 2, _LONGEST / 2)
        return widest_inverse_gamma(round(float(low), 3), _LONGEST)

    def _fitted_to(self, dataset: Dataset) -> "HSGP":
        columns = _count_columns(dataset.input_shape)
        seen, two_valued = _survey(dataset, columns)
        domain = seen if self.domain is None else _by_column("domain", self.domain, (columns, 2))
        domain = np.stack([np.minimum(domain, seen)[:, 0], np.maximum(domain, seen)[:, 1]], axis=1)
        varying = domain[:, 1] > domain[:, 0]
        additive = varying.sum() > _MOST_JOINT_INPUTS if self.additive is None else self.additive
        if not additive and varying.sum() > _MOST_JOINT_INPUTS:
            raise PosterityError(
                f"One GP of {varying.sum()} inputs needs too many basis functions. Pass "
                f"additive=True, or at most {_MOST_JOINT_INPUTS} columns."
            )
        # In a sum, a line through a column's two values is all that a GP could say about it.
        curved = varying & ~(two_valued & additive & (self.basis is None))
        basis, boundary = self._sizes(np.diff(domain)[:, 0] / 2, curved, bool(additive))
        return replace(self, additive=bool(additive), domain=domain, basis=basis, boundary=boundary)

    def _sizes(
        self, half_range: np.ndarray, curved: np.ndarray, additive: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each column's number of sines and boundary ratio."""
        kernel, columns = KERNELS[self.kernel], len(curved)
        half_range = np.where(half_range > 0, half_range, 1.0)
        shortest = _SHORTEST if curved.sum() > 1 else _SHORTEST / 2
        low, high = self.lengthscale or (2 * shortest * half_range, 2 * _LONGEST * half_range)

        def sines(boundary: np.ndarray) -> np.ndarray:
            wanted = np.floor(kernel.detail * boundary * half_range / low + 1e-9)
            return np.where(curved, np.maximum(wanted, 2), 1).astype(int)

        def excess(basis: np.ndarray) -> float:
            """The factor by which each column has too many sines."""
            counts = basis[curved].astype(float)
            if additive or len(counts) < 2:
                return counts.sum() / _MOST_FUNCTIONS
            # Only the frequencies inside an ellipse are kept: about π/4 or π/6 of the grid.
            kept = counts.prod() * math.pi / (2 * len(counts))
            return (kept / _MOST_FUNCTIONS) ** (1 / len(counts))

        if self.boundary is None:
            tight = np.maximum(1.2, 1 + _MARGIN * high / half_range)
            roomy = np.maximum(tight, kernel.reach * high / half_range)
            boundary = roomy if excess(sines(roomy)) <= 1 else tight
        else:
            boundary = _by_column("boundary", self.boundary, (columns,))
        if self.basis is not None:
            return np.where(curved, _by_column("basis", self.basis, (columns,)), 1), boundary
        basis = sines(boundary)
        if (factor := excess(basis)) > 1:
            basis = np.where(curved, np.maximum(np.round(basis / factor), 2), 1).astype(int)
            # A default range gives way instead, for as long as it stays a range.
            finest = kernel.detail * (boundary / 2 / basis)[curved].max()
            if self.lengthscale is not None or finest > 1.05 * _LONGEST / 2:
                warn(
                    f"The HSGP basis was capped at about {_MOST_FUNCTIONS:,} functions, so it "
                    f"smooths over detail up to {factor:.1f} times the shortest plausible "
                    "lengthscale. Narrow the lengthscale range, use fewer inputs, or set basis."
                )
        return basis, boundary

    @cached_property
    def _basis(self) -> _Basis:
        if np.ndim(self.domain) != 2 or not np.ndim(self.basis) or not np.ndim(self.boundary):
            raise PosterityError("This HSGP takes its sizes from the data. Call resolved(X) first.")
        domain, counts = np.array(self.domain, float), np.array(self.basis)
        curved, straight = np.flatnonzero(counts > 1), np.flatnonzero(counts == 1)
        counts = counts[curved]
        if self.additive or len(curved) < 2:
            orders = np.zeros((len(curved), counts.sum()), int)
            for row, (count, end) in enumerate(zip(counts, np.cumsum(counts), strict=True)):
                orders[row, end - count : end] = np.arange(1, count + 1)
        else:
            steps = np.indices(counts.tolist()).reshape(len(counts), -1)
            orders = 1 + steps[:, (((steps + 0.5) / counts[:, None]) ** 2).sum(0) <= 1]
        half_range = np.diff(domain)[:, 0] / 2
        half_box = half_range * np.array(self.boundary)
        return _Basis(curved, straight, domain.mean(axis=1), half_range, half_box, orders)

    @property
    def _units(self) -> np.ndarray:
        """What each curved column's lengthscale is measured in."""
        ranges = 2 * self._basis.half_range[self._basis.curved]
        return ranges if self.lengthscale is None else np.ones_like(ranges)

    def _specs(self, input_shape: tuple[int, ...], heads: Heads) -> dict[str, WeightSpec]:
        basis, specs = self._basis, {}
        for option in ("centered", "bias"):
            if unknown := {*_each(getattr(self, option))} - {True, False, *heads}:
                raise PosterityError(
                    f"{option} names the head {unknown.pop()!r}, but this likelihood has only: "
                    f"{', '.join(heads)}."
                )
        terms = len(basis.centre) if self.additive else 1
        for head, outputs in heads.items():
            specs[f"{head}.amplitude"] = WeightSpec((outputs, terms), positive=True)
            if len(basis.curved):
                shape = (outputs, len(basis.curved))
                specs[f"{head}.lengthscale"] = WeightSpec(shape, positive=True)
            functions = basis.orders.shape[1] + len(basis.straight)
            specs[f"{head}.weight"] = WeightSpec((outputs, functions))
            if _holds_for(self.bias, head):
                specs[f"{head}.bias"] = WeightSpec((outputs,))
        return specs

    def _default_prior(self, specs: Mapping[str, WeightSpec], heads: Heads) -> dict[str, Prior]:
        centres = {head.name: head.centre for head in heads.each}

        def rule(head: str, part: str, spec: WeightSpec) -> Prior:
            if part == "amplitude":
                return self.amplitude or HalfNormal(min(1.0, 2 / math.sqrt(spec.shape[1])))
            if part == "lengthscale":
                return self.lengthscale_prior
            if part == "weight":
                return Normal(centered=_holds_for(self.centered, head))
            return Normal(mean=centres[head])

        return {path: rule(*path.rpartition(".")[::2], spec) for path, spec in specs.items()}

    def _features(self, X: Array) -> Array:
        basis = self._basis
        offsets = super()._features(X) - basis.centre[:, None]
        ranges = 2 * basis.half_range[basis.straight, None]
        lines = offsets[basis.straight] * (1 / np.where(ranges > 0, ranges, np.inf))
        if not len(basis.curved):
            return lines
        # Past a wall the sines would mirror the data; held there, they are zero.
        inside = jnp.clip(offsets[basis.curved] / basis.half_box[basis.curved, None], -1, 1)
        function, column = np.nonzero(basis.orders.T)
        sines = jnp.sin(basis.orders[column, function, None] * (inside[column] + 1) * (math.pi / 2))
        products = sines.reshape(basis.orders.shape[1], -1, len(X)).prod(axis=1)
        return jnp.concatenate([products * jnp.exp(self._typical_log_sd()).T, lines])

    def _log_sd(self, lengthscale: Array) -> Array:
        """(outputs, sine functions): the log sd of each one's coefficient, at unit amplitude."""
        basis = self._basis
        per_box = lengthscale * (self._units / basis.half_box[basis.curved])[None]
        present = basis.orders > 0
        squared = dense(per_box**2, None, jnp.asarray((math.pi / 2 * basis.orders) ** 2))
        log_variance = KERNELS[self.kernel].log_spectrum(squared, int(present[:, 0].sum()))
        log_variance += dense(jnp.log(per_box), None, jnp.asarray(present * 1.0))
        return jnp.maximum(log_variance, _LEAST_LOG_VARIANCE) / 2

    def _typical_log_sd(self) -> Array:
        """The sines carry this factor, so that even centred weights are of about unit size."""
        return self._log_sd(jnp.full((1, len(self._basis.curved)), self.lengthscale_prior._typical))

    def _prior_scale(self, path: str, positives: Weights) -> Array | None:
        head, _, part = path.rpartition(".")
        if part != "weight":
            return None
        basis, amplitude = self._basis, jnp.asarray(positives[f"{head}.amplitude"])
        sds, owners = [jnp.ones((len(amplitude), len(basis.straight)))], [basis.straight]
        if len(basis.curved):
            log_sd = self._log_sd(jnp.asarray(positives[f"{head}.lengthscale"]))
            sds.insert(0, jnp.exp(log_sd - self._typical_log_sd()))
            owners.insert(0, basis.curved[(basis.orders > 0).argmax(axis=0)])
        if self.additive:
            amplitude = amplitude[:, np.concatenate(owners)]
        return amplitude * jnp.concatenate(sds, axis=1)

    def _forward(self, weights: Weights, features: Array, heads: Heads) -> Array:
        return jnp.concatenate(
            [dense(weights[f"{h}.weight"], weights.get(f"{h}.bias"), features) for h in heads]
        )

    def _check_inputs(self, X: np.ndarray) -> None:
        basis = self._basis
        longest = self._units * (self.lengthscale[1] if self.lengthscale else _LONGEST)
        # One longest lengthscale from a wall, the prior sd is already 7% too small.
        reach = np.maximum(basis.half_box[basis.curved] - longest, basis.half_range[basis.curved])
        centre = basis.centre[basis.curved]
        beyond = np.abs(np.reshape(X, (len(X), -1))[:, basis.curved] - centre) > reach * (1 + 1e-5)
        if beyond.any():
            first = int(beyond.any(axis=0).argmax())
            warn(
                f"{beyond.any(axis=1).sum()} of {len(X)} rows lie outside the region where this "
                f"HSGP holds (column {basis.curved[first]}: {centre[first] - reach[first]:.4g} to "
                f"{centre[first] + reach[first]:.4g}), so their intervals are too narrow. Fit "
                "again with a domain that covers them."
            )


def _frozen(value: Any) -> Any:
    value = value.tolist() if hasattr(value, "tolist") else value
    return tuple(map(_frozen, value)) if isinstance(value, tuple | list) else value


def _each(value: Any) -> tuple[Any, ...]:
    return () if value is None else value if isinstance(value, tuple) else (value,)


def _holds_for(option: Any, head: str) -> bool:
    return option is True or head in _each(option)


def _by_column(what: str, value: Any, shape: tuple[int, ...]) -> np.ndarray:
    if np.shape(value) not in (shape, shape[1:]):
        raise PosterityError(
            f"{what} has {len(value)} entries, but X has {shape[0]} column(s). Give one for all "
            "columns, or one for each."
        )
    return np.broadcast_to(value, shape)


def _survey(dataset: Dataset, columns: int) -> tuple[np.ndarray, np.ndarray]:
    """Each column's (least, greatest), and whether it takes no other value."""
    low, high = np.full(columns, np.inf), np.full(columns, -np.inf)
    for piece in dataset.pieces():
        X = piece.X.reshape(-1, columns)
        low, high = np.minimum(low, X.min(axis=0)), np.maximum(high, X.max(axis=0))
    two_valued = np.ones(columns, bool)
    for piece in dataset.pieces():
        X = piece.X.reshape(-1, columns)
        two_valued &= ((low == X) | (high == X)).all(axis=0)
    return np.stack([low, high], axis=1), two_valued
