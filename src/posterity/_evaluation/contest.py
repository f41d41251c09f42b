"""The network under several methods against a GP and a GLM, on one split of a table."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone

from posterity._checks import measurements
from posterity._encoding.encoder import Encoder
from posterity._errors import PosterityError, PosterityWarning
from posterity._estimators.base import TableEstimator
from posterity._evaluation import evaluation
from posterity._evaluation.compare import compare
from posterity._evaluation.holdout import Labelled, Split
from posterity._model.hsgp import HSGP

GP, GLM = "GP", "GLM"


def candidates(estimator: TableEstimator, methods: Sequence[str]) -> dict[str, TableEstimator]:
    """Unfitted estimators by name, with the other settings of `estimator`."""
    networks = {f"network, {m}": clone(estimator).set_params(method=m) for m in methods}
    gp = clone(estimator).set_params(network=HSGP())
    return networks | {GP: gp, GLM: evaluation.linear(estimator)}


def _cover(estimator: TableEstimator, seen: Labelled, unseen: Labelled) -> None:
    """Stretch a GP's box over the test inputs. Beyond its walls it would be no GP at all."""
    if isinstance(estimator.network, HSGP):
        encoder = Encoder.fit(seen.X, categorical=estimator.categorical or ())
        features = encoder.transform(unseen.X)
        domain = np.column_stack([features.min(axis=0), features.max(axis=0)])
        estimator.set_params(network=replace(estimator.network, domain=domain))


def run(
    entrants: Mapping[str, TableEstimator],
    rows: Labelled,
    split: Split,
    *,
    tell: evaluation.Tell,
    executor: Any = None,
) -> dict[str, Any]:
    """The scoreboard as a plain tree. A candidate that cannot run is listed with the cause."""
    [(train, test)] = split.pairs
    seen, unseen = rows.take(train), rows.take(test)
    fitted, curves, warned, not_run = {}, {}, {}, []
    for number, (name, estimator) in enumerate(entrants.items(), 1):
        tell(f"Fitting {name} ({number} of {len(entrants)}).")
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", PosterityWarning)
            try:
                _cover(estimator, seen, unseen)
                estimator.fit(seen.X, seen.target, executor=executor)  # type: ignore[attr-defined]
                found = measurements.gather(estimator.predict_dist(unseen.X), unseen.target)
            except (PosterityError, MemoryError) as error:
                not_run.append({"name": name, "reason": str(error) or "It ran out of memory."})
                continue
        if estimator.method == "auto" and estimator.network is None:
            chosen = f"network, {estimator.posterior_.method}"
            name = name if chosen in entrants else chosen
        fitted[name], curves[name] = estimator, evaluation.calibration(found)
        warned[name] = list(dict.fromkeys(str(warning.message) for warning in caught))
    if not fitted:
        raise PosterityError(not_run[0]["reason"])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", PosterityWarning)  # Each was caught just above.
        board = compare(fitted, unseen.X, unseen.target, level=measurements.LEVEL)

    entries = []
    for entry in board.reset_index().to_dict("records"):
        name = entry["name"]
        reasons = list(board.attrs["reasons"][name])
        news = [text for text in warned[name] if not any(reason in text for reason in reasons)]
        standing = evaluation.standing(entry["difference"], entry["difference_se"])
        entry |= {"method": fitted[name].posterior_.method, "standing": standing}
        entries.append(entry | {"reasons": reasons, "warnings": news, "calibration": curves[name]})
    return {
        "task": "classification" if rows.classifies else "regression",
        "targets": list(map(str, rows.y.columns)),
        "rows": len(rows),
        "held_out": {
            "how": split.how,
            "rows": len(unseen),
            "level": measurements.LEVEL,
            "notes": split.notes,
        },
        "candidates": entries,
        "not_run": not_run,
    }
