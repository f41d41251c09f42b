"""`posterity compare`"""

from typing import TYPE_CHECKING, Annotated

from posterity._cli import flags
from posterity._cli.flags import option
from posterity._cli.terminal import announce, finish, show, show_json, show_table

if TYPE_CHECKING:
    from posterity._report.wording import Tree

_METHODS = ("auto", "laplace", "advi", "map")


@flags.reads_table
@flags.names_columns
def compare(
    data: flags.Data,
    *,
    columns: flags.Columns,
    holdout: Annotated[
        str | None,
        option("--holdout", "TEST", 'Test on rows such as "age>=90". By default, as fit does.'),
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
    strict: flags.Strict = False,
    workers: flags.Workers = None,
    scheduler: flags.Scheduler = None,
    reading: flags.Reading,
) -> None:
    """Score the network under several methods against a GP and a GLM."""
    from posterity._cli import paths

    paths.check_outputs([data], {"--report": report})

    from posterity import _report
    from posterity._checks import splits
    from posterity._cli import training
    from posterity._estimators.settings import Settings
    from posterity._evaluation import contest

    methods = list(dict.fromkeys(method or _METHODS))
    training.check_names(methods, effort)
    table = training.read(data, reading, columns, Settings("auto", effort, seed, workers=workers))
    if holdout is None:
        split = contest.split_for(table.settings, table.rows)
    else:
        split = splits.where(table.usable.meeting(holdout), holdout, table.rows.labels)
    with training.executor_at(scheduler) as executor:
        entrants = contest.candidates(table.settings, methods)
        found = contest.run(entrants, table.rows, split, announce=announce, executor=executor)
    found |= {"columns": table.encoder.summary(), "notes": [*table.notes, *table.encoder.notes]}
    if report is not None:
        _report.write(report, _report.compare_page(found))
        announce(f"Wrote the report to {report}")
    if as_json:
        show_json({"report": report, **found})
    else:
        _show(found)
    finish(strict and found["candidates"][0]["verdict"] == "failed")


def _show(found: "Tree") -> None:
    from posterity._report import wording

    show()
    show(f"Tested on {found['held_out']['how']}:")
    show()
    show_table(wording.scoreboard(found), text_columns=2)
    show()
    show(" ".join([*wording.outcome(found), *found["held_out"]["notes"]]))
    failed = [entry for entry in found["candidates"] if entry["verdict"] == "failed"]
    if (best := found["candidates"][0]) not in failed:
        show(best["headline"])
    for entry in failed:
        show(f"- {entry['name']} failed its checks. {entry['reasons'][0]}")
    for entry in found["not_run"]:
        show(f"- {entry['name']} could not be run. {entry['reason']}")
