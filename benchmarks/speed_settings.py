"""Every side of the speed benchmarks, with all of its settings."""

from typing import Any, NamedTuple

from benchmarks.harness import Peer

PEERS = {
    # Without a bound, installers pair the newest NumPy with an old Numba that cannot import it.
    "pymc": Peer("pymc", ("pymc", "nutpie", "numba>=0.66"), python="3.12"),
    "numpyro": Peer("numpyro", ("numpyro", "jax")),
}
ENVIRONMENTS = {
    # One BLAS thread a chain, as pm.sample arranges.
    "pymc": {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"},
}


class Side(NamedTuple):
    label: str
    library: str
    options: dict[str, Any]
    doubled: tuple[str, ...] = ()
    """The options that double from rung to rung of a ladder."""


_LONG = {"chains": 4, "warmup": 400, "draws": 1000, "target_accept": 0.95}
_SHORT = {"chains": 4, "warmup": 50, "draws": 50, "target_accept": 0.9}

JOBS = {
    "motorcycle": {
        "posterity-mclmc": Side(
            "posterity, MCLMC", "posterity", {"method": "MCLMC", "steps": 200_000, "draws": 2000}
        ),
        "posterity-nuts": Side("posterity, NUTS", "posterity", {"method": "NUTS", **_LONG}),
        "pymc": Side("PyMC + nutpie", "pymc", _LONG),
        "numpyro": Side("NumPyro", "numpyro", _LONG),
    },
    "concrete-study": {
        "posterity-mclmc": Side(
            "posterity, MCLMC", "posterity", {"method": "MCLMC", "steps": 2000}, ("steps",)
        ),
        "pymc": Side("PyMC + nutpie", "pymc", _SHORT, ("warmup", "draws")),
        "numpyro": Side("NumPyro", "numpyro", _SHORT, ("warmup", "draws")),
    },
}

LEAST_LPD_A_ROW, MOST_RMSE, MOST_RUNGS = 0.06, 4.4, 6
"""Where a concrete ladder ends."""

QUICK = {"steps": 200, "warmup": 20, "draws": 8}
"""Replaces these options under --quick, which only shows that every worker runs."""
