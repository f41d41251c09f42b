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


class _Delivery(WorkerPlugin):
    def __init__(self, parcel: Any) -> None:
        self.parcel = parcel


def _find(name: str) -> Program | None:
    delivery = get_worker().plugins.get(name)
    return None if delivery is None else delivery.parcel.open()


@contextmanager
def delivered(client: Any, parcel: Any) -> Iterator[Callable[[], Program | None]]:
    """Yields a function that gives the parcel's program on any worker."""
    try:
        client.register_plugin(_Delivery(parcel), name=parcel.name)
        yield partial(_find, parcel.name)
    finally:
        with suppress(Exception):  # A dead cluster holds nothing, and must not hide the error.
            client.unregister_worker_plugin(parcel.name)
