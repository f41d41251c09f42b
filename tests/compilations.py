"""Count the programs that JAX compiles, on any thread."""

from contextlib import contextmanager

import jax

_WATCHERS = []


def _listen(event, duration, **details):
    if event.endswith("jaxpr_to_mlir_module_duration"):
        for seen in _WATCHERS:
            seen.append(details.get("fun_name"))


jax.monitoring.register_event_duration_secs_listener(_listen)


@contextmanager
def compilations():
    _WATCHERS.append([])
    try:
        yield _WATCHERS[-1]
    finally:
        _WATCHERS.pop()
