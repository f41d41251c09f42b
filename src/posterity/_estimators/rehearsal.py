"""Short fits on part of the rows, which settle what the rows' values alone cannot: the likelihood,
and the weight of the Gaussian process."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from posterity._checks.folds import by_fold
from posterity._checks.splits import Split
from posterity._encoding.encoder import Encoder
from posterity._encoding.rows import Dataset, Rows
from posterity._engine.problem import Problem
from posterity._engine.runner import Execution
from posterity._estimators.plan import FitPlan, ProcessPlan
from posterity._estimators.settings import Settings
from posterity._families import Support
from posterity._model.model import BoundModel
from posterity._predictive import Predictive, transform

_MOST_TRAINED, _MOST_TESTED = 3000, 1000
# Few rows need every fold to tell anything, and their folds cost little.
ROWS_FOR_ONE_FOLD = 600
_SAMPLES = 100
# On real tables the whole fit's CRPS is 0.8 to 1 of one short chain's, and mostly about this.
_SHORT_CHAIN_DISCOUNT = 0.88
_RESAMPLES = 200
# A member with less would cost its whole time and space, for no gain that could be measured.
_LEAST_WEIGHT = 0.08


def settled(
    plans: dict[str, FitPlan], settings: Settings, rows: Rows, encoder: Encoder, split: Split
) -> FitPlan:
    """One of the plans, with a weight for its process. `rows` are in the target's units."""
    stage = _Stage(settings, rows, encoder, _shortened(split, settings.seed))
    plan, *others = plans.values()
    samples = stage.samples(partial(stage.network, plan))
    for other in others:
        plan, samples = _better(stage, plan, samples, other)
    return plan if plan.process is None else replace(plan, process=_weighed(stage, plan, samples))


@dataclass(frozen=True)
class _Stage:
    settings: Settings
    rows: Rows
    encoder: Encoder
    split: Split

    @property
    def tested(self) -> Rows:
        return self.rows.take(self.split.tested)

    def samples(self, predict: Callable[[Rows, Rows], Predictive]) -> np.ndarray:
        """(samples, tested rows, targets), each row's from a fit that has not seen it."""
        preds = by_fold(self.rows, self.split, predict)
        drawn = [pred.sample(_SAMPLES, 0).reshape(_SAMPLES, len(pred), -1) for _, pred in preds]
        return np.concatenate(drawn, axis=1)

    def network(self, plan: FitPlan, seen: Rows, unseen: Rows) -> Predictive:
        plan = plan.shortened(len(seen))
        family, scaling, _ = plan.family.prepared(self.rows)
        seen = replace(seen, y=scaling.forward(seen.y))
        dataset = Dataset.holding(seen)
        bound = BoundModel.to(plan.model(self.settings, family, seen, self.encoder), dataset)
        problem = Problem(bound, dataset, self.settings.seed)
        found = plan.method._run(problem, Execution(self.settings.workers, progress=False))
        return transform(found.belief.predict_rows(unseen), scaling.back)

    def process(self, plan: FitPlan, seen: Rows, unseen: Rows) -> Predictive:
        process = plan.fit_process(plan.family, seen, self.encoder, self.settings.seed)
        return process.predict(unseen.X)


def _shortened(split: Split, seed: int) -> Split:
    rng, rows = np.random.default_rng(seed), sum(map(len, split.pairs[0]))
    pairs = [
        (rng.permutation(train)[:_MOST_TRAINED], rng.permutation(test)[:_MOST_TESTED])
        for train, test in split.pairs[: -(-ROWS_FOR_ONE_FOLD // rows)]
    ]
    return replace(split, pairs=pairs)


def _better(
    stage: _Stage, plan: FitPlan, samples: np.ndarray, other: FitPlan
) -> tuple[FitPlan, np.ndarray]:
    """The first plan, unless the other's CRPS is clearly better.

    Where the other admits negative values, the noise decides first. Noise that shrinks with the
    mean shows that zero is a bound. Noise that keeps its size shows that nothing holds the target
    above zero, and then it is the first plan that must be clearly better.
    """
    tested, doubt, undecided = stage.tested, 1.0, False
    if plan.family.support is Support.POSITIVE and other.family.support is Support.REAL:
        power, error = _power_of_noise(samples, tested.y)
        if power - 2 * error > 0.5:
            return plan, samples
        undecided = not power + error < 0.5
        doubt = 2.0 if undecided else -1.0
    rivals = stage.samples(partial(stage.network, other))
    if undecided and _expects_negatives(rivals):
        return plan, samples
    gains = tested.weight * np.sum(_crps(samples, tested.y) - _crps(rivals, tested.y), axis=1)
    wins = gains.mean() > doubt * gains.std() / np.sqrt(len(gains))
    return (other, rivals) if wins else (plan, samples)


def _expects_negatives(samples: np.ndarray) -> bool:
    """Whether so many rows should be negative that having none refutes the likelihood.

    The CRPS hardly notices that. Where noise truly adds, under 1% of the samples are below zero.
    """
    chances = (samples < 0).mean(axis=0)
    return bool(chances.mean() > 0.02 and chances.sum() >= 3)


def _power_of_noise(samples: np.ndarray, y: np.ndarray) -> tuple[float, float]:
    """The p for which errors grow as the prediction to the power p, and its standard error.

    With several targets, it is that of the one with the largest.
    """
    middle = np.median(samples, axis=0)
    sizes = np.log(np.abs(y - middle) + 1e-6 * middle)
    logs, sizes = (one - one.mean(axis=0) for one in (np.log(middle), sizes))
    spread = np.sum(logs**2, axis=0) + np.finfo(float).tiny ** 0.5
    slopes = np.sum(logs * sizes, axis=0) / spread
    errors = np.sqrt(np.mean((sizes - slopes * logs) ** 2, axis=0) / spread)
    return max(zip(slopes.tolist(), errors.tolist(), strict=True))


def _weighed(stage: _Stage, plan: FitPlan, network: np.ndarray) -> ProcessPlan | None:
    """The weight that gives the mixture of the two members the best CRPS.

    At a weight w that is (1 − w) A + w B − w (1 − w) D, where A and B are the members' own scores
    and D is the Cramér distance between them. So the best is 1/2 + (A − B) / 2D.
    """
    tested, process = stage.tested, stage.samples(partial(stage.process, plan))
    # Its lengths are fitted and not sampled, which on few rows leaves it too sure.
    mean, sd = process.mean(axis=0), process.std(axis=0)
    squares = ((tested.y - mean) / sd)[:, 0] ** 2
    widening = max(1.0, float(np.sqrt(np.average(squares, weights=tested.weight))))
    process = mean + widening * (process - mean)

    lead = (_SHORT_CHAIN_DISCOUNT * _crps(network, tested.y) - _crps(process, tested.y))[:, 0]
    of_network, of_process = _spread(network)[:, 0], _spread(process)[:, 0]
    distance = 2 * _spread(np.concatenate([network, process]))[:, 0] - of_network - of_process
    # Each row is scored in units of its own spread. Otherwise the noisiest rows would decide, and
    # the process, which has one noise for all rows, would blur the precise ones.
    counts = tested.weight / np.maximum(of_network, 0.01 * of_process)
    # The average over resampled rows hedges where a few rows would otherwise decide.
    shares = np.random.default_rng(0).exponential(size=(_RESAMPLES, len(lead))) * counts
    best = 0.5 + shares @ lead / np.maximum(2 * shares @ distance, np.finfo(float).tiny ** 0.5)
    weight = float(best.clip(0, 1).mean())
    # The network gains more from rows that the rehearsal did not use than the process does.
    weight *= min(1.0, (_MOST_TRAINED + _MOST_TESTED) / plan.rows)
    if weight >= _LEAST_WEIGHT:
        return ProcessPlan(weight, widening)
    return ProcessPlan(0.0, widening) if plan.weight_in_a_search else None


def _crps(samples: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.abs(samples - y).mean(axis=0) - _spread(samples) / 2


def _spread(samples: np.ndarray) -> np.ndarray:
    """The mean distance between two different samples, along the first axis."""
    count = len(samples)
    ranks = 2 * np.arange(count) - count + 1
    return np.tensordot(2 * ranks / (count * (count - 1)), np.sort(samples, axis=0), axes=1)
