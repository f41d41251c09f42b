"""Short fits on part of the rows, which settle what the rows' values alone cannot."""

from dataclasses import replace

import numpy as np

from posterity._encoding.encoder import Encoder
from posterity._encoding.rows import Dataset, Rows
from posterity._engine.problem import Problem
from posterity._engine.runner import Execution
from posterity._estimators.plan import FitPlan
from posterity._estimators.settings import Settings
from posterity._model.model import BoundModel
from posterity._predictive import transform
from posterity._predictive.scores import crps

_MOST_ROWS = 4000


def best_held_out(
    plans: dict[str, FitPlan], settings: Settings, rows: Rows, encoder: Encoder
) -> str:
    """The first of two, unless a short fit of the second has a clearly better held-out CRPS."""
    names = list(plans)
    if len(names) == 1:
        return names[0]
    order = np.random.default_rng(settings.seed).permutation(len(rows))[:_MOST_ROWS]
    test, train = rows.take(order[: len(order) // 3]), rows.take(order[len(order) // 3 :])

    def scores(name: str) -> np.ndarray:
        plan = replace(plans[name].shortened(), rows=len(train))
        family, scaling, _ = plan.family.prepared(rows)
        dataset = Dataset.holding(replace(train, y=scaling.forward(train.y)))
        bound = BoundModel.to(plan.model(settings, family, train, encoder), dataset)
        found = plan.method._run(Problem(bound, dataset, settings.seed), Execution(progress=False))
        pred = transform(found.belief.predict_rows(test), scaling.back)
        return np.ravel(crps(pred, test.y, pointwise=True))

    gains = scores(names[0]) - scores(names[1])
    return names[int(gains.mean() > gains.std() / np.sqrt(len(gains)))]
