"""A program delivered once to every Dask worker, including those that join later.

Scattered data would not do: it is lost with its worker, and Dask drops idle copies of it and then
sends them again.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from distributed import WorkerPlugin, get_worker

from posterity._engine.program import Program
from posterity._engine.remote import PickledProgram


class _Delivery(WorkerPlugin):
    def __init__(self, pickled: PickledProgram) -> None:
        self.pickled = pickled


def _find(name: str) -> Program | None:
    delivery = get_worker().plugins.get(name)
    return None if delivery is None else delivery.pickled.open()


@contextmanager
def delivered(client: Any, pickled: PickledProgram) -> Iterator[Callable[[], Program | None]]:
    """Yields a function that gives the program on any worker."""
    try:
        client.register_plugin(_Delivery(pickled), name=pickled.name)
        yield partial(_find, pickled.name)
    finally:
        with suppress(Exception):  # A dead cluster holds nothing, and must not hide the error.
            client.unregister_worker_plugin(pickled.name)
