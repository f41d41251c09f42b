"""Every side of the speed benchmarks, with all of its settings."""

from typing import Any, NamedTuple

from benchmarks.harness import Peer

PEERS = {
    "pymc": Peer("pymc", ("pymc", "nutpie"), python="3.12"),
    "numpyro": Peer("numpyro", ("numpyro", "jax")),
    "bde": Peer("bde", ("sklearn-contrib-bde", "jax"), python="3.12"),
    "ngboost": Peer("ngboost", ("ngboost", "scikit-learn")),
}
ENVIRONMENTS = {
    # One BLAS thread a chain, as pm.sample arranges; one device a member, as bde's README asks.
    "pymc": {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"},
    "bde": {"XLA_FLAGS": "--xla_force_host_platform_device_count=8"},
}


class Side(NamedTuple):
    label: str
    library: str
    options: dict[str, Any]
    doubled: tuple[str, ...] = ()
    """The options that double from rung to rung of a ladder."""


_LONG = {"chains": 4, "warmup": 400, "draws": 1000, "target_accept": 0.95}
_SHORT = {"chains": 4, "warmup": 50, "draws": 50, "target_accept": 0.9}
_BDE_README = {
    "hidden_layers": [16, 16],
    "n_members": 8,
    "epochs": 200,
    "validation_split": 0.15,
    "lr": 1e-3,
    "weight_decay": 1e-4,
    "warmup_steps": 5000,
    "n_samples": 2000,
    "n_thinning": 2,
    "patience": 10,
}
_CORES_STEPS = {"motorcycle": 100_000, "concrete": 30_000}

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
    "default": {
        **{
            f"posterity-{effort}": Side(f"posterity, {effort}", "posterity", {"effort": effort})
            for effort in ("quick", "default", "thorough")
        },
        "bde": Side("sklearn-contrib-bde", "bde", _BDE_README),
        "ngboost": Side(
            "NGBoost",
            "ngboost",
            {"n_estimators": 2000, "early_stopping_rounds": 50, "validation_fraction": 0.1},
        ),
    },
    "cores": {
        "1": Side("one core", "posterity", _CORES_STEPS),
        "2": Side("two cores", "posterity", _CORES_STEPS),
    },
}

MOST_RHAT, MOST_LPD_GAP = 1.01, 0.5
"""What a motorcycle run must meet."""
LEAST_LPD_A_ROW, MOST_RMSE, MOST_RUNGS = 0.06, 4.4, 6
"""Where a concrete ladder ends."""

SMOKE = {
    **dict.fromkeys(("steps", "motorcycle", "concrete"), 200),
    **dict.fromkeys(("warmup", "warmup_steps", "n_estimators"), 20),
    **dict.fromkeys(("draws", "n_samples", "epochs"), 8),
    "effort": "quick",
}
"""Replaces these options under --smoke, which only shows that every worker runs."""
