"""Images and sequences: which axis holds the channels, exact variances, masks and calibration."""

import tracemalloc

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from torch import nn
from torch_networks.networks import IMAGES, SERIES, close, codes, kernel, made, reference

import posterity as po
from posterity.likelihoods import Gaussian

pytestmark = pytest.mark.filterwarnings("ignore::posterity.PosterityWarning")
KNOWN = {"noise_sd": 1.0, "prior_precision": 2.0}
FROM_HEAD = {"likelihood": Gaussian(noise_sd="input"), "prior_precision": 1e9}
PICTURES = np.random.default_rng(1).normal(size=(24, 1, 16, 16)).astype("f4")


class Then(nn.Module):
    def __init__(self, first, function):
        super().__init__()
        self.first, self.function = first, function

    def forward(self, x):
        return self.function(self.first(x))


def run(module, X):
    return module(torch.tensor(X).float()).detach().numpy()


def noisy(mean, sd, seed=0):
    return mean + sd * np.random.default_rng(seed).normal(size=mean.shape)


def coverage(post, X, y):
    pred = post.predict(X)
    lower, upper = pred.unflatten(pred.interval(0.9))
    return ((lower < y) & (y < upper)).mean(axis=(0, 2, 3))


HEADS = {
    "plain": lambda: [nn.Conv2d(3, 2, 3, padding=1)],
    "pointwise": lambda: [nn.Conv2d(3, 4, 1), nn.Tanh(), nn.Conv2d(4, 2, 1), nn.Sigmoid()],
    "upsampled": lambda: [nn.Conv2d(3, 2, 1), nn.Upsample(scale_factor=5, mode="bilinear")],
    "transposed": lambda: [nn.ConvTranspose2d(3, 2, 2, 2)],
}


@pytest.mark.parametrize("name", HEADS)
def test_each_route_to_the_jacobian_gives_that_of_plain_autograd(name):
    module = made(lambda: nn.Sequential(nn.Conv2d(2, 3, 3, padding=1), nn.Tanh(), *HEADS[name]()))
    X = IMAGES[: 1 if name == "upsampled" else 2]
    J = reference(Then(module, lambda out: out.movedim(1, -1)), X)[1]
    post = po.laplace(module, X, y := run(module, X), **KNOWN)
    precision = np.tensordot(J, J, [(0, 1), (0, 1)]) + 2 * np.eye(J.shape[2])
    variances = (J @ np.linalg.inv(precision) * J).sum(axis=2)
    pred = post.predict(X)
    close(pred.epistemic_std**2, variances)
    close(post.mean_and_variance(X)[1], variances)
    close(pred.unflatten(pred.mean), y)


def test_a_layer_that_is_the_output_only_on_the_first_example_is_still_exact():
    module = made(lambda: nn.Sequential(nn.Conv2d(2, 2, 1), nn.Hardtanh(-2, 2)))
    X = np.concatenate([0.01 * IMAGES[:1], 10 * IMAGES[1:3]])
    J = reference(Then(module, lambda out: out.movedim(1, -1)), X)[1]
    post = po.laplace(module, X, run(module, X), **KNOWN)
    close(post.kernel(X), kernel(J, np.tensordot(J, J, [(0, 1), (0, 1)]) + 2 * np.eye(6)))


def test_each_channel_gets_its_own_noise_and_held_out_rows_correct_each():
    module, sd = made(lambda: nn.Conv2d(1, 2, 3, padding=1)), np.array([0.05, 0.5])[:, None, None]
    mean = run(module, PICTURES)
    post = po.laplace(module, PICTURES[:8], noisy(mean[:8], sd))
    assert_allclose(post.noise_sd, [0.05, 0.5], rtol=0.05)
    assert_allclose(coverage(post, PICTURES[16:], noisy(mean[16:], sd, 1)), 0.9, atol=0.025)
    sd = np.array([0.15, 0.5])[:, None, None]
    post = post.calibrate(PICTURES[8:16], noisy(mean[8:16], sd, 2))
    assert_allclose(coverage(post, PICTURES[16:], noisy(mean[16:], sd, 3)), 0.9, atol=0.025)


@pytest.mark.parametrize(
    ("make", "X", "split"),
    [
        (lambda: nn.Conv2d(2, 2, 1), IMAGES, lambda out: (out[:, :1], out[:, 1:])),
        (lambda: nn.Conv2d(2, 2, 1), IMAGES, lambda out: (out[:, 0], out[:, 1])),
        (lambda: nn.Conv2d(2, 6, 1), IMAGES, lambda out: (out[:, :3], out[:, 3:])),
        (lambda: nn.Linear(4, 2), SERIES, lambda out: (out[..., 0], out[..., 1])),
        (lambda: nn.Linear(4, 2), SERIES[:, 0], lambda out: (out[:, 0], out[:, 1])),
        (lambda: nn.Linear(4, 4), SERIES[:, 0], lambda out: (out[:, :2], out[:, 2:])),
    ],
)
@pytest.mark.parametrize("as_pair", [False, True])
def test_a_noise_head_gives_the_networks_own_mean_and_sd(make, X, split, as_pair):
    module = made(make)
    mean, log_sd = split(run(module, X))
    post = po.laplace(Then(module, split) if as_pair else module, X, mean, **FROM_HEAD)
    pred = post.predict(X)
    close(pred.unflatten(pred.mean), mean)
    close(pred.unflatten(pred.aleatoric_std), np.exp(log_sd))


def test_held_out_rows_mend_an_overconfident_noise_head(tmp_path):
    module = made(lambda: nn.Conv2d(1, 2, 1))
    mean, log_sd = np.split(run(module, PICTURES), 2, axis=1)
    X, y = PICTURES, noisy(mean, 1.6 * np.exp(log_sd))
    options = {"likelihood": Gaussian(noise_sd="input"), "validation": (X[8:16], y[8:16])}
    po.laplace(module, X[:8], y[:8], **options).save(tmp_path / "m")
    post = po.load(tmp_path / "m", network=module)
    assert_allclose(coverage(post, X[16:], y[16:]), 0.9, atol=0.025)
    assert "noise_rescaled" in codes(post)


def test_an_axis_that_the_shapes_do_not_settle_is_named(recwarn):
    module, labels = made(lambda: nn.Conv2d(2, 5, 1)), np.arange(12 * 25).reshape(12, 5, 5) % 5
    options = {"likelihood": "categorical", "prior_precision": 1e9}
    assert "channel_axis" in str(po.laplace(module, IMAGES, labels, **options).diagnose())
    for axis in (1, -1, 2):
        post = po.laplace(module, IMAGES, labels, channel_axis=axis, **options)
        pred = post.predict(IMAGES)
        close(
            pred.unflatten(pred.probs),
            torch.tensor(run(module, IMAGES)).softmax(axis).numpy(),
            1e-3,
        )
        assert pred.unflatten(pred.entropy).shape == labels.shape
        assert "axis_guessed" not in codes(post)
    with pytest.raises(po.PosterityError, match="from 1 to 3"):
        po.laplace(module, IMAGES, labels, channel_axis=0, **options)


def test_a_squeezed_channel_has_one_noise_and_targets_in_another_order_are_refused():
    module = made(lambda: Then(nn.Conv2d(2, 1, 1), lambda out: out[:, 0]))
    post = po.laplace(module, IMAGES, noisy(run(module, IMAGES), 0.3))
    assert post.noise_sd == pytest.approx(0.3, rel=0.15)
    module = made(lambda: nn.Conv2d(2, 3, 1))
    with pytest.raises(po.PosterityError, match="order of axes"):
        po.laplace(module, IMAGES, np.moveaxis(run(module, IMAGES), 1, -1))


@pytest.mark.parametrize("marker", [np.nan, -100])
def test_a_masked_target_adds_nothing_though_its_neighbouring_channel_does(marker):
    module = made(lambda: nn.Conv2d(2, 3, 1))
    outputs, J = reference(Then(module, lambda out: out.movedim(1, -1)), IMAGES)
    y, known = noisy(outputs, 1), np.random.default_rng(2).random(outputs.shape) < 0.6
    given = np.moveaxis(np.where(known, y, marker).reshape(12, 5, 5, 3), -1, 1)
    post, J = po.laplace(module, IMAGES, given, **KNOWN), J[known]
    weights = nn.utils.parameters_to_vector(module.parameters()).detach().numpy()
    fit = -((y - outputs)[known] ** 2 + np.log(2 * np.pi)).sum() / 2
    volume = np.linalg.slogdet(J.T @ J / 2 + np.eye(9))[1] / 2
    assert post.log_evidence == pytest.approx(fit - weights @ weights - volume, abs=1e-2)
    assert "targets_masked" in codes(post)
    assert_allclose(po.laplace(module, IMAGES, given).noise_sd, 1, rtol=0.2)


def test_memory_grows_with_the_pixels_and_is_refused_beyond_the_budget():
    module = made(lambda: nn.Sequential(nn.Conv2d(1, 6, 3, padding=1), nn.Conv2d(6, 2, 1)))
    y = noisy(run(module, PICTURES), 1)
    post = po.laplace(module, PICTURES, y, subset="last_layer", **KNOWN)
    tracemalloc.start()
    assert np.isfinite(post.predict(np.ones((1, 1, 256, 256))).std).all()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1000 * 256**2
    whole = po.laplace(module, PICTURES, y, memory_gb=0.05, **KNOWN)
    with pytest.raises(po.PosterityError, match="last_layer"):
        whole.predict(np.ones((1, 1, 256, 256))).std  # noqa: B018


def test_a_failed_fit_gets_advice_that_its_user_can_follow():
    module = made(lambda: nn.Conv2d(1, 2, 1))
    post = po.laplace(module, PICTURES, run(module, PICTURES) + 9, noise_sd=0.1)
    said = " ".join(post.diagnose().reasons)
    assert post.diagnose().verdict == "failed"
    assert "mclmc" not in said
    assert "otal" not in said
    assert "positions_biased" in codes(post)
