"""Random rows of a loader that is too big for memory, by way of a temporary file.

A loader can only be read in its own order, which may be sorted. So it is read once, in blocks that
are each shuffled and written out. A run of rows from every block is then a fair sample of all.
"""

import tempfile
import threading
import weakref
from typing import IO, Any

import numpy as np

from posterity._encoding.rows import Dataset, Rows, float_dtype
from posterity._errors import PosterityError

_BLOCK_BYTES = 2**25


def row_type(dataset: Dataset) -> np.dtype:
    dtype = float_dtype()
    return np.dtype([("X", dtype, dataset.input_shape), ("y", dtype, (dataset.targets,))])


class Spool:
    """The file is written on first use, in each process, and goes when this object does."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset, self.row = dataset, row_type(dataset)
        self.block = min(dataset.rows, max(1, _BLOCK_BYTES // self.row.itemsize))
        self._lock = threading.Lock()
        self._file: IO[bytes] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {"dataset": self.dataset, "row": self.row, "block": self.block}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state, _lock=threading.Lock(), _file=None)

    def _write(self) -> IO[bytes]:
        rng = np.random.default_rng(0)
        file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, file.close)
        for batch in self.dataset.batches(self.block):
            order = rng.permutation(np.count_nonzero(batch.weight))
            rows = np.empty(len(order), self.row)
            rows["X"], rows["y"] = batch.X[order], batch.y[order]
            try:
                file.write(rows.tobytes())
                file.flush()
            except OSError as error:
                raise PosterityError(
                    f"The loader's {self.dataset.rows * self.row.itemsize / 1e9:.1f} GB could not "
                    f"be copied to {tempfile.gettempdir()} ({error}). Set TMPDIR to a folder with "
                    "more room."
                ) from error
        return file

    def _read(self, start: int, count: int) -> np.ndarray:
        with self._lock:
            self._file = self._file or self._write()
            self._file.seek(start * self.row.itemsize)
            return np.frombuffer(self._file.read(count * self.row.itemsize), self.row)

    def sample(self, count: int, rng: np.random.Generator) -> Rows:
        """`count` rows in shuffled passes. A loader gives X and y alone."""
        total = self.dataset.rows
        passes = [self._pass(min(total, count - done), rng) for done in range(0, count, total)]
        rows = passes[0] if len(passes) == 1 else np.concatenate(passes)
        return Rows(rows["X"], rows["y"], np.ones(count, rows["y"].dtype))

    def _pass(self, count: int, rng: np.random.Generator) -> np.ndarray:
        total = self.dataset.rows
        edges = np.append(np.arange(0, total, self.block), total)
        shares = np.diff((edges.astype(object) * count + int(rng.integers(total))) // total)
        parts = []
        for start, size, wanted in zip(edges[:-1], np.diff(edges), shares, strict=True):
            offset = int(rng.integers(size))
            while wanted:
                parts.append(self._read(start + offset, min(wanted, size - offset)))
                wanted, offset = wanted - len(parts[-1]), 0
        return np.concatenate(parts)[rng.permutation(count)]
