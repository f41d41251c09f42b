import pickle
from typing import NamedTuple

import equinox as eqx
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

import posterity as po
from posterity import PosterityError, PosterityWarning
from posterity._codec import OwnCode, from_tree, to_tree
from posterity._io import storage
from posterity._model.adapters import adapt, saved_network
from posterity._model.wiring import Wiring

X = np.random.default_rng(0).normal(size=(5, 3)).astype(np.float32)
HEADS = {"mean": 2}
KEY = jax.random.key(0)


class NNXNet(nnx.Module):
    def __init__(self, seed, width=4):
        rngs = nnx.Rngs(seed)
        self.wide = nnx.Linear(3, width, rngs=rngs)
        self.norm = nnx.BatchNorm(width, rngs=rngs)
        self.drop = nnx.Dropout(0.5, rngs=rngs)
        self.head = nnx.Linear(width, 2, rngs=rngs)

    def __call__(self, x):
        return self.head(self.drop(jnp.tanh(self.norm(self.wide(x)))))


class LinenNet(nn.Module):
    """Always in training mode, and it needs a batch axis."""

    @nn.compact
    def __call__(self, x):
        x = nn.Dense(4, name="wide")(x.reshape(x.shape[0], -1))
        x = jnp.tanh(nn.BatchNorm(use_running_average=False, name="norm")(x))
        return nn.Dense(2, name="head")(nn.Dropout(0.5, deterministic=False)(x))


class EquinoxNet(eqx.Module):
    wide: eqx.nn.Linear
    norm: eqx.nn.BatchNorm
    drop: eqx.nn.Dropout
    head: eqx.nn.Linear

    def __init__(self, key):
        self.wide, self.head = eqx.nn.Linear(3, 4, key=key), eqx.nn.Linear(4, 2, key=key)
        self.norm, self.drop = eqx.nn.BatchNorm(4, "batch", mode="ema"), eqx.nn.Dropout(0.5)

    def __call__(self, x, state, key):
        x, state = self.norm(self.wide(x), state)
        return self.head(self.drop(jnp.tanh(x), key=key)), state


def nnx_case():
    module = NNXNet(0)
    module(X)
    reference = nnx.clone(module)
    reference.eval()
    return module, None, reference(X), NNXNet(1)


def linen_case():
    variables = jax.tree.map(lambda a: np.asarray(a) + 0.3, jax.jit(LinenNet().init)(KEY, X))
    p, stats = variables["params"], variables["batch_stats"]["norm"]
    h = (X @ p["wide"]["kernel"] + p["wide"]["bias"] - stats["mean"]) / np.sqrt(stats["var"] + 1e-5)
    h = np.tanh(h * p["norm"]["scale"] + p["norm"]["bias"])
    return LinenNet(), variables, h @ p["head"]["kernel"] + p["head"]["bias"], LinenNet()


def equinox_case():
    module, state = eqx.nn.make_with_state(EquinoxNet)(KEY)
    train = jax.vmap(module, (0, None, None), (0, None), axis_name="batch")
    state = jax.jit(lambda *arguments: train(*arguments))(X, state, KEY)[1]
    expected = jax.vmap(lambda x: eqx.nn.inference_mode(module)(x, state, KEY)[0])(X)
    return module, state, expected, eqx.nn.make_with_state(EquinoxNet)(jax.random.key(1))


@pytest.fixture(scope="module", params=[nnx_case, linen_case, equinox_case])
def case(request):
    return request.param()


def outputs(network, rows=X):
    return np.asarray(jax.jit(lambda w, x: network._forward(w, x, HEADS))(network.given, rows)).T


def test_a_row_gives_the_inference_mode_output_alone_or_in_a_batch(case):
    module, params, expected, _ = case
    network = adapt(module, params)
    np.testing.assert_allclose(outputs(network), expected, atol=1e-5)
    np.testing.assert_allclose(outputs(network, X[2:3]), expected[2:3], atol=1e-5)


def test_weights_know_their_inputs_and_statistics_are_not_weights(case):
    specs = adapt(*case[:2])._specs((3,), HEADS)
    assert len(specs) == 6
    wide = next(spec for path, spec in specs.items() if path in ("wide.kernel", "wide.weight"))
    assert wide.shape[wide.input_axis] == wide.fan_in == 3
    assert specs["head.bias"].input_axis is None


def test_the_last_layer_is_found_by_wiring_and_not_by_name(case):
    network = adapt(*case[:2])
    wiring = Wiring.of(network.one, network.given, jax.ShapeDtypeStruct((3,), np.float32))
    assert {path.split(".")[0] for path in wiring.last_layer} == {"head"}
    assert (len(wiring.last_layer), len(wiring.layers)) == (2, 2)


def saved(network):
    return to_tree(saved_network(network, np.float32(X[:3])))


def restore(tree, network):
    return from_tree(tree, OwnCode(network))


def test_a_file_restores_weights_and_statistics_into_a_fresh_module(case, tmp_path):
    module, params, expected, fresh = case
    storage.write(tmp_path / "m", {"network": saved(adapt(module, params))})
    restored = restore(storage.read(tmp_path / "m")["network"], fresh)
    np.testing.assert_allclose(outputs(restored), expected, atol=1e-5)


def test_laplace_takes_the_module_and_load_takes_a_fresh_one(case, tmp_path):
    module, params, expected, fresh = case
    post = po.laplace(module, X, expected, params=params, noise_sd=0.1, prior_precision=1)
    post.save(tmp_path / "m")
    pred = po.load(tmp_path / "m", network=fresh).predict(X)
    np.testing.assert_allclose(pred.mean, expected, atol=1e-5)
    np.testing.assert_array_equal(pred.std, post.predict(X).std)
    assert (pred.epistemic_std > 0.01).all()


def test_code_is_shared_between_equal_structures_but_not_between_statistics():
    first, second = NNXNet(0), NNXNet(1)
    assert adapt(first) == adapt(second)
    assert hash(adapt(first)) == hash(adapt(second))
    second(X)
    assert adapt(first) != adapt(second)


def test_another_architecture_is_refused():
    with pytest.raises(PosterityError, match="not the network that was saved"):
        restore(saved(adapt(NNXNet(0))), NNXNet(0, width=5))


def test_a_linen_adapter_pickles():
    module, params, expected, _ = linen_case()
    network = pickle.loads(pickle.dumps(adapt(module, params)))
    np.testing.assert_allclose(outputs(network), expected, atol=1e-5)


def test_convolutions_count_the_window_in_their_fan_in():
    flax = adapt(nnx.Conv(3, 2, (4, 4), padding="VALID", rngs=nnx.Rngs(0)))
    assert flax._specs((4, 4, 3), HEADS)["kernel"] == ((4, 4, 3, 2), 2, 48, False)
    specs = adapt(eqx.nn.Conv2d(3, 2, 4, key=KEY))._specs((3, 4, 4), HEADS)
    assert specs["weight"] == ((2, 3, 4, 4), 1, 48, False)
    assert specs["bias"].input_axis is None


class Pair(NamedTuple):
    left: np.ndarray
    right: np.ndarray


def both_sides(x, params):
    return (params[0] @ x) @ params[1]


def test_a_function_may_multiply_from_either_side_and_use_any_container():
    params = Pair(np.ones((4, 3)), np.ones((4, 2)))
    network = adapt(both_sides, params)
    specs = network._specs((3,), HEADS)
    assert (specs["left"].input_axis, specs["right"].input_axis) == (1, 0)
    with pytest.raises(PosterityError, match=r"network=\(fn, params\)"):
        restore(saved(network), both_sides)
    restored = restore(saved(network), (both_sides, jax.tree.map(np.zeros_like, params)))
    np.testing.assert_allclose(outputs(restored), X @ params.left.T @ params.right, atol=1e-5)
    plain = restore(saved(adapt(both_sides, tuple(params))), both_sides)
    np.testing.assert_array_equal(outputs(plain), outputs(restored))


def test_an_integer_array_among_floats_is_fixed_and_reported():
    with pytest.warns(PosterityWarning, match="order holds integers"):
        network = adapt(lambda x, p: x[p["order"]] * p["w"], {"order": np.array([2, 0]), "w": 2.0})
    np.testing.assert_allclose(outputs(network), 2 * X[:, [2, 0]])


def test_mistakes_name_the_remedy():
    with pytest.raises(PosterityError, match="params=variables"):
        adapt(LinenNet())
    with pytest.raises(PosterityError, match="fails on one example of shape"):
        adapt(NNXNet(0))._specs((9,), HEADS)
    with pytest.raises(PosterityError, match="gives 2 output"):
        adapt(NNXNet(0))._specs((3,), {"mean": 1})


class Rematerialised(nn.Module):
    @nn.compact
    def __call__(self, x):
        return nn.remat(nn.Dense)(2, name="head")(jnp.tanh(nn.remat(nn.Dense)(4, name="wide")(x)))


@jax.checkpoint
def checkpointed(x, p):
    wide, head = p["params"]["wide"], p["params"]["head"]
    return jnp.tanh(x @ wide["kernel"] + wide["bias"]) @ head["kernel"] + head["bias"]


@pytest.mark.parametrize("network", [Rematerialised(), lambda x, p: checkpointed(x, p)])
def test_the_last_layer_is_found_under_checkpointing(network):
    params = Rematerialised().init(KEY, X)
    ggn = po.curvature.operator(network, X, X[:, :2], params=params, subset="last_layer")
    assert {path.split(".")[-2] for path in ggn.unflatten(np.zeros(10))} == {"head"}


class FourierFeatures(eqx.Module):
    frequencies: jax.Array
    weight: jax.Array

    def __call__(self, x):
        return jnp.sin(jax.lax.stop_gradient(self.frequencies) @ x) @ self.weight


def test_an_array_behind_stop_gradient_is_left_as_it_is_by_fit():
    module = FourierFeatures(jnp.asarray(X[:2]), jnp.ones(2))
    model = po.Model(module, po.likelihoods.Gaussian(0.1))
    post = po.fit(model, X, X[:, 0], method=po.methods.MAP(steps=50), progress=False)
    assert "frequencies" not in post.draws()
    weight = post.draws()["weight"].reshape(-1, 2).mean(axis=0)
    np.testing.assert_allclose(post.predict(X).mean, np.sin(X @ X[:2].T) @ weight, atol=1e-5)


class Attention(nn.Module):
    rate: float

    @nn.compact
    def __call__(self, x):
        attention = nn.MultiHeadDotProductAttention(1, dropout_rate=self.rate, deterministic=False)
        return attention(x[..., None] * jnp.ones((1, 1, 2))).mean(axis=1)


class TakesRngs(NNXNet):
    def __call__(self, x, rngs):
        return self.head(self.drop(self.wide(x), rngs=rngs))


def test_attention_with_dropout_and_a_call_that_takes_rngs_run_in_inference_mode():
    variables, module = Attention(0.0).init(KEY, X), TakesRngs(0)
    found = outputs(adapt(Attention(0.5), variables))
    np.testing.assert_allclose(found, Attention(0.0).apply(variables, X), atol=1e-5)
    np.testing.assert_allclose(outputs(adapt(module)), module.head(module.wide(X)), atol=1e-5)
