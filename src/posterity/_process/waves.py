"""A kernel as a finite sum of waves (Rahimi & Recht 2007), so that no training row is kept."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from posterity._codec import saved_as
from posterity._process.inputs import Seen
from posterity._process.kernel import Kernel

_WAVES = 512
_TAIL_POWER = 3


@saved_as("process.Waves")
@dataclass(frozen=True, eq=False)
class Waves:
    """Features whose inner product approximates the kernel, so their weights have unit variance."""

    frequencies: np.ndarray
    """(inputs, waves)"""
    heights: np.ndarray
    """(waves,)"""
    slope: float
    """The prior sd of each line's coefficient."""

    @classmethod
    def of(cls, kernel: Kernel, rng: np.random.Generator) -> "Waves":
        """Frequencies from the kernel's spectrum, with more of the rare high ones and less height.

        Precise rows resolve details that a plain sample of the spectrum would have no wave for.
        """
        inputs, even = len(kernel.lengths), (np.arange(_WAVES) + 0.5) / _WAVES
        beyond, share = even**_TAIL_POWER, even ** (_TAIL_POWER - 1)
        # The spectrum is a normal for a Gaussian bump, and a Student-t of 5 degrees for Matérn's.
        if kernel.smooth:
            squares = special.chdtri(inputs, beyond)
        else:
            squares = inputs / special.fdtri(5, inputs, beyond)
        directions = rng.normal(size=(inputs, _WAVES))
        directions *= np.sqrt(squares) / np.linalg.norm(directions, axis=0)
        heights = np.sqrt(kernel.amplitude * share / share.sum())
        frequencies = directions / kernel.lengths[:, None]
        return cls(frequencies.astype(np.float32), heights, float(np.sqrt(kernel.slope)))

    @property
    def size(self) -> int:
        return 2 * len(self.heights) + len(self.frequencies) + 1

    def features(self, seen: Seen) -> np.ndarray:
        """(rows, size): the cosines, the sines, the lines and a constant."""
        # Single precision makes the waves ten times as fast, and its error is far below the noise.
        phases = (seen.places @ self.frequencies).astype(np.float32)
        waves = (wave(phases) * self.heights for wave in (np.cos, np.sin))
        return np.hstack([*waves, self.slope * seen.lines, np.ones((len(phases), 1))])
