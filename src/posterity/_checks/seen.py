"""Recognise rows that a fit has seen, without keeping them."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from posterity._codec import saved_as
from posterity._encoding.rows import Rows
from posterity._errors import PosterityError

_MOST_KEPT = 10_000
_CELLS_A_STEP = 2**18
_CHANCE = 1e-4


def _scrambled(words: np.ndarray) -> np.ndarray:
    """The finaliser of SplitMix64: every input bit affects every output bit."""
    words = (words ^ (words >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    words = (words ^ (words >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return words ^ (words >> np.uint64(31))


def row_hashes(X: np.ndarray, salt: int = 1) -> np.ndarray:
    """64 bits a row, from its values in float32, so that the dtype given does not matter."""
    flat = np.asarray(X).reshape(len(X), -1)
    keys = _scrambled(np.arange(flat.shape[1], dtype=np.uint64) + np.uint64(salt << 32))
    keys |= np.uint64(1)
    step, hashes = max(1, _CELLS_A_STEP // max(1, flat.shape[1])), np.empty(len(flat), np.uint64)
    for start in range(0, len(flat), step):
        with np.errstate(over="ignore"):  # Adding zero turns -0.0 into 0.0.
            cells = flat[start : start + step].astype(np.float32) + np.float32(0)
        words = cells.view(np.uint32).astype(np.uint64)
        words ^= words >> np.uint64(16)  # Round numbers differ only in their high bits.
        hashes[start : start + step] = words @ keys
    return _scrambled(hashes + np.uint64(salt))


def with_targets(input_hashes: np.ndarray, y: np.ndarray) -> np.ndarray:
    return input_hashes + row_hashes(y, salt=2)


def labelled_hashes(rows: Rows) -> np.ndarray:
    return with_targets(row_hashes(rows.X), rows.y)


@saved_as("RowSet")
@dataclass(frozen=True, eq=False)
class RowSet:
    """The smallest hashes of a set of rows: a sample that any other set can be matched with."""

    smallest: np.ndarray
    complete: bool
    rows: int
    repeated: int
    """Rows with an identical twin. Their share is the chance that a fresh row has one too."""
    total: np.ndarray
    """The sum of all hashes, which identifies the set in any order."""

    @classmethod
    def of(cls, hashes: np.ndarray) -> "RowSet":
        distinct, counts = np.unique(hashes, return_counts=True)
        return cls(
            distinct[:_MOST_KEPT].copy(),
            len(distinct) <= _MOST_KEPT,
            len(hashes),
            int(counts[counts > 1].sum()),
            hashes.sum(keepdims=True),
        )

    def is_exactly(self, hashes: np.ndarray) -> bool:
        alike = len(hashes) == self.rows and hashes.sum() == self.total[0]
        # The sum alone would not notice targets that were shuffled against their inputs.
        return bool(alike and np.array_equal(np.unique(hashes)[:_MOST_KEPT], self.smallest))

    def overlap(self, hashes: np.ndarray) -> float:
        """The share of these rows that are in the set; 0 where chance explains the matches."""
        if self.is_exactly(hashes):
            return 1.0
        judged = hashes if self.complete else hashes[hashes <= self.smallest[-1]]
        found = np.isin(judged, self.smallest)
        if not found.any():
            return 0.0
        if found.all() and not self.repeated:
            return 1.0
        # The chance of a twin is itself an estimate, so it is taken at an upper bound.
        chance = min(1.0, (self.repeated + 3 * np.sqrt(self.repeated) + 1) / self.rows)
        surprising = special.bdtrc(found.sum() - 1, len(found), chance) < _CHANCE
        return float(found.mean()) if surprising else 0.0


@saved_as("SeenRows")
@dataclass(frozen=True, eq=False)
class SeenRows:
    """The rows behind a posterior. A stack has several sets of each kind."""

    training: tuple[RowSet, ...] = ()
    training_inputs: tuple[RowSet, ...] = ()
    """For callers whose y is in other units than the fit's."""
    stacking: tuple[RowSet, ...] = ()
    weighted: bool = False

    @classmethod
    def of_training(cls, pieces: Iterable[Rows]) -> "SeenRows":
        inputs, rows, weighted = [], [], False
        for piece in pieces:
            inputs.append(row_hashes(piece.X))
            rows.append(with_targets(inputs[-1], piece.y))
            weighted |= bool((piece.weight != 1).any())
        whole, of_inputs = (RowSet.of(np.concatenate(part)) for part in (rows, inputs))
        return cls((whole,), (of_inputs,), (), weighted)

    @classmethod
    def of_stack(cls, members: list["SeenRows"], hashes: np.ndarray) -> "SeenRows":
        return cls(
            tuple(one for member in members for one in member.training),
            tuple(one for member in members for one in member.training_inputs),
            (*(one for member in members for one in member.stacking), RowSet.of(hashes)),
            any(member.weighted for member in members),
        )

    def also_trained_on(self, rows: Rows) -> "SeenRows":
        return replace(self, training=(*self.training, RowSet.of(labelled_hashes(rows))))

    def refuse_stacking_rows(self, hashes: np.ndarray) -> None:
        if share := overlap(self.stacking, hashes):
            raise PosterityError(
                f"{share:.0%} of these rows chose this posterior's stacking weights, so its scores "
                "on them would be too good. Score it on other held-out rows."
            )


def overlap(sets: Iterable[RowSet], hashes: np.ndarray) -> float:
    return max((one.overlap(hashes) for one in sets), default=0.0)
