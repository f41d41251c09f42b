"""A fit's progress in a file, from which the same fit resumes."""

import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from posterity._encoding.rows import Dataset
from posterity._engine import identity
from posterity._engine.program import Chain, Program, join
from posterity._errors import PosterityError, warn
from posterity._io import storage
from posterity._jax import jax
from posterity._model.model import BoundModel

SECONDS_BETWEEN_SAVES = 30.0
_MOST_TIME_SAVING = 0.02


_WAITING: ContextVar["list[Checkpoint] | None"] = ContextVar("waiting", default=None)


class _Call(NamedTuple):
    """One call of `run_chains`. Finished ones are kept, since later ones start from them."""

    digest: str
    chains: list[Chain]


class Checkpoint:
    def __init__(self, path: str | os.PathLike[str], fit: dict[str, str]) -> None:
        self._name, self._path = os.fspath(path), Path(os.path.realpath(path))
        self._identity = fit
        self._calls = self._read() if self._path.exists() else []
        self._followed = 0
        self._saved, self._file = self._done(), self._file_now()
        self._due = time.monotonic() + SECONDS_BETWEEN_SAVES

    def follow(self, program: Program, seed: int, chains: list[Chain]) -> None:
        """Put saved progress into the new `chains`, and save that list from now on."""
        parts = [identity.of_program(program, seed, chains[0].state), len(chains)]
        if self._followed == 0:  # An optimiser may keep its settings in its starting state.
            parts.append(identity.digest(chains[0].state))
        call = _Call(identity.digest(parts), chains)
        if self._followed < len(self._calls):
            saved = self._calls[self._followed]
            if saved.digest != call.digest:
                raise self._of_another_fit(
                    ["other network, likelihood or optimiser code, or another backend or device"]
                )
            chains[:] = self._restored(saved.chains, chains, program.length)
            if self._followed == len(self._calls) - 1:
                share = np.mean([chain.done for chain in chains]) / max(program.length, 1)
                warn(
                    f"Resuming from the checkpoint {self._name}: {program.label}, {share:.0%} done."
                )
        self._calls[self._followed : self._followed + 1] = [call]
        self._followed += 1

    def _restored(self, saved: list[Chain], new: list[Chain], segments: int) -> list[Chain]:
        """The saved chains in the structure of the new ones, whose every shape they must have."""
        structure = jax.tree.structure(new[0].state)
        alike = list(map(_outline, saved)) == list(map(_outline, new))
        if not (alike and all(chain.done in range(segments + 1) for chain in saved)):
            raise self._not_intact()
        return [chain._replace(state=jax.tree.unflatten(structure, chain.state)) for chain in saved]

    def save_if_due(self) -> None:
        if (started := time.monotonic()) >= self._due and self._done() > self._saved:
            self.save()
            cost = time.monotonic() - started
            self._due = started + max(SECONDS_BETWEEN_SAVES, cost / _MOST_TIME_SAVING)

    def save(self) -> None:
        """Write any new progress. A failure is reported, and does not cost the running fit."""
        if (done := self._done()) == self._saved:
            return
        if self._file_now() not in (None, self._file):
            warn(f"Progress is not being saved: something else has written to {self._name}.")
            return
        calls = [
            {**call._asdict(), "chains": [_chain_tree(chain) for chain in call.chains]}
            for call in self._calls
        ]
        try:
            storage.write(
                self._path, {"object": "checkpoint", "identity": self._identity, "stages": calls}
            )
        except PosterityError as error:
            warn(f"Progress is not being saved. {error}")
        except (KeyboardInterrupt, SystemExit):  # It may come just after the file was replaced.
            self._file = self._file_now()
            raise
        else:
            self._saved, self._file = done, self._file_now()

    def remove(self) -> None:
        if self._file is not None and self._file_now() == self._file:
            try:
                self._path.unlink()
            except OSError as error:
                warn(f"The fit is done, but {self._name} was not removed: {error.strerror}.")

    def _done(self) -> int:
        return sum(chain.done for call in self._calls for chain in call.chains)

    def _file_now(self) -> tuple[int, ...] | None:
        """Tells the file that we read or wrote from one that has since taken its place."""
        try:
            status = self._path.stat()
        except OSError:
            return None
        return status.st_ino, status.st_size, status.st_mtime_ns

    def _read(self) -> list[_Call]:
        try:
            tree = storage.read(self._path) if self._path.is_file() else None
        except PosterityError as error:
            raise self._not_intact() from error
        if not isinstance(tree, dict) or tree.get("object") != "checkpoint":
            raise self._not_intact()
        if changes := [k for k, v in self._identity.items() if tree["identity"].get(k) != v]:
            raise self._of_another_fit(changes)
        return [
            _Call(call["digest"], [_chain(chain) for chain in call["chains"]])
            for call in tree["stages"]
        ]

    def _not_intact(self) -> PosterityError:
        return PosterityError(
            f"{self._name} exists and is not an intact checkpoint, so it was left as it is. "
            "Choose another checkpoint path, or delete the file."
        )

    def _of_another_fit(self, changes: list[str]) -> PosterityError:
        return PosterityError(
            f"The checkpoint {self._name} is of a fit with {' and '.join(changes)}. Repeat that "
            "fit to resume it; to start afresh, delete the file or choose another path."
        )


def _outline(chain: Chain) -> tuple[int, list[tuple[tuple[int, ...], str]]]:
    leaves = map(np.asarray, jax.tree.leaves(chain.state))
    return chain.number, [(leaf.shape, leaf.dtype.kind) for leaf in leaves]


def _chain_tree(chain: Chain) -> dict[str, Any]:
    state = [np.asarray(leaf) for leaf in jax.tree.leaves(chain.state)]
    return chain._replace(state=state, records=(join(chain.records),))._asdict()


def _chain(tree: dict[str, Any]) -> Chain:
    """Its state is a flat list until `follow` gives it the program's structure."""
    return Chain(**{**tree, "records": tuple(tree["records"])})


@contextmanager
def _exiting_on_signals() -> Iterator[None]:
    """Signals that would end the process at once raise `SystemExit`, so that it can save first."""
    on_main = threading.current_thread() is threading.main_thread()
    fatal = [s for s in signal.Signals if on_main and s.name in ("SIGTERM", "SIGHUP")]
    unhandled = [number for number in fatal if signal.getsignal(number) == signal.SIG_DFL]
    try:
        for number in unhandled:
            signal.signal(number, lambda number, _: sys.exit(128 + number))
        yield
    finally:
        for number in unhandled:
            signal.signal(number, signal.SIG_DFL)


@contextmanager
def checkpointing(
    path: str | os.PathLike[str] | None, bound: BoundModel, dataset: Dataset, method: Any, seed: int
) -> Iterator[Checkpoint | None]:
    """A fit's checkpoint: saved if the block is interrupted or fails, and removed if it ends."""
    if path is None:
        yield None
        return
    if not isinstance(path, str | os.PathLike):
        raise PosterityError(f'checkpoint must be a path, such as "fit.checkpoint"; got {path!r}.')
    storage.check_output(path)
    checkpoint = Checkpoint(path, identity.of_fit(bound, dataset, method, seed))
    try:
        with _exiting_on_signals():
            yield checkpoint
    except BaseException:
        checkpoint.save()
        raise
    if (waiting := _WAITING.get()) is None:
        checkpoint.remove()
    else:
        checkpoint.save()
        waiting.append(checkpoint)


@contextmanager
def kept_to_the_end() -> Iterator[None]:
    """A fit that finishes within this block keeps its checkpoint until the block has succeeded."""
    token = _WAITING.set(waiting := list[Checkpoint]())
    try:
        yield
    finally:
        _WAITING.reset(token)
    for checkpoint in waiting:
        checkpoint.remove()
