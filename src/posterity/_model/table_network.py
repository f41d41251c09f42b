"""The estimators' network, which may assume standardised inputs and targets."""

from dataclasses import dataclass

import jax.numpy as jnp
from jax import Array

from posterity._families import Heads
from posterity._model.first_table_network import FirstTableMLP, levelled
from posterity._specs import saved_as


@saved_as("network.TableMLP2")
@dataclass(frozen=True)
class TableMLP(FirstTableMLP):
    """Levels off only the heads that declare a ceiling."""

    def _guarded(self, outputs: Array, heads: Heads) -> Array:
        parts = [(outputs[heads.slices[head.name]], head.ceiling) for head in heads.each]
        return jnp.concatenate([levelled(part, most) if most else part for part, most in parts])
