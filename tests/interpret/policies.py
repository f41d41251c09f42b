"""Made-up insurance policies, with six columns that a model uses and one that it does not."""

import numpy as np
import pandas as pd

TOWNS = [f"town {number}" for number in range(200)]


def policies(rng, rows):
    common = 1 / np.arange(1, len(TOWNS) + 1)
    return pd.DataFrame(
        {
            "policy_id": np.arange(rows),
            "age": rng.integers(18, 70, rows),
            "value": np.where(rng.random(rows) < 0.1, np.nan, rng.lognormal(9, 1, rows)),
            "town": rng.choice(TOWNS, rows, p=common / common.sum()),
            "garage": rng.random(rows) < 0.3,
            "start": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 9, rows), "D"),
            "years": rng.uniform(0.5, 2, rows),
        }
    )


def expected_cost(X):
    young = np.exp(-(X["age"] - 18) / 15) * np.where(X["garage"], 0.3, 1.0)
    return 300 * X["years"] * np.exp(young) * (X["value"].fillna(8000) / 8000) ** 0.2
