"""Ways to get a wrong error bar out of a right posterior, each of which is reported."""

import jax.numpy as jnp
import numpy as np
import pytest

import posterity as po

RNG = np.random.default_rng(0)
X = RNG.normal(size=60)
Y = np.tanh(X) + 0.1 * RNG.normal(size=60)
PARAMS = {"a": jnp.array(1.0), "b": jnp.array(1.0)}


def curve(x, params):
    return params["a"] * jnp.tanh(params["b"] * x)


@pytest.fixture(scope="module")
def posterior():
    return po.laplace(curve, X[:30], Y[:30], params=PARAMS)


def test_other_code_with_the_same_weights_is_refused_on_loading(posterior, tmp_path):
    posterior.save(tmp_path / "m")
    with pytest.raises(po.PosterityError, match="other outputs"):
        po.load(tmp_path / "m", network=lambda x, p: p["a"] * jnp.sin(p["b"] * x))


def test_calibration_rows_are_not_taken_for_held_out_ones(posterior):
    assert "are training rows" not in str(posterior.diagnose(X[30:], Y[30:]))
    assert "are training rows" in str(posterior.calibrate(X[30:], Y[30:]).diagnose(X[30:], Y[30:]))
    with pytest.warns(po.PosterityWarning, match="calibration rows are training rows"):
        posterior.calibrate(X[:30], Y[:30])


def test_overlapping_precisions_are_refused_as_tracing_would_reorder_them():
    with pytest.raises(po.PosterityError, match="do not overlap"):
        po.curvature.log_evidence(
            curve, X, Y, params=PARAMS, noise_sd=0.1, prior_precision={"a": 1.0, "?": 2.0}
        )
