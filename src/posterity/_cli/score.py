"""`posterity score`"""

from typing import TYPE_CHECKING

from posterity._cli import flags
from posterity._cli.terminal import announce
from posterity._errors import PosterityError

if TYPE_CHECKING:
    from posterity._estimators.fitted import Fitted


@flags.reads_table
def score(
    model: flags.ModelFile,
    data: flags.Data,
    *,
    target: flags.TrueValues = None,
    weight: flags.Weight = None,
    right_censored: flags.RightCensored = None,
    left_censored: flags.LeftCensored = None,
    report: flags.Report = None,
    seed: flags.Seed = 0,
    as_json: flags.Json = False,
    strict: flags.Strict = False,
    reading: flags.Reading,
) -> None:
    """Test a saved model on new rows. Without their target, say how they have drifted."""
    from posterity._cli import paths

    paths.check_outputs([model, data], {"--report": report})

    from posterity._cli import cells, models, results
    from posterity._evaluation import summary
    from posterity._evaluation.drift import drift_tree
    from posterity._io.tables.names import find_columns, listed, match_columns

    fitted = models.open_model(model)
    targets = models.targets(fitted, target)
    table = models.read_whole(fitted, data, reading, [weight] if weight else [], targets)
    present = match_columns(table.frame.columns, targets).values()
    if target is None and all(table.frame[name].isna().all() for name in present):
        if report is not None:
            raise PosterityError(f"A report needs the true values of {listed(targets)}. Add them.")
        announce(f"The file has no values of {listed(targets)}, so only its drift is checked.")
        found = drift_tree(fitted, models.inputs(fitted, table, list(present)))
        summary_of_rows = {"rows": len(table.frame), "notes": list(table.notes), **found}
        return results.conclude_drift(summary_of_rows, model=model, as_json=as_json, strict=strict)
    conditions = _conditions(fitted, right_censored, left_censored)
    named = find_columns(table.frame.columns, [*targets, *filter(None, [weight])])
    usable = cells.Usable.of(table, named[: len(targets)], weight)
    for note in usable.notes:
        announce(note)
    rows = models.labelled(fitted, usable, list(models.inputs(fitted, table, named)), *conditions)
    found, tested = summary.scored(fitted, rows, seed=seed)
    found["notes"] = [*table.notes, *usable.notes, *found["notes"]]
    results.conclude(
        found, tested, model=model, report=report, as_json=as_json, strict=strict, scored=True
    )


def _conditions(
    fitted: "Fitted", right: str | None, left: str | None
) -> tuple[str | None, str | None]:
    """As given, or else as at the fit: a censored value taken as exact looks like a miss."""
    saved = fitted.summary or {}
    right, left = right or saved.get("right_censored"), left or saved.get("left_censored")
    if right or left:
        announce(f"Rows with {' or '.join(filter(None, [right, left]))} are censored.")
    elif any(finding.code == "censored" for finding in fitted.findings):
        announce(
            "warning: The model was fitted on censored rows. If any of these are censored too, "
            "mark them with --right-censored or --left-censored."
        )
    return right, left
