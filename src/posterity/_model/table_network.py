"""The estimators' network, which may assume standardised inputs and targets."""

from collections.abc import Mapping
from dataclasses import dataclass

import jax.numpy as jnp
from jax import Array

from posterity._model.networks import MLP, Heads, Weights, WeightSpec, dense
from posterity._priors import GammaPrecision, HalfNormal, Normal, Prior
from posterity._specs import saved_as

_LINEAR = "linear.weight"
_MOST_LOG_SD = 2.0


@saved_as("network.TableMLP")
@dataclass(frozen=True)
class TableMLP(MLP):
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
        if "log_sd" not in heads:
            return outputs
        mean, log_sd = jnp.split(outputs, 2)
        levelled = _MOST_LOG_SD * jnp.tanh(log_sd / _MOST_LOG_SD)
        return jnp.concatenate([mean, jnp.where(log_sd > 0, levelled, log_sd)])

    def _default_prior(self, specs: Mapping[str, WeightSpec]) -> dict[str, Prior]:
        if _LINEAR not in specs:
            return super()._default_prior(specs)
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
