"""`suggest` takes whatever `predict` does."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader
from torch_networks import networks
from torch_networks.networks import IDS, IMAGES, made
from torch_networks.test_modules import CLASSES, LABELS, padded

import posterity as po

pytestmark = pytest.mark.filterwarnings("ignore::posterity.PosterityWarning")
POOL = np.random.default_rng(3).normal(size=(100, 2, 5, 5)).astype("f4")


def test_learning_from_images_follows_the_exact_variance_and_passes_over_copies():
    module = made(lambda: nn.Sequential(nn.Flatten(), nn.Linear(50, 1)))
    post = po.laplace(module, IMAGES, np.zeros(12), noise_sd=1.0, prior_precision=1.0)
    pool = POOL.copy()
    pool[[7, 60]], pool[30] = 3 * pool[7], 2 * pool[30]
    found = po.suggest(post, pool, 2, "learn")
    assert list(found.index) == [7, 30]
    np.testing.assert_allclose(found["std"], post.predict(pool[[7, 30]]).std, rtol=1e-5)
    assert list(po.suggest(post, DataLoader(torch.tensor(pool), 16), 2, "learn").index) == [7, 30]


def test_the_likeliest_image_of_a_class_is_found():
    post = po.laplace(made(networks.Residual), IMAGES, LABELS, **CLASSES | {"prior_precision": 1e8})
    assert po.suggest(post, POOL, target=1).index[0] == post.predict(POOL).probs[:, 1].argmax()


def test_token_dicts_of_different_lengths_are_judged_by_their_real_tokens():
    batches = [padded(IDS[:4], 5), padded(IDS[4:7], 3)]
    post = po.laplace(made(networks.Tagger), batches, subset="last_layer", **CLASSES)
    found = po.suggest(post, batches, 7, "learn")
    assert sorted(found.index) == list(range(7))
    assert found.index[0] in (2, 3)  # The two longest have the most to teach.
    expected = post.predict(batches).mutual_information[:2].mean()
    assert found.mutual_information[0] == pytest.approx(expected, rel=1e-3)
    assert len(po.suggest(post, batches[0], 2, "learn")) == 2


def test_an_image_of_many_pixels_is_judged_by_a_sample_of_them():
    module, pool = made(lambda: nn.Conv2d(2, 1, 1)), np.tile(POOL, (1, 1, 3, 3))
    post = po.laplace(module, IMAGES, IMAGES[:, :1], noise_sd=1.0, prior_precision=1.0)
    pool[41] *= 4
    assert po.suggest(post, pool, 2, "learn").index[0] == 41
