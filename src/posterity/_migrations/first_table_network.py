"""The estimators' network in format-1 files. Their draws were made under exactly this function."""

from collections.abc import Mapping
from dataclasses import dataclass

from posterity._codec import saved_as
from posterity._families import Heads
from posterity._jax import Array, jnp
from posterity._model.networks import MLP, Weights, WeightSpec, dense
from posterity._priors import GammaPrecision, HalfNormal, Normal, Prior

_LINEAR = "linear.weight"


def levelled(values: Array, ceiling: float) -> Array:
    return jnp.where(values > 0, ceiling * jnp.tanh(values / ceiling), values)


@saved_as("network.TableMLP")
@dataclass(frozen=True)
class FirstTableMLP(MLP):
    """An MLP with two guards.

    The log sd levels off smoothly, so that no stray draw's exponential swamps a predictive sd.
    Logits also get a linear term, and the hidden layers' share can shrink to nothing: a label
    says so little that on a small table a line is hard to beat.
    """

    def _specs(self, input_shape: tuple[int, ...], heads: Heads) -> dict[str, WeightSpec]:
        specs = super()._specs(input_shape, heads)
        if "logits" in heads:
            columns = specs["hidden.0.weight"].fan_in
            specs[_LINEAR] = WeightSpec((heads["logits"], columns), input_axis=1, fan_in=columns)
        return specs

    def _forward(self, weights: Weights, features: Array, heads: Heads) -> Array:
        outputs = super()._forward(weights, features, heads)
        if "logits" in heads:
            return outputs + dense(weights[_LINEAR], None, features)
        return self._guarded(outputs, heads)

    def _guarded(self, outputs: Array, heads: Heads) -> Array:
        if "log_sd" not in heads:
            return outputs
        first, second = jnp.split(outputs, 2)
        return jnp.concatenate([first, levelled(second, 2.0)])

    def _default_prior(self, specs: Mapping[str, WeightSpec], heads: Heads) -> dict[str, Prior]:
        if _LINEAR not in specs:
            return super()._default_prior(specs, heads)
        # Separable classes put no bound on the weights, so these scales have light tails.
        hidden = GammaPrecision(3, 1.5)
        return {
            "hidden.0.weight": Normal(sd=hidden, per="input", fan_in=True, centered=True),
            "hidden.*.weight": Normal(sd=hidden, fan_in=True, centered=True),
            "logits.weight": Normal(sd=HalfNormal(1), fan_in=True),
            _LINEAR: Normal(sd=HalfNormal(3), fan_in=True),
            "logits.bias": Normal(sd=3),
            "*": Normal(),
        }
