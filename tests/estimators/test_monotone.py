"""Constraints hold in every draw and at any input, and cost little where they are true."""

import numpy as np
import pandas as pd
import pytest
from scipy import special

import posterity as po
from posterity._predictive import draw_means

WAYS = {"up": 1, "down": -1}
BRIEF = po.methods.MCLMC(chains=1, steps=400, warm_start=100, explore=True, draws=20)


def table(rows, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"up": rng.normal(size=rows), "down": rng.lognormal(0, 1.5, rows)})
    return X.assign(free=rng.normal(size=rows), kind=rng.choice(list("abc"), rows)), rng


def against_the_constraints(name, X, rng):
    """A target that bends both ways, with noise that does too."""
    z = np.sin(2 * X.up) + np.cos(2 * np.log(X.down)) * X.free
    z = (z + rng.normal(size=len(X)) * np.exp(np.sin(3 * X.up) - 1)).to_numpy()
    if name in ("poisson", "negative_binomial", "zero_inflated"):
        return rng.poisson(np.exp(z.clip(max=3))) * (rng.random(len(z)) < special.expit(-X.up))
    return {
        "beta": special.expit(z),
        "hurdle": np.exp(z) * (rng.random(len(z)) < special.expit(-2 * X.up)),
        "two classes": z > 0,
        "ordered classes": np.digitize(z, [-0.5, 0.5]),
        **dict.fromkeys(["gaussian", "student_t", "mixture"], z),
    }.get(name, np.exp(z))


@pytest.mark.filterwarnings("ignore::posterity.PosterityWarning")
@pytest.mark.parametrize(
    "name",
    [
        *("gaussian", "student_t", "mixture", "positive_mixture", "lognormal", "gamma", "hurdle"),
        *("beta", "poisson", "negative_binomial", "zero_inflated"),
        *("two classes", "ordered classes"),
    ],
)
def test_every_draw_is_monotone_at_any_input(name, tmp_path):
    X, rng = table(200)
    if name.endswith("classes"):
        order = [0, 1, 2] if name.startswith("ordered") else None
        model = po.BayesianClassifier(BRIEF, monotonic_cst=WAYS, order=order)
    else:
        model = po.BayesianRegressor(BRIEF, monotonic_cst=WAYS, likelihood=name)
    model.fit(X, against_the_constraints(name, X, rng)).save(tmp_path / "m")
    model, grid = po.load(tmp_path / "m"), np.sinh(np.linspace(-9, 9, 60))
    rows = X[:6].assign(free=np.r_[X.free[:4], 40, np.nan], kind=[*"abcab", "new"])
    for column, way in WAYS.items():
        probe = rows.loc[rows.index.repeat(len(grid))].assign(**{column: np.tile(grid, 6)})
        means = draw_means(model.predict_dist(probe))
        means = means @ np.arange(means.shape[2]) if name.endswith("classes") else means[..., 0]
        steps = way * np.diff(means.reshape(len(means), 6, -1))
        # Single precision leaves a flat stretch a little uneven.
        assert steps.min() > -2e-5 * np.abs(means).max()
        assert steps.max() > 0


def test_a_true_constraint_keeps_an_interaction_and_is_not_doubted():
    (X, rng), (new, _) = table(800), table(1000, 1)

    def truth(X):
        return np.tanh(2 * X.up) * (1 + 2 * (X.kind == "a")) - np.log1p(X.down) + np.sin(2 * X.free)

    y = truth(X) + 0.3 * rng.normal(size=len(X))
    fit = po.BayesianRegressor(effort="quick", monotonic_cst=[1, -1, 0, 0]).fit(X, y)
    # No additive model has an error under 0.7.
    assert np.sqrt(np.mean((fit.predict(new) - truth(new)) ** 2)) < 0.2
    assert "constraint_contradicted" not in {one.code for one in fit.diagnose().findings}


def test_data_that_contradict_a_constraint_are_named():
    X, rng = table(500)
    y = np.abs(X.up) + X.free + 0.3 * rng.normal(size=len(X))
    with pytest.warns(po.PosterityWarning, match="only rise with 'up': from about -1.* it falls"):
        po.BayesianRegressor(effort="quick", monotonic_cst=WAYS).fit(X, y)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"monotonic_cst": {"upp": 1}}, "upp"),
        ({"monotonic_cst": {"up": 2}}, "Use 1 for rising"),
        ({"monotonic_cst": {"kind": 1}}, "'kind' is a category"),
        ({"monotonic_cst": [1, 0]}, "each of the 4 columns"),
        ({"monotonic_cst": WAYS, "method": "laplace"}, "Laplace"),
        ({"monotonic_cst": WAYS, "network": po.MLP()}, "default network"),
        ({"monotonic_cst": WAYS}, "3 unordered classes"),
    ],
)
def test_what_cannot_be_constrained_is_refused(options, message):
    X, rng = table(60)
    with pytest.raises(po.PosterityError, match=message):
        po.BayesianClassifier(**options).fit(X, rng.integers(3, size=60))
