"""`posterity fit`"""

from dataclasses import replace
from typing import Annotated, Any

from posterity._cli import flags
from posterity._cli.flags import option
from posterity._cli.terminal import show, show_json, show_table, tell
from posterity._errors import PosterityError


@flags.reads_table
def fit(
    data: flags.Data,
    *,
    target: flags.Targets,
    out: Annotated[
        str | None, option("--out", "MODEL", "The model file. By default, named after DATA.")
    ] = None,
    report: flags.Report = None,
    method: Annotated[str, option("--method", "NAME", f"{flags.METHOD_NAMES}.")] = "auto",
    effort: flags.Effort = "default",
    seed: flags.Seed = 0,
    as_json: flags.Json = False,
    task: flags.Task = None,
    likelihood: flags.Likelihood = None,
    column: flags.Columns = None,
    drop: flags.Drop = None,
    categorical: flags.Categorical = None,
    weight: Annotated[
        str | None, option("--weight", "COL", "Row weights: 2 counts a row twice.")
    ] = None,
    conformal: Annotated[
        float | None,
        option("--conformal", "SHARE", "Hold back this share, such as 0.2, to guarantee coverage."),
    ] = None,
    checkpoint: Annotated[
        str | None,
        option("--checkpoint", "FILE", "Save progress here. The same command resumes from it."),
    ] = None,
    workers: flags.Workers = None,
    scheduler: flags.Scheduler = None,
    reading: Any,
) -> None:
    """Fit a model to a table, test it, and save it."""
    from posterity._cli import paths

    out = paths.named_after(data, ".posterity") if out is None else out
    paths.check_outputs([data], {"--out": out, "--report": report, "--checkpoint": checkpoint})
    if conformal is not None and not 0 < conformal < 1:
        raise PosterityError(f"--conformal is a share of the rows, such as 0.2; got {conformal:g}.")
    if conformal is not None and weight is not None:
        raise PosterityError("--conformal needs rows that count alike. Drop it, or --weight.")

    from posterity._cli import training
    from posterity._evaluation import summary

    training.check_names([method], effort)
    table = training.read(
        data,
        reading,
        targets=target,
        columns=column,
        drop=drop,
        categorical=categorical,
        task=task,
        likelihood=likelihood,
        weight=weight,
    )
    estimator = table.estimator(
        method=method,
        effort=effort,
        random_state=seed,
        likelihood=likelihood,
        conformal=conformal,
        workers=workers,
    )
    rows = table.rows
    with training.executor_at(scheduler) as executor:
        tell(f"Fitting {len(rows):,} rows.")
        estimator.fit(rows.X, rows.target, rows.weight, checkpoint=checkpoint, executor=executor)
        if checkpoint is not None:  # It has just been removed, and the test can take a while.
            estimator.save(out)
        record, _ = summary.measured(
            estimator._record,
            rows,
            seed=seed,
            thorough=report is not None,
            announce=tell,
            executor=executor,
        )
    found = dict(record.summary or {})
    found["notes"] = list(dict.fromkeys([*table.notes, *found["notes"]]))
    replace(record, summary=found).save(out)
    tell(f"Saved the model to {out}")
    if report is not None:
        from posterity import _report

        _report.write(report, _report.fit_page(found))
        tell(f"Wrote the report to {report}")
    if as_json:
        show_json({"model": out, "report": report, **found})
    else:
        _show(found)


def _show(found: dict[str, Any]) -> None:
    from posterity._report import wording

    show()
    if held_out := found["held_out"]:
        show(f"Tested on {held_out['how']}:")
        show()
        show_table(wording.score_table(found), text_columns=1 + (len(found["targets"]) > 1))
        show()
        show(" ".join([*wording.against_baselines(held_out), *held_out["notes"]]))
        for caution in held_out["cautions"]:
            show(f"Take care: {caution}")
    else:
        show(found["untested"])
    show()
    show(f"Verdict: {found['verdict']}")
    for reason in wording.reasons(found):
        show(f"- {reason}")
