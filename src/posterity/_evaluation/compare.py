"""The scoreboard: several fits scored on the same rows."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from posterity._checks.psis import MOST_PARETO_K
from posterity._errors import PosterityError, warn
from posterity._evaluation import scorecard
from posterity._evaluation.scorecard import Scorecard
from posterity._predictive.checks import probability
from posterity._specs import check_count

if TYPE_CHECKING:
    import pandas as pd


def compare(
    candidates: Mapping[Any, Any],
    X: Any,
    y: Any,
    *,
    folds: int | None = None,
    loo: bool = False,
    level: float = 0.9,
    seed: int = 0,
    executor: Any = None,
) -> "pd.DataFrame":
    """Score candidates on the same rows: one row of the frame each, the best log density first.

    `difference` is a candidate's log density a row less the best one's, and `difference_se` its
    paired standard error. `attrs["reasons"]` holds the sentences behind each `verdict`.

    Args:
        candidates: By name: fitted posteriors or estimators; with `folds`, a `Model`, a
            `(Model, method)` pair or an estimator, to be fitted.
        X: Held-out inputs; with `folds`, all inputs; with `loo`, the training inputs.
        y: Their targets.
        folds: Cross-validate over this many shuffled folds, the same for each candidate.
        loo: Estimate leave-one-out scores of sampled posteriors by Pareto-smoothed importance
            sampling, with no new fit.
        level: Of the intervals behind `coverage` and `width`.
        seed: For the folds, their fits, and the resampling in LOO.
        executor: Runs the chains of the folds' fits, as in `fit`.
    """
    if not isinstance(candidates, Mapping) or not candidates:
        raise PosterityError('Pass the candidates by name, such as {"network": a, "glm": b}.')
    level = probability(level, "level")
    check_count("seed", seed, least=0)
    if not (hasattr(X, "__len__") and hasattr(y, "__len__")) or len(X) != len(y):
        raise PosterityError("X and y must be arrays or frames with the same number of rows.")
    tests = None
    if folds is not None:
        check_count("folds", folds, least=2)
        if loo:
            raise PosterityError("Pass either folds or loo=True, not both.")
        if folds > len(y):
            raise PosterityError(f"There are {len(y)} rows for {folds} folds. Use fewer folds.")
        tests = scorecard.split(y, folds, seed)

    cards = {}
    for name, candidate in candidates.items():
        try:
            if tests is not None:
                cards[name] = scorecard.over_folds(candidate, X, y, tests, level, seed, executor)
            elif loo:
                cards[name] = scorecard.by_loo(candidate, X, y, level, seed)
            else:
                cards[name] = scorecard.on_held_out(candidate, X, y, level)
        except PosterityError as error:
            raise PosterityError(f"Cannot score {name!r}. {error}") from error
        _report(name, cards[name])
    if len({"probs" in card.by_row for card in cards.values() if card.by_row}) > 1:
        raise PosterityError(
            "Some candidates predict classes and others numbers, whose log densities are not "
            "comparable. Compare each kind on its own."
        )
    return _frame(cards, len(y), loo)


def _report(name: Any, card: Scorecard) -> None:
    for share in (f.values["share"] for f in card.diagnosis.findings if f.code == "training_rows"):
        warn(
            f"{name!r} was trained on {share:.0%} of these rows, so its scores are too good. "
            "Pass held-out rows, or use folds or loo=True."
        )
    if not card.by_row:
        warn(f"{name!r} has no scores. {card.diagnosis.reasons[0]}")
    elif high := np.sum(card.by_row.get("pareto_k", 0) > MOST_PARETO_K):
        warn(
            f"LOO is unreliable, and probably too good, for {high} row(s) of {name!r}: their "
            f"Pareto k is above {MOST_PARETO_K}. Use folds or held-out rows."
        )


def _frame(cards: Mapping[Any, Scorecard], rows: int, loo: bool) -> "pd.DataFrame":
    import pandas as pd

    missing = np.full(rows, np.nan)
    densities = {name: card.by_row.get("log_density", missing) for name, card in cards.items()}
    order = sorted(cards, key=lambda name: (not cards[name].by_row, -densities[name].mean()))
    records = []
    for name in order:
        card, own = cards[name], densities[name]
        with np.errstate(invalid="ignore"):  # A log density may be -inf.
            difference = own - densities[order[0]]
            error = difference.std(ddof=1) / np.sqrt(rows) if rows > 1 else np.nan
            record = {
                "seconds": card.seconds,
                "log_density": own.mean(),
                "total_log_density": own.sum(),
                "difference": difference.mean(),
                "difference_se": error,
                **card.summary(),
                "verdict": card.diagnosis.verdict,
            }
        if loo and card.by_row:
            pareto_k = card.by_row["pareto_k"]
            record["max_pareto_k"] = pareto_k.max()
            record["high_pareto_k"] = int(np.sum(pareto_k > MOST_PARETO_K))
        records.append(record)
    frame = pd.DataFrame(records, index=pd.Index(order, name="name", tupleize_cols=False))
    frame.attrs["reasons"] = {name: cards[name].diagnosis.reasons for name in order}
    return frame
