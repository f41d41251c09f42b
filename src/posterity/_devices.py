"""This process's devices, and rows spread over them by JAX's own sharding."""

from typing import Any

import numpy as np

from posterity._jax import jax

AXIS = "devices"


def mesh(most: int | None = None) -> "jax.sharding.Mesh":
    """The local devices, or the first `most` of them, along one axis."""
    return jax.sharding.Mesh(np.array(jax.local_devices()[:most]), (AXIS,))


def shardable(rows: int) -> int:
    """The smallest tile of at least `rows` rows that the devices can share equally."""
    devices = jax.local_device_count()
    return -(-rows // devices) * devices


def shard_rows(arrays: Any) -> Any:
    """Split the first axis of an array, or of each in a tree, over the devices.

    Compiled code that takes the result runs on all devices, and sums over rows are reduced across
    them. Shapes never change: rows that cannot be shared equally are copied to every device, which
    is right but no faster, so size tiles with `shardable`.
    """
    devices = jax.local_device_count()
    if devices == 1:
        return arrays

    def place(array: Any) -> jax.Array:
        spec = jax.P() if len(array) % devices else jax.P(AXIS)
        return jax.device_put(array, jax.NamedSharding(mesh(), spec))

    return jax.tree.map(place, arrays)
