"""`posterity fit`"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any

from posterity._cli import flags
from posterity._cli.flags import option
from posterity._cli.terminal import announce
from posterity._errors import PosterityError


@flags.reads_table
@flags.names_columns
def fit(
    data: flags.Data,
    *,
    columns: flags.Columns,
    out: Annotated[
        str | None, option("--out", "MODEL", "The model file. By default, named after DATA.")
    ] = None,
    report: flags.Report = None,
    method: Annotated[str, option("--method", "NAME", f"{flags.METHOD_NAMES}.")] = "auto",
    effort: flags.Effort = "default",
    seed: flags.Seed = 0,
    as_json: flags.Json = False,
    strict: flags.Strict = False,
    weight: flags.Weight = None,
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
    reading: flags.Reading,
) -> None:
    """Fit a model to a table, test it, and save it."""
    from posterity._cli import paths

    out = paths.named_after(data, ".posterity") if out is None else out
    paths.check_outputs([data], {"--out": out, "--report": report, "--checkpoint": checkpoint})
    if conformal is not None and not 0 < conformal < 1:
        raise PosterityError(f"--conformal is a share of the rows, such as 0.2; got {conformal:g}.")
    if conformal is not None and weight is not None:
        raise PosterityError("--conformal needs rows that count alike. Drop it, or --weight.")

    from dataclasses import replace

    from posterity._cli import results, training
    from posterity._engine.checkpoint import kept_to_the_end
    from posterity._estimators.fitting import fit_table
    from posterity._estimators.settings import Settings
    from posterity._evaluation import explanations, summary

    training.check_names([method], effort)
    settings = Settings(method, effort, seed, conformal=conformal, workers=workers)
    table = training.read(data, reading, columns, settings, weight)
    with _telling_of(checkpoint), kept_to_the_end(), training.executor_at(scheduler) as executor:
        announce(f"Fitting {len(table.rows):,} rows.")
        fitted = fit_table(table.settings, table.rows, checkpoint=checkpoint, executor=executor)
        fitted, tested = summary.measured(
            fitted,
            table.rows,
            seed=seed,
            thorough=report is not None,
            announce=announce,
            executor=executor,
        )
        found = dict(fitted.summary or {})
        found["notes"] = list(dict.fromkeys([*table.notes, *found["notes"]]))
        found |= {"right_censored": columns.right_censored, "left_censored": columns.left_censored}
        replace(fitted, summary=found).save(out)
    announce(f"Saved the model to {out}")
    shown: dict[str, Any] = {"model": out, "report": report, "as_json": as_json, "strict": strict}
    explained = [] if report is None else explanations.sample_rows(fitted, table.rows.X)
    results.conclude(found, tested, explained=explained, **shown)


@contextmanager
def _telling_of(checkpoint: str | None) -> Iterator[None]:
    """If the fit stops early, say what is left of it."""
    try:
        yield
    except BaseException:
        if checkpoint is not None and os.path.isfile(checkpoint):
            announce(f"No model was saved. {checkpoint} is kept: the same command resumes from it.")
        raise
