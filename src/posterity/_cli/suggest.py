"""`posterity suggest`"""

from typing import Annotated, Literal

from typer import Argument, Option

from posterity._cli import flags
from posterity._cli.flags import option
from posterity._cli.terminal import announce, finish


@flags.reads_table
def suggest(
    model: flags.ModelFile,
    candidates: Annotated[
        str, Argument(metavar="CANDIDATES", help="A table of the rows that could be tried next.")
    ],
    *,
    n: Annotated[int, Option("--n", "-n", metavar="N", help="How many rows.", min=1)] = 1,
    goal: Annotated[
        Literal["max", "min", "learn"],
        option("--goal", "GOAL", "max or min of the target, or learn to improve the model."),
    ] = "max",
    target: Annotated[
        str | None, option("--target", "COL", "Which target, if the model has several.")
    ] = None,
    out: flags.TableOut = None,
    level: flags.Level = 0.9,
    seed: flags.Seed = 0,
    as_json: flags.Json = False,
    strict: flags.Strict = False,
    reading: flags.Reading,
) -> None:
    """Choose which rows to try next, as one batch."""
    from posterity._cli import paths
    from posterity._io import tables
    from posterity._io.tables.names import counted

    flags.check_level(level)
    paths.check_outputs([model, candidates], {"--out": None if out == "-" else out})
    writer = tables.TableWriter(out, "json" if as_json else None)

    from posterity._cli import models
    from posterity._decisions.suggest import suggest as choose

    fitted = models.open_model(model)
    failed = models.warn_if_failed(fitted)
    table = models.read_whole(fitted, candidates, reading)
    chosen = choose(
        fitted, models.inputs(fitted, table), n, goal, target=target, level=level, seed=seed
    )
    chosen.insert(0, "line", chosen.index, allow_duplicates=True)
    with writer:
        writer.write(chosen.reset_index(drop=True))
    done = f"Chose {n:,} of {counted(len(table.frame), 'candidate')}"
    announce(done + (f" into {writer.path}" if writer.path else "."))
    finish(failed and strict)
