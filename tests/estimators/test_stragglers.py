import numpy as np
import pytest

import posterity as po
from posterity._beliefs.draws import Draws
from posterity._checks.run import Run
from posterity._encoding.rows import Dataset
from posterity._estimators.stragglers import without_stragglers
from posterity._methods.base import Inference
from posterity._model.model import BoundModel

X = np.linspace(-1, 1, 100)[:, None]
DATASET = Dataset.of(X, X[:, 0] + np.random.default_rng(0).normal(0, 0.3, 100))
BOUND = BoundModel.to(po.Model(po.Linear(), po.likelihoods.Gaussian(0.3)), DATASET)


def selected(slopes, explores=True):
    draws = Draws.of(BOUND, [[[slope, 0.0]] * 2 for slope in slopes])
    run = Run("mclmc", by_chain={"slope": np.array(slopes)}, explores=explores)
    return without_stragglers(Inference(draws, run, draws), DATASET)


def test_a_chain_with_a_far_worse_mean_is_left_out_and_reported():
    belief, run, trace = selected([1.0, 0.0, 1.05, 0.95])
    for slopes in (belief.positions[:, 0, 0], trace.positions[:, 0, 0], run.by_chain["slope"]):
        assert slopes.tolist() == [1.0, 1.05, 0.95]
    assert [(one.code, one.values["left_out"]) for one in run.findings] == [("chains_left_out", 1)]


@pytest.mark.parametrize(
    ("slopes", "explores"),
    [
        ([1.0, 0.9, 1.1, 1.05], True),
        ([1.0, 1.0, 0.0, 0.0], True),
        ([1.0, 0.0], True),
        ([1.0, 1.0, 1.0, np.nan], True),
        ([1.0, 1.0, 1.0, 0.0], False),
    ],
    ids=["alike", "no majority", "two chains", "not finite", "exact sampler"],
)
def test_otherwise_every_chain_stays(slopes, explores):
    belief, run, _ = selected(slopes, explores)
    assert len(belief.positions) == len(slopes)
    assert not run.findings


def test_so_is_a_chain_with_a_far_wider_spread():
    bound = BoundModel.to(po.Model(po.Linear()), DATASET)
    draws = Draws.of(bound, [[[1.0, 0.0, log_sd]] * 2 for log_sd in (-1.0, -0.5, -1.2, 0.5)])
    found = without_stragglers(Inference(draws, Run("mclmc", explores=True)), DATASET)
    assert found.belief.positions[:, 0, 2].tolist() == [-1.0, -0.5, -1.2]


def test_a_wrong_mean_goes_even_where_another_chain_is_wide():
    bound = BoundModel.to(po.Model(po.Linear()), DATASET)
    chains = [[1.0, 0.0, -1.0], [1.0, 0.0, -1.1], [1.0, 0.0, 0.5], [0.0, 0.0, -1.2]]
    draws = Draws.of(bound, [[position] * 2 for position in chains])
    found = without_stragglers(Inference(draws, Run("mclmc", explores=True)), DATASET)
    assert found.belief.positions[:, 0].tolist() == chains[:3]
