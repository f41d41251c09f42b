"""The default contains the simple models: least squares, and a Gaussian process."""

import numpy as np
import pandas as pd
import pytest

import posterity as po
from posterity._estimators import rehearsal


def branin(u):
    a, b = 15 * u[:, 0] - 5, 15 * u[:, 1]
    valley = b - 5.1 * a**2 / (4 * np.pi**2) + 5 * a / np.pi - 6
    return valley**2 + 10 * (1 - 1 / (8 * np.pi)) * np.cos(a) + 10


def found(model, code):
    return next((one.values for one in model.diagnose().findings if one.code == code), None)


@pytest.mark.parametrize("seed", range(3))
def test_a_line_in_a_long_tailed_input_has_the_error_of_least_squares(seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"z": np.exp(1.5 * rng.normal(size=2000)), "b": rng.integers(2, size=2000)})
    truth = 3 * X.z + 5 * X.b
    y = truth + rng.normal(size=2000)
    fit = po.BayesianRegressor(effort="quick", random_state=seed).fit(X[:1000], y[:1000])
    new = (X.index >= 1000) & (X.z <= X.z[:1000].max())
    assert np.sqrt(np.mean((fit.predict(X[new]) - y[new]) ** 2)) < 1.15
    top = X.z[:1000].idxmax()
    assert fit.predict(X.loc[[top]])[0] == pytest.approx(truth[top], rel=0.02)


def test_on_thirty_smooth_rows_the_process_takes_the_weight_and_gives_joint_draws(tmp_path):
    rng = np.random.default_rng(0)
    X = rng.random((530, 2))
    sd = branin(X).std()
    y = rng.normal(branin(X), 0.02 * sd)
    fit = po.BayesianRegressor().fit(X[:30], y[:30])
    assert found(fit, "members_weighed")["process"] > 0.7
    fit.save(tmp_path / "m")
    pred = po.load(tmp_path / "m").predict_dist(X[30:])
    np.testing.assert_array_equal(pred.mean, fit.predict(X[30:]))
    # The network alone has 0.8, and an exact Gaussian process about 0.1.
    assert po.scores.rmse(pred, y[30:]) < 0.2 * sd
    assert po.scores.coverage(pred, y[30:]) > 0.8
    twins = fit.predict_dist(np.array([[0.99, 0.99], [0.99, 0.99]])).mean_draws(50)
    np.testing.assert_allclose(twins[:, 0], twins[:, 1], rtol=1e-5)
    assert twins[:, 0].std() > 0.01 * sd


def test_the_process_keeps_a_positive_target_above_zero():
    rng = np.random.default_rng(0)
    X = rng.random((30, 2))
    y = np.exp(-5 * X[:, 0] * X[:, 1] + 0.01 * rng.normal(size=30)) / 2
    fit = po.BayesianRegressor().fit(X, y)
    assert found(fit, "members_weighed")
    assert (fit.predict_dist(3 * rng.random((100, 2))).sample(200) >= 0).all()


def test_on_few_rows_a_search_goes_by_the_process_even_if_predictions_do_not(monkeypatch, tmp_path):
    monkeypatch.setattr(rehearsal, "_LEAST_WEIGHT", 2)
    rng = np.random.default_rng(0)
    X, candidates = rng.random((30, 2)), rng.random((500, 2))
    fit = po.BayesianRegressor(effort="quick").fit(X, branin(X))
    assert not found(fit, "members_weighed")
    network = fit._record.posterior._belief
    assert fit._record.members == [(network, 1.0)]
    assert [weight for one, weight in fit._record.for_a_search().members if one is network] == []

    fit.save(tmp_path / "m")
    chosen = po.suggest(po.load(tmp_path / "m"), candidates, 3, "min")
    assert branin(candidates[chosen.index]).min() < np.quantile(branin(candidates), 0.05)
    np.testing.assert_allclose(chosen["mean"], fit.predict(candidates[chosen.index]), rtol=1e-5)


def test_the_process_takes_no_weight_where_the_noise_spans_orders_of_magnitude():
    rng = np.random.default_rng(0)
    X = rng.random((300, 3))
    y = np.exp(8 * X[:, 0] + 0.3 * X[:, 1] + 0.02 * rng.normal(size=300))
    assert not found(po.BayesianRegressor(effort="quick").fit(X, y), "members_weighed")


def test_a_likelihood_is_refuted_only_if_several_rows_should_have_been_negative():
    noise = np.random.default_rng(0).normal(size=(100, 300, 1))
    assert rehearsal._expects_negatives(1.5 + noise)  # 7% of 300 rows
    assert not rehearsal._expects_negatives(1.5 + noise[:, :20])
    assert not rehearsal._expects_negatives(3 + noise)


def test_the_process_takes_no_weight_from_steps_or_where_there_is_a_role():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=600), "t": rng.uniform(1, 2, 600)})
    y = 5 * np.sign(X.x) + 0.1 * rng.normal(size=600)
    assert not found(po.BayesianRegressor(effort="quick").fit(X, y), "members_weighed")
    exposed = po.BayesianRegressor(effort="quick", exposure="t").fit(
        X[:30], (X.t * np.exp(X.x))[:30]
    )
    assert not found(exposed, "members_weighed")


@pytest.mark.parametrize(
    ("name", "draw"),
    [
        ("positive_mixture", lambda rng, x: np.exp(x + 0.3 * rng.normal(size=len(x)))),
        ("mixture", lambda rng, x: 7 + 2 * x.clip(-2.5, 2.5) + 0.3 * rng.normal(size=len(x))),
        ("negative_binomial", lambda rng, x: rng.poisson(np.exp(x) * rng.gamma(3, size=len(x)))),
        (
            "zero_inflated",
            lambda rng, x: rng.poisson(8 * np.exp(x / 4)) * (rng.random(len(x)) > 0.4),
        ),
        ("hurdle", lambda rng, x: np.round(rng.gamma(9, 50 * np.exp(x / 4))) * (x > -0.5)),
    ],
)
def test_of_two_likelihoods_that_suit_the_values_the_rows_choose_the_true_one(name, draw):
    rng = np.random.default_rng(0)
    x = rng.normal(size=800)
    fit = po.BayesianRegressor(effort="quick").fit(x[:, None], draw(rng, x))
    chosen = found(fit, "chose_likelihood")
    assert (chosen["name"], bool(chosen["over"])) == (name, True)


def test_a_column_whose_squares_underflow_is_fitted():
    X = np.random.default_rng(0).normal(size=(80, 3))
    fit = po.BayesianRegressor(effort="quick").fit(X[:, :2] * [1e-170, 1], X[:, 0] + X[:, 2] / 10)
    assert fit.predict([[1e-170, 0]])[0] == pytest.approx(1, abs=0.1)


def test_a_failed_default_fit_is_not_told_to_use_the_defaults():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 1))
    y = X[:, 0] + rng.normal(size=300) * np.where(np.arange(300) < 200, 0.1, 2)
    diagnosis = (
        po.BayesianRegressor(effort="quick").fit(X[:200], y[:200]).diagnose(X[200:], y[200:])
    )
    assert diagnosis.verdict == "failed"
    assert "conformal=0.2" in str(diagnosis)
    assert not {'likelihood="auto".', 'method="mclmc".'} & set(str(diagnosis).split())


def test_a_level_spelt_na_stays_that_level_in_reasons_and_drift():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"land": pd.Categorical(rng.choice(["NA", "ZA", "BW"], 200))})
    X["x"] = rng.normal(size=200)
    fit = po.BayesianRegressor(effort="quick").fit(X, 9 * (X.land == "NA") + X.x + rng.random(200))
    as_text = X.astype({"land": str})
    assert fit.drift(as_text).loc["land", "empty"] == 0
    why = po.interpret.explain(fit, as_text[X.land == "NA"][:1])
    assert why.lower["land"].item() == pytest.approx(6, abs=1)


def test_a_level_spelt_na_is_an_arm_of_its_own_and_not_the_empty_cells():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"land": pd.Categorical(rng.choice(["NA", "ZA", None], 300))})
    y = 9 * (X.land == "NA") - 9 * X.land.isna() + rng.normal(size=300)
    fit = po.BayesianRegressor(effort="quick").fit(X, y)
    found = po.interpret.contrast(fit, X, "land", "ZA", "NA", y)
    assert found["mean"].item() == pytest.approx(9, abs=0.6)


@pytest.mark.parametrize("rows", [200, 300, 301, 450, 599, 600])
def test_a_rehearsal_is_judged_on_120_rows_or_more_at_any_size(rows, monkeypatch):
    tested, real = [], rehearsal._weighed

    def weighed(stage, *rest):
        tested.append(len(stage.tested))
        return real(stage, *rest)

    monkeypatch.setattr(rehearsal, "_weighed", weighed)
    x, noise = np.random.default_rng(0).normal(size=(2, rows))
    po.BayesianRegressor(effort="quick").fit(x[:, None], x + noise)
    assert tested[0] >= 120
