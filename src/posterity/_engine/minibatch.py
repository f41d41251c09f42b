"""The rows that each gradient step sees: all of them, or a random batch.

A segment's batches are gathered on the host from the segment's own random numbers, and one compiled
call steps through them. They come in shuffled passes over all the rows, whatever order the source
has: within a pass the batches' errors cancel, which independent batches' would not.
"""

import numpy as np

from posterity._compile import compiled
from posterity._encoding.rows import Rows, float_dtype
from posterity._engine.problem import Problem
from posterity._engine.spool import Spool, row_type
from posterity._findings import Finding
from posterity._findings.methods import Minibatches, Spooled
from posterity._jax import Array, jnp
from posterity._model.density import Data, Density

BATCH_SIZE = 256
_MOST_BUFFERED_BYTES = 2**29
_SEGMENT_BYTES = 2**26
SEGMENT_COST = 2e9
"""Work in one segment, in units of `Problem.cost`: a few tenths of a second at most."""
_MOST_STEPS_A_SEGMENT = 4096
# In units of `Problem.cost`: about half a minute on one core.
_MOST_FULL_BATCH_COST = 2e11
_ROWS_A_PASS_STEP = 4096


def too_big_to_buffer(problem: Problem) -> bool:
    dataset = problem.dataset
    size = dataset.rows * row_type(dataset).itemsize
    return not dataset.in_memory and size > _MOST_BUFFERED_BYTES


class _Table:
    """Rows in memory. One is picked in proportion to its weight, as if it were repeated."""

    def __init__(self, problem: Problem) -> None:
        rows, dtype = problem.dataset.whole(), float_dtype()
        self.rows = rows.map(
            lambda part: np.ascontiguousarray(part, dtype if part.dtype.kind == "f" else None)
        )
        weight = rows.weight
        self.total = float(weight.sum(dtype=float))
        self.edges = None if np.ptp(weight) == 0 else np.cumsum(weight, dtype=float) / self.total

    def _pass(self, count: int, rng: np.random.Generator) -> np.ndarray:
        rows = len(self.rows)
        picked = rng.permutation(rows) if count == rows else rng.choice(rows, count, replace=False)
        if self.edges is None:
            return picked
        return np.searchsorted(self.edges[:-1], (picked + rng.random(count)) / rows)

    def sample(self, count: int, rng: np.random.Generator) -> Rows:
        rows = len(self.rows)
        passes = [self._pass(min(rows, count - done), rng) for done in range(0, count, rows)]
        picked = np.concatenate(passes)
        return self.rows.map(lambda part: part.take(picked, axis=0))


class Feeder:
    """Gives a program its `data`, and each segment the `batches` that `rows_at` reads.

    Args:
        batch_size: Rows a step. As many as there are, or more, means all of them every step.
        gradients: What the method would spend on full batches. Where `batch_size` is None, it
            decides whether they are affordable.
        most_steps: A limit on the steps in a segment, for methods that add inputs of their own.
    """

    def __init__(
        self,
        problem: Problem,
        batch_size: int | None,
        gradients: float = 0,
        most_steps: int = _MOST_STEPS_A_SEGMENT,
    ) -> None:
        self.rows, self.dtype = problem.dataset.rows, float_dtype()
        self.findings: list[Finding] = []
        most_steps = int(np.clip(most_steps, 1, _MOST_STEPS_A_SEGMENT))
        streamed = too_big_to_buffer(problem)
        costly = self.rows > 16 * BATCH_SIZE and gradients * problem.cost > _MOST_FULL_BATCH_COST
        self.size = min(self.rows, batch_size or (BATCH_SIZE if streamed or costly else self.rows))
        self.source: _Table | Spool | None = None
        if self.size == self.rows:
            self.data, self.cost = problem.data, problem.cost
            self.capacity = int(np.clip(SEGMENT_COST / self.cost, 1, most_steps))
            return
        self.source = Spool(problem.dataset) if streamed else _Table(problem)
        total = self.source.total if isinstance(self.source, _Table) else self.rows
        constants = {k: v.astype(self.dtype) for k, v in problem.bound.constants.items()}
        self.data = Data(None, None, np.full(self.size, total / self.size, self.dtype), constants)
        self.cost = self.size * problem.density.size + 30_000
        fits = max(1, _SEGMENT_BYTES // (self.size * row_type(problem.dataset).itemsize))
        wanted = np.clip(SEGMENT_COST / self.cost, 1, min(fits, most_steps))
        # A segment holds whole passes wherever one fits in memory and takes a few seconds at most.
        passes = max(1, int(wanted / self.steps_a_pass))
        whole = self.steps_a_pass <= min(fits, 8 * wanted)
        self.capacity = round(passes * self.steps_a_pass if whole else wanted)
        if batch_size is None:
            self.findings.append(Minibatches(batch_size=self.size, rows=self.rows))
        if streamed:
            self.findings.append(Spooled())

    @classmethod
    def of_all_rows(cls, problem: Problem) -> "Feeder":
        return cls(problem, problem.dataset.rows)

    @property
    def whole(self) -> bool:
        return self.source is None

    @property
    def steps_a_pass(self) -> float:
        return self.rows / self.size

    def batches(self, count: int, rng: np.random.Generator) -> Rows | None:
        """Room for `capacity` steps, of which the first `count` are filled."""
        if self.source is None:
            return None

        def by_step(part: np.ndarray) -> np.ndarray:
            part = part.reshape(count, self.size, *part.shape[1:])
            if count < self.capacity:
                part = np.pad(part, [(0, self.capacity - count)] + [(0, 0)] * (part.ndim - 1))
            return np.ascontiguousarray(part)

        return self.source.sample(count * self.size, rng).map(by_step)


def rows_at(density: Density, batches: Rows | None, data: Data, step: Array) -> Data:
    """The rows of one step, weighted so that they stand for all rows. For use inside a kernel."""
    if batches is None:
        return data
    rows = batches.take(step)
    return density.data(rows.X, rows.y, data.weight, data.constants, rows.offset, rows.censoring)


def _log_terms(static: tuple[Density, bool], position: Array, data: Data) -> Array:
    density, jacobian = static
    values, log_prior = density.layout.evaluate(position, jacobian=jacobian)
    return jnp.stack([log_prior, jnp.sum(data.weight * density.pointwise(values, data))])


def log_posterior(problem: Problem, positions: np.ndarray, *, jacobian: bool = True) -> np.ndarray:
    """The unnormalised log posterior on all rows of each position, in one bounded pass."""
    dataset, static = problem.dataset, (problem.density, jacobian)
    positions = np.asarray(positions, float_dtype())
    small = dataset.rows <= _ROWS_A_PASS_STEP
    parts = [problem.data] if small else map(problem.bound.data, dataset.batches(_ROWS_A_PASS_STEP))
    total = np.zeros(len(positions))
    for data in parts:
        terms = compiled(_log_terms, static, positions[0], data)
        log_prior, log_likelihood = np.array([terms(p, data) for p in positions], float).T
        total += log_likelihood
    return total + log_prior
