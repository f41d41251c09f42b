import numpy as np
import pandas as pd
import pytest
from diagnostics.exact import exact, line, linear, near, posterior, said

import posterity as po


def two_lines(rows, seed):
    """Seven rows in ten lie above the line y = 3x, and the others below it."""
    X, y = line(rows, seed, slope=3.0)
    return X, y + np.where(np.arange(rows) % 10 < 7, 1.0, -1.0)


X, y = line(100, slope=3.0)
VALIDATION, TEST = two_lines(1000, 1), two_lines(300, 2)
SMALL = (4, 50)


@pytest.fixture(scope="module")
def members():
    shifts = {"above": 1, "below": -1, "far": 9}
    return {name: exact(X, y + shift, shape=SMALL) for name, shift in shifts.items()}


@pytest.fixture(scope="module")
def stacked(members):
    return po.stack(members, *VALIDATION)


def test_stacking_recovers_the_shares_of_a_mixture_and_beats_each_member(members, stacked):
    weights = stacked.diagnose().chains.weight
    np.testing.assert_allclose(weights[["above", "below", "far"]], [0.7, 0.3, 0], atol=0.03)
    densities = [np.exp(member.predict(TEST[0]).log_prob(TEST[1])) for member in members.values()]
    expected = np.log(weights.to_numpy() @ densities)
    np.testing.assert_allclose(stacked.predict(TEST[0]).log_prob(TEST[1]), expected)
    board = po.compare({**members, "stack": stacked}, *TEST)
    assert board.index[0] == "stack"
    assert list(board.verdict) == ["approximate", "failed", "failed", "failed"]
    assert stacked.diagnose(*TEST).chains.held_out_log_density.idxmax() == "above"


def test_functions_are_drawn_from_members_by_weight(stacked):
    above = [float(stacked.function(seed)(0.0)) > 0 for seed in range(100)]
    assert np.mean(above) == pytest.approx(0.7, abs=0.15)


def test_the_chains_of_one_posterior_are_weighted():
    positions = near([3.0, 0.0], shape=(3, 50))
    positions[..., 1] += np.array([[1], [-1], [1.9]])
    stacked = po.stack(posterior(linear(), *two_lines(100, 3), positions), *VALIDATION)
    np.testing.assert_allclose(stacked.diagnose().chains.weight, [0.7, 0.3, 0], atol=0.03)
    assert stacked.predict([[0.0]]).mean[0] == pytest.approx(0.4, abs=0.06)
    with pytest.warns(po.PosterityWarning, match="unequal weights"):
        stacked.draws()


def test_the_rows_that_chose_the_weights_are_refused_even_after_loading(members, stacked, tmp_path):
    stacked.save(tmp_path / "s.posterity")
    loaded = po.load(tmp_path / "s.posterity")
    np.testing.assert_array_equal(loaded.predict(X).mean, stacked.predict(X).mean)
    assert loaded.diagnose().chains.equals(stacked.diagnose().chains)
    some = [np.concatenate([a[:30], b]) for a, b in zip(VALIDATION, TEST, strict=True)]
    nested = po.stack([loaded, members["far"]], *two_lines(50, 4))
    for post in (stacked, loaded, nested):
        for rows in (VALIDATION, some):
            with pytest.raises(ValueError, match="chose this posterior's stacking weights"):
                post.diagnose(*rows)
            with pytest.raises(ValueError, match="chose this posterior's stacking weights"):
                po.compare({"stack": post}, *rows)
    assert said(loaded.diagnose(X, y - 1), "are training rows")


def test_stacking_does_not_hide_a_failure(members):
    narrow = [exact(X, y, sd=0.1, shape=SMALL, seed=seed) for seed in range(2)]
    with pytest.warns(po.PosterityWarning, match="failed its checks"):
        assert po.stack(narrow, *line(3, 1, slope=3.0, sd=0.01)).diagnose().verdict == "failed"
    with pytest.warns(po.PosterityWarning, match="overconfident"):
        po.stack([members["above"], members["far"]], *VALIDATION)


def test_misuse_is_refused_with_the_remedy(members):
    with pytest.raises(ValueError, match="training rows of 'below'"):
        po.stack(members, X, y - 1)
    with pytest.raises(ValueError, match="no chains or members"):
        po.stack(exact(X, y, shape=(1, 50)), *VALIDATION)
    with pytest.raises(ValueError, match="got Model"):
        po.stack([linear()], *VALIDATION)


def test_estimators_stack_into_one_that_predicts_from_frames_and_is_saved(tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=500), "kind": rng.choice(["a", "b"], 500)})
    target = np.exp(0.3 * table.x + 0.5 * (table.kind == "b") + rng.normal(0, 0.3, 500))
    members = {
        name: po.BayesianRegressor("laplace", network=po.Linear(), likelihood=name).fit(
            table[columns][:200], target[:200]
        )
        for name, columns in {"gaussian": ["x"], "lognormal": ["kind", "x"]}.items()
    }
    stacked, new = po.stack(members, table[200:400], target[200:400]), table[400:]
    weights = stacked.diagnose().chains.weight
    assert weights["lognormal"] > 0.8
    expected = weights.to_numpy() @ [member.predict(new) for member in members.values()]
    np.testing.assert_allclose(stacked.predict(new), expected)
    stacked.save(tmp_path / "s.posterity")
    loaded = po.load(tmp_path / "s.posterity")
    pd.testing.assert_frame_equal(
        loaded.predict_dist(new).to_frame(), stacked.predict_dist(new).to_frame()
    )
    assert loaded.diagnose(new, target[400:]).verdict == "approximate"
    whole, part = (
        po.interpret.contrast(model, new, "kind", "a", "b")["mean"].item()
        for model in (loaded, members["lognormal"])
    )
    assert whole == pytest.approx(weights["lognormal"] * part, rel=0.01)
    assert po.interpret.importance(loaded, new, draws=20, rows=100).importance.min() > 0.1
    with pytest.raises(ValueError, match="training rows of 'gaussian'"):
        po.stack(members, table[:200], target[:200])
    with pytest.raises(ValueError, match="chose this posterior's stacking weights"):
        po.stack([loaded, members["lognormal"]], table[200:400], target[200:400])
    with pytest.raises(ValueError, match="Use the estimator's predict_dist"):
        stacked.posterior_.predict([[0.0]])
