"""Predictions of each row by a model that has not seen it, for a fit that memorised its rows."""

from typing import Any

import numpy as np
import pandas as pd

from posterity._checks import splits
from posterity._checks.folds import by_fold
from posterity._decisions.study import Study, categories
from posterity._estimators.fitting import fit_unchecked
from posterity._estimators.labelled import Labelled
from posterity._estimators.settings import Settings
from posterity._predictive import by_chunk

FOLDS = 5


def held_out_predictions(study: Study, seed: int) -> np.ndarray:
    """(2, rows, outputs): the quantity under each arm.

    The correction is valid whatever predicts the outcomes, so quick default fits stand in for any
    model, a user's own network or a stack too.
    """
    subject, sizes = study.subject, study.subject.sizes
    X, *under = (
        one.typed.rename(columns=str).assign(**{f"({role})": sizes[role] for role in sizes})
        for one in (subject, *(subject.set_to(study.column, value) for value in study.values))
    )
    table = Labelled(X, pd.DataFrame(study.y), study.classes is not None)
    roles: dict[str, Any] = {role: f"({role})" for role in sizes}
    settings = Settings(
        effort="quick", seed=seed, categorical=categories(X), progress=False, **roles
    )
    outputs = np.arange(study.outcomes.shape[1])

    def predict(seen: Labelled, unseen: Labelled) -> np.ndarray:
        fitted, means = fit_unchecked(settings, seen), np.zeros((2, len(unseen), len(outputs)))
        for arm, frame in enumerate(under):
            pred = fitted.predict(frame.loc[unseen.X.index])
            # A class that these training rows lack keeps a probability of zero.
            means[arm][:, outputs if fitted.classes is None else fitted.classes] = by_chunk(
                pred, lambda chunk, _: chunk.average(study.quantity)
            )
        return means

    split = splits.of_parts(study.dealt(FOLDS, seed))
    folds = [means for _, means in by_fold(table, split, predict)]
    return np.concatenate(folds, axis=1)[:, np.argsort(split.tested)]
