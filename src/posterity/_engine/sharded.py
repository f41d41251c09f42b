"""Chains on accelerators: one compiled call, split over the devices and vectorised on each.

Several CPU devices are only the same cores under other names. They are left to threads, since a
sharded program rounds differently, and the draws would depend on the number of devices.
"""

from collections.abc import Callable, Hashable
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from posterity import _devices
from posterity._compile import compiled
from posterity._engine.program import Chain, Kernel, Program, Record, Tree, segment_of
from posterity._jax import jax


class _Plan(NamedTuple):
    kernel: Kernel
    static: Hashable
    structure: Any
    """That of one chain's inputs."""
    mesh: "jax.sharding.Mesh"


def _all_chains(plan: _Plan, states: Tree, own: Any, common: Any, data: Any) -> Any:
    def on_one_device(states: Tree, own: Any, common: Any, data: Any) -> Any:
        def one(chain: tuple[Tree, Any]) -> tuple[Tree, Record]:
            leaves = [b if a is None else a for a, b in zip(chain[1], common, strict=True)]
            return plan.kernel(plan.static, chain[0], plan.structure.unflatten(leaves), data)

        return jax.vmap(one)((states, own))

    # Each device runs its own loops: nothing is exchanged within a segment.
    return jax.shard_map(
        on_one_device,
        mesh=plan.mesh,
        in_specs=(jax.P(_devices.AXIS), jax.P(_devices.AXIS), jax.P(), jax.P()),
        out_specs=jax.P(_devices.AXIS),
        check_vma=False,
    )(states, own, common, data)


def _split_inputs(inputs: list[Any]) -> tuple[list[Any], list[Any]]:
    """The leaves that are stacked by chain, and the counters that the chains have in common.

    Under `vmap`, a loop with a bound for each chain would copy its whole carry at every step.
    """
    own: list[Any] = []
    common: list[Any] = []
    for values in zip(*map(jax.tree.leaves, inputs), strict=True):
        stacked = np.stack(values)
        shared = stacked.ndim == 1 and stacked.dtype.kind == "i" and np.ptp(stacked) == 0
        own.append(None if shared else stacked)
        common.append(values[0] if shared else None)
    return own, common


def run(program: Program, seed: int, chains: list[Chain], tick: Callable[[], None]) -> None:
    mesh = _devices.mesh(len(chains))
    slots = -(-len(chains) // mesh.size) * mesh.size
    data = jax.device_put(program.data, jax.NamedSharding(mesh, jax.P()))
    while (index := min(chain.done for chain in chains)) < program.length:
        # Chains resumed from a run on threads may be ahead. Spare slots repeat the first chain.
        due = [chain for chain in chains if chain.done == index]
        segments = [segment_of(program, seed, chain.number, index) for chain in due]
        kernel, static, first = segments[0]
        spare = slots - len(due)
        own, common = _split_inputs([segment.inputs for segment in segments] + [first] * spare)
        states = [chain.state for chain in due + due[:1] * spare]
        stacked = jax.tree.map(lambda *values: np.stack(values), *states)
        split = jax.NamedSharding(mesh, jax.P(_devices.AXIS))
        arguments = (*jax.device_put((stacked, own), split), common, data)
        plan = _Plan(kernel, static, jax.tree.structure(first), mesh)
        results = jax.device_get(compiled(_all_chains, plan, *arguments)(*arguments))
        for slot, chain in enumerate(due):
            state, record = jax.tree.map(itemgetter((slot, ...)), results)
            chains[chain.number] = chain.then(segments[slot], state, record)
        tick()
