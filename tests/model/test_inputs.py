import jax.numpy as jnp
import numpy as np
import pytest
from compilations import compilations
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

import posterity as po
from posterity._encoding.rows import Dataset, padded_size

X, Y = np.arange(6.0).reshape(3, 2), np.array([1.0, 2.0, 2.0])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"X": np.where(X == 3, np.nan, X)}, "X has NaN or infinite.*row 1"),
        ({"X": X * 1e300}, "X has NaN or infinite values .as float32"),
        ({"y": [1, 2, np.inf]}, "y has NaN or infinite.*row 2"),
        ({"y": Y[:2]}, "X has 3 rows but y has 2"),
        ({"y": None}, "y is missing"),
        ({"X": [["a"], ["b"], ["c"]]}, "BayesianRegressor"),
        ({"method": "hmc"}, "Unknown method 'hmc'.*nuts"),
        ({"sample_weight": [1, -1, 1]}, "negative"),
        ({"seed": None}, "seed must be a whole number"),
        ({"model": po.MLP()}, "Wrap the network"),
    ],
)
def test_bad_input_is_refused_before_anything_compiles(arguments, message):
    with compilations() as seen, pytest.raises(po.PosterityError, match=message):
        po.fit(**{"model": po.Model(po.MLP()), "X": X, "y": Y, **arguments})
    assert seen == []


@given(st.integers(1, 10**7))
def test_padding_wastes_little(rows):
    assert rows <= padded_size(rows) <= max(rows + 15, 1.125 * rows)


@given(st.lists(st.integers(1, 5), min_size=1, max_size=6), st.integers(1, 7))
def test_rebatching_a_generator_keeps_every_row_once_on_every_pass(sizes, size):
    rows = np.arange(sum(sizes), dtype=float)
    dataset = Dataset.of((part, part) for part in np.split(rows, np.cumsum(sizes)[:-1]))
    for _ in range(2):
        batches = list(dataset.batches(size))
        assert {len(batch.y) for batch in batches} == {size}
        assert np.concatenate([b.X[b.weight > 0] for b in batches]).tolist() == rows.tolist()


def test_a_loader_that_runs_dry_is_never_read_as_empty():
    class Once:
        batches = iter([(X, Y)])

        def __iter__(self):
            return self.batches

    with pytest.raises(po.PosterityError, match="3 rows on its first pass and 0"):
        Dataset.of(Once()).whole()


@pytest.mark.parametrize(
    ("name", "activation"),
    [
        ("tanh", np.tanh),
        ("relu", lambda h: np.maximum(h, 0)),
        ("silu", lambda h: h * special.expit(h)),
        ("gelu", lambda h: h * (1 + np.tanh(np.sqrt(2 / np.pi) * (h + 0.044715 * h**3))) / 2),
    ],
)
def test_the_mlp_matches_a_numpy_forward_pass(name, activation):
    network, heads = po.MLP((1, 4, 3), name), {"mean": 2, "log_sd": 2}
    rng = np.random.default_rng(0)
    w = {path: rng.normal(size=spec.shape) for path, spec in network._specs((2,), heads).items()}
    hidden = X
    for layer in range(3):
        hidden = activation(hidden @ w[f"hidden.{layer}.weight"].T + w[f"hidden.{layer}.bias"])
    expected = np.hstack([hidden @ w[f"{head}.weight"].T + w[f"{head}.bias"] for head in heads])
    outputs = network._forward({k: jnp.asarray(v) for k, v in w.items()}, X.T, heads)
    np.testing.assert_allclose(outputs.T, expected, rtol=1e-4, atol=1e-5)
