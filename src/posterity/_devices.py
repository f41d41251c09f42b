"""This process's devices, and rows spread over them by JAX's own sharding."""

from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

AXIS = "devices"


def on_accelerator() -> bool:
    return jax.default_backend() != "cpu"


def mesh(most: int | None = None) -> Mesh:
    """The local devices, or the first `most` of them, along one axis."""
    return Mesh(np.array(jax.local_devices()[:most]), (AXIS,))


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
        spec = PartitionSpec() if len(array) % devices else PartitionSpec(AXIS)
        return jax.device_put(array, NamedSharding(mesh(), spec))

    return jax.tree.map(place, arrays)
