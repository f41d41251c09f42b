"""Which draws of a chain to keep."""

import numpy as np


def thin(total: int, wanted: int) -> np.ndarray:
    """Up to `wanted` rising indices below `total`: one from each of that many equal stretches.

    On a nearly normal posterior a chain swings like a pendulum, and a fixed stride can catch it at
    the same phase every time.
    """
    wanted = min(total, wanted)
    ends = (np.arange(1, wanted + 1) * total) // wanted - 1
    return ends - np.random.default_rng(0).integers(np.diff(ends, prepend=-1))
