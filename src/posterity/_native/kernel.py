"""One model on one set of rows, ready for the kernel."""

from dataclasses import dataclass, replace

import numpy as np

from posterity._encoding.rows import Rows, float_dtype, pad_rows
from posterity._errors import PosterityError
from posterity._jax import on_accelerator
from posterity._model.density import Density
from posterity._model.model import BoundModel
from posterity._model.table.network import TableNetwork
from posterity._model.table.plan import Plan
from posterity._native import library, lowering
from posterity._native.families import native_form
from posterity._native.structures import LANES, MOST_LAYERS, TILE, Members, Structure

_MOST_WEIGHTS = 2**30  # Places in the buffer are 32-bit.
_ROWS_A_CALL = 2048
_MOST_KEPT_FLOATS = 2**23


def plan_for(bound: BoundModel) -> Plan | None:
    """The plan of a network that the kernel can evaluate, in this process's precision."""
    network = bound.model.network
    if not isinstance(network, TableNetwork) or bound.model.prior is not None:
        return None
    plan = network.plan
    fits = plan.width % LANES == 0 and plan.layers <= MOST_LAYERS
    fits = fits and (plan.rows + plan.layers * plan.width) * plan.width < _MOST_WEIGHTS
    in_order = np.array_equal(plan.direct, np.arange(len(plan.direct)))
    return plan if fits and in_order and float_dtype() == np.float32 else None


def can_fit(bound: BoundModel, rows: Rows) -> bool:
    """Whether the kernel has this model's density, wherever it is installed."""
    native = native_form(bound.family)
    has_density = native is not None and (native.censors or rows.censoring is None)
    return has_density and plan_for(bound) is not None and not on_accelerator()


@dataclass(frozen=True, eq=False)
class Kernel:
    """Picklable, and safe to call from several threads."""

    model: Members
    rows: Members
    threads: int = 1
    instructions: str | None = None
    """By default the best that the processor has."""
    shuffled: Members | None = None
    """The same rows in a random order, where any few tiles can stand for all."""

    @classmethod
    def of(cls, bound: BoundModel, rows: Rows, threads: int = 1) -> "Kernel":
        plan = plan_for(bound)
        assert plan is not None
        orders = (
            lowering.alike_together(plan, rows),
            rows.take(np.random.default_rng(0).permutation(len(rows))),
        )
        alike, shuffled = (lowering.row_members(plan, order) for order in orders)
        return cls(lowering.model_members(bound, plan), alike, threads, shuffled=shuffled)

    def for_batches(self) -> "Kernel":
        return replace(self, rows=self.shuffled or self.rows)

    @property
    def size(self) -> int:
        """Of a position, which spare standard normal coordinates fill up to whole vectors."""
        return len(self.model["multiplier"])

    def call(self, job: str, members: Members) -> Structure:
        """One of `structures.JOBS`."""
        return library.call(job, self.model, self.rows, members, self.threads, self.instructions)

    def log_density(self, position: np.ndarray) -> tuple[float, np.ndarray]:
        """Up to a constant, and its gradient."""
        position, gradient = _padded(position, self.size), np.empty(self.size, np.float32)
        done = self.call("evaluate", {"position": position, "gradient": gradient})
        return done.log_density, gradient


@dataclass(frozen=True, eq=False)
class Predictor:
    """A model's outputs at new rows, with nothing to compile."""

    density: Density
    plan: Plan
    model: Members
    instructions: str | None = None

    def outputs(
        self, positions: np.ndarray, X: np.ndarray, buffers: np.ndarray | None = None
    ) -> np.ndarray:
        """(draws, outputs, rows) in float64. `buffers` must be those of these positions."""
        layout, outputs = self.density.layout, self.density.heads.width
        if positions.shape[1:] != (layout.size,) or X.shape[1:] != self.density.input_shape:
            raise PosterityError("The draws or the rows do not match the network. Fit it again.")
        result = np.empty((len(positions), outputs, len(X)))
        weights: Members = {"buffers": buffers}
        if buffers is None:
            weights = {"positions": _padded(positions, len(self.model["multiplier"]))}
        for start in range(0, len(X), _ROWS_A_CALL):
            rows, place = X[start : start + _ROWS_A_CALL], result[..., start : start + _ROWS_A_CALL]
            rows = pad_rows(rows, -(-len(rows) // TILE) * TILE)
            tiled = (len(rows) // TILE, TILE)
            extra = self.density.network._unseen_effects(positions, layout.slices, rows)
            if extra is not None:
                extra = extra.reshape(len(positions), *tiled, self.plan.width)
            part = np.empty((len(positions), outputs, *tiled), np.float32)
            self._call(rows, weights | {"extra": extra, "outputs": part, "wanted": place.shape[-1]})
            place[:] = part.reshape(len(positions), outputs, len(rows))[..., : place.shape[-1]]
        return result

    def buffers(self, positions: np.ndarray) -> np.ndarray | None:
        """Each draw's weights, ready for use; None if they would take much memory.

        For a few rows, working them out would be most of a prediction's time.
        """
        shape = len(positions), -(-len(self.model["centre"]) // LANES) * LANES
        if shape[0] * shape[1] > _MOST_KEPT_FLOATS or positions.shape[1:] != (self.density.size,):
            return None
        kept = library.aligned(shape[0] * shape[1]).reshape(shape)
        unused = np.empty((len(positions), self.density.heads.width, 1, TILE), np.float32)
        padded = _padded(positions, len(self.model["multiplier"]))
        rows = np.zeros((TILE, len(self.plan.columns)))
        self._call(rows, {"positions": padded, "buffers": kept, "outputs": unused, "wanted": 0})
        return kept

    def _call(self, rows: np.ndarray, job: Members) -> None:
        inputs = lowering.input_members(self.plan, rows)
        library.call("predict", self.model, inputs, job, instructions=self.instructions)


def predictor(bound: BoundModel) -> Predictor | None:
    """None where JAX must do the work."""
    if not library.installed() or (plan := plan_for(bound)) is None:
        return None
    return Predictor(bound.density, plan, lowering.model_members(bound, plan))


def _padded(positions: np.ndarray, size: int) -> np.ndarray:
    result = np.zeros((*positions.shape[:-1], size), np.float32)
    result[..., : positions.shape[-1]] = positions
    return result
