"""Inputs and labels as networks take them, against Bayesian linear models written out."""

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
import pytest
from laplace import laplace_cases as cases
from laplace.laplace_cases import softmax_ggn
from numpy.testing import assert_allclose
from scipy import special

import posterity as po

rng = np.random.default_rng(0)
IDS, VALUES = rng.integers(0, 5, (20, 4)), rng.normal(size=20)
TABLE = rng.normal(size=(5, 3))
UNIT = {"noise_sd": 1.0, "prior_precision": 1.0}


def by_count(ids, weights=None):
    """The variance of each entry of a table, each of whose rows has seen these ids."""
    return 1 / (1 + np.bincount(ids, weights, 5))


def test_integer_ids_go_into_an_embedding():
    embed, variables = nn.Embed(5, 3), {"params": {"embedding": TABLE}}
    post = po.laplace(embed, IDS[:, 0], TABLE[IDS[:, 0]], params=variables, **UNIT)
    pred = post.predict(np.arange(5))
    assert_allclose(pred.mean, TABLE, 1e-6)
    assert_allclose(pred.epistemic_std[:, 0] ** 2, by_count(IDS[:, 0]), 1e-5)


def test_large_ids_are_not_rounded_and_those_beyond_jax_are_refused():
    ids = 5 * 2**25 + IDS[:, 0]
    post = po.laplace(lambda i, w: w[i % 5], ids, VALUES, params=TABLE[:, 0], **UNIT)
    assert_allclose(post.predict(ids).mean, TABLE[IDS[:, 0], 0], 1e-6)
    for wrong, message in [(ids.astype(np.float32), "rounds"), (ids + 2**40, "wrap")]:
        with pytest.raises(po.PosterityError, match=message):
            post.predict(wrong)


def slope_by_id(x, w):
    ids, values = (x["id"], x["value"]) if isinstance(x, dict) else x
    return w[ids] * values


@pytest.mark.parametrize("X", [(IDS[:, 0], VALUES), {"id": IDS[:, 0], "value": VALUES}], ids=type)
def test_tuples_and_dicts_keep_their_structure_in_a_file_too(X, tmp_path):
    po.laplace(slope_by_id, X, VALUES, params=TABLE[:, 0], **UNIT).save(tmp_path / "m")
    post = po.load(tmp_path / "m", network=slope_by_id)
    expected = by_count(IDS[:, 0], VALUES**2)[IDS[:, 0]] * VALUES**2
    assert_allclose(post.predict(X).epistemic_std ** 2, expected, 1e-5)
    with pytest.raises(po.PosterityError, match="same structure"):
        post.predict(VALUES)


def test_batches_may_differ_in_length():
    parts = IDS[:12], IDS[12:, :2]
    batches = [(ids, np.zeros(len(ids))) for ids in parts]
    post = po.laplace(lambda ids, w: w[ids].sum(), batches, params=TABLE[:, 0], **UNIT)
    counts = np.concatenate([np.eye(5)[ids].sum(axis=1) for ids in parts])
    new = np.eye(5)[IDS[:3, :3]].sum(axis=1)
    expected = new @ np.linalg.solve(counts.T @ counts + np.eye(5), new.T)
    assert_allclose(post.kernel(IDS[:3, :3]), expected, atol=1e-6)


@pytest.mark.parametrize("ignored", [-100, 9])
def test_each_position_has_a_label_or_is_ignored(ignored):
    labels, known = IDS % 3, rng.random(IDS.shape) < 0.7
    options = {"likelihood": "categorical", "prior_precision": 1.0, "ignore_index": ignored}
    post = po.laplace(
        lambda ids, w: w[ids], IDS, np.where(known, labels, ignored), params=TABLE, **options
    )
    J = np.eye(15).reshape(5, 3, 15)
    precision = softmax_ggn(TABLE[IDS[known]], J[IDS[known]]) + np.eye(15)
    fit = special.log_softmax(TABLE, axis=1)[IDS[known], labels[known]].sum()
    evidence = fit - (TABLE**2).sum() / 2 - np.linalg.slogdet(precision)[1] / 2
    assert post.log_evidence == pytest.approx(evidence, abs=1e-4)
    assert_allclose(post.kernel(IDS[:1]), cases.kernel_of(J[IDS[0]], precision), atol=1e-6)
    assert post.predict(IDS).probs.shape == (IDS.size, 3)


def test_several_yes_no_labels_a_row_are_separate_logistic_models():
    X, weights = cases.X, rng.normal(size=(2, 3))
    y = rng.random((40, 3)) < (p := special.expit(X @ weights))
    options = {"likelihood": "bernoulli", "prior_precision": 1.0}
    post = po.laplace(cases.linear, X, y, params=weights, **options)
    frame = post.predict(X[:2], link="probit").to_frame()
    probs = post.predict(X, link="probit").probs[:, 1].reshape(40, 3)
    assert list(frame.index) == [(row, label) for row in range(2) for label in range(3)]
    for k in range(3):
        precision = X.T * (p * (1 - p))[:, k] @ X + np.eye(2)
        variances = np.einsum("ri,ir->r", X, np.linalg.solve(precision, X.T))
        expected = special.expit(X @ weights[:, k] / np.sqrt(1 + np.pi / 8 * variances))
        assert_allclose(probs[:, k], expected, atol=1e-5)


def test_an_id_beyond_the_table_is_refused():
    with pytest.raises(po.PosterityError, match="beyond its embedding"):
        po.laplace(lambda i, w: jnp.take(w, i), IDS[:, 0] + 1, VALUES, params=VALUES[:5], **UNIT)
