"""`posterity compare`"""

from typing import Annotated, Any

from posterity._cli import flags
from posterity._cli.flags import option
from posterity._cli.terminal import show, show_json, show_table, tell

_METHODS = ("auto", "laplace", "advi", "map")


@flags.reads_table
def compare(
    data: flags.Data,
    *,
    target: flags.Targets,
    holdout: Annotated[
        str | None,
        option("--holdout", "TEST", 'Test on rows such as "age>=90". By default, a random fifth.'),
    ] = None,
    report: flags.Report = None,
    method: Annotated[
        list[str] | None,
        option(
            "--method",
            "NAME",
            f"{flags.METHOD_NAMES}. Repeatable. By default {', '.join(_METHODS)}.",
        ),
    ] = None,
    effort: flags.Effort = "default",
    seed: flags.Seed = 0,
    as_json: flags.Json = False,
    task: flags.Task = None,
    likelihood: flags.Likelihood = None,
    column: flags.Columns = None,
    drop: flags.Drop = None,
    categorical: flags.Categorical = None,
    workers: flags.Workers = None,
    scheduler: flags.Scheduler = None,
    reading: Any,
) -> None:
    """Score the network under several methods against a GP and a GLM."""
    from posterity._cli import paths

    paths.check_outputs([data], {"--report": report})

    from posterity._checks import splits
    from posterity._cli import training
    from posterity._estimators import trial
    from posterity._evaluation import contest
    from posterity._io.tables import select_rows

    methods = list(dict.fromkeys(method or _METHODS))
    training.check_names(methods, effort)
    table = training.read(
        data,
        reading,
        targets=target,
        columns=column,
        drop=drop,
        categorical=categorical,
        task=task,
        likelihood=likelihood,
    )
    estimator = table.estimator(
        effort=effort, random_state=seed, likelihood=likelihood, workers=workers
    )
    settings = estimator._settings()
    if holdout is None:
        split = contest.split_for(settings, table.rows)
    else:
        split = splits.where(
            select_rows(table.retyped(), holdout), holdout, trial.labels_of(table.rows)
        )
    with training.executor_at(scheduler) as executor:
        found = contest.run(
            contest.candidates(settings, methods),
            table.rows,
            split,
            announce=tell,
            executor=executor,
        )
    found |= {"columns": table.encoder.summary(), "notes": [*table.notes, *table.encoder.notes]}
    if report is not None:
        from posterity import _report

        _report.write(report, _report.compare_page(found))
        tell(f"Wrote the report to {report}")
    if as_json:
        show_json({"report": report, **found})
    else:
        _show(found)


def _show(found: dict[str, Any]) -> None:
    from posterity._report import wording

    show()
    show(f"Tested on {found['held_out']['how']}:")
    show()
    show_table(wording.scoreboard(found), text_columns=2)
    show()
    show(" ".join([*wording.outcome(found), *found["held_out"]["notes"]]))
    for entry in found["candidates"]:
        if entry["verdict"] == "failed":
            show(f"- {entry['name']} failed its checks. {entry['reasons'][0]}")
    for entry in found["not_run"]:
        show(f"- {entry['name']} could not be run. {entry['reason']}")
