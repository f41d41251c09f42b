"""`posterity contrast`"""

from pathlib import Path
from typing import Annotated

from typer import Option

from posterity._cli import flags
from posterity._cli.flags import option
from posterity._cli.terminal import announce, finish
from posterity._errors import PosterityError

_PICTURES = (".png", ".svg", ".pdf")


@flags.reads_table
def contrast(
    model: flags.ModelFile,
    data: flags.Data,
    *,
    column: Annotated[str, option("--column", "COL", "The column whose effect you want.")],
    a: Annotated[str, option("--from", "A", "The value to compare with, such as the control's.")],
    b: Annotated[str, option("--to", "B", "The value of interest.")],
    by: Annotated[
        str | None, option("--by", "COL", "An effect for each value of this column.")
    ] = None,
    against: Annotated[
        str | None, option("--against", "VALUE", "With --by, each effect less this segment's.")
    ] = None,
    ratio: Annotated[bool, Option("--ratio", help="Divide, in place of subtracting.")] = False,
    above: Annotated[
        float | None, option("--above", "V", "The effect on the chance that the target is over V.")
    ] = None,
    cap: Annotated[
        float | None, option("--cap", "V", "The effect on the target, capped at V.")
    ] = None,
    target: flags.TrueValues = None,
    weight: Annotated[
        str | None, option("--weight", "COL", "Each row's share of the average.")
    ] = None,
    out: flags.TableOut = None,
    plot: Annotated[
        str | None, option("--plot", "FILE", "Also draw a forest plot: .png, .svg or .pdf.")
    ] = None,
    level: flags.Level = 0.9,
    seed: flags.Seed = 0,
    as_json: flags.Json = False,
    strict: flags.Strict = False,
    reading: flags.Reading,
) -> None:
    """Estimate what changing one column does. Corrected if DATA holds the target."""
    from posterity._cli import paths
    from posterity._io import tables

    flags.check_level(level)
    if against is not None and by is None:
        raise PosterityError("--against names one of the segments of --by. Add --by.")
    if above is not None and cap is not None:
        raise PosterityError("--above and --cap ask different questions. Give one of them.")
    if plot is not None and Path(plot).suffix.lower() not in _PICTURES:
        raise PosterityError(f"--plot needs a file that ends in {', '.join(_PICTURES)}.")
    paths.check_outputs([model, data], {"--out": None if out == "-" else out, "--plot": plot})
    writer = tables.TableWriter(out, "json" if as_json else None)

    from posterity._cli import cells, models
    from posterity._decisions.contrast import compared
    from posterity._decisions.quantity import Quantity
    from posterity._decisions.subject import Subject
    from posterity._findings import Reader, Severity
    from posterity._io.tables.names import counted, find_column, find_columns, match_columns

    fitted = models.open_model(model)
    failed = models.warn_if_failed(fitted)
    names = models.targets(fitted, target) if target else models.target_names(fitted)
    table = models.read_whole(fitted, data, reading, [weight] if weight else [], names)
    header = table.frame.columns
    names = find_columns(header, names) if target else list(match_columns(header, names).values())
    X, y = models.inputs(fitted, table, [*names, *filter(None, [weight])]), None
    if len(names) == fitted.targets and table.frame[names].notna().any(axis=None):
        usable = cells.Usable.of(table, names, None)
        for note in usable.notes:
            announce(note)
        rows = models.labelled(fitted, usable, list(X))
        X, y = rows.X, rows.target
    used = table.frame.set_axis(table.lines).loc[X.index]
    segments = None if by is None else used[find_column(header, by)]
    if segments is not None and against is not None:
        [against] = cells.spelt_as([against], segments.dropna().unique().tolist())
    effects, findings = compared(
        Subject.of(fitted, X),
        column,
        (a, b),
        y,
        Quantity(above, cap),
        by=segments,
        against=against,
        weights=None if weight is None else used[find_column(header, weight)],
        ratio=ratio,
        target=None,
        level=level,
        seed=seed,
    )
    with writer:
        writer.write(effects.reset_index(allow_duplicates=True))
    if plot is not None:
        from posterity._report import figures

        figures.write_forest(plot, effects)
        announce(f"Drew the forest plot in {plot}")
    how = "corrected against their outcomes" if effects["corrected"].all() else "not corrected"
    done = f"Averaged over {counted(len(X), 'row')}, {how}"
    announce(done + (f", into {writer.path}" if writer.path else "."))
    for finding in findings:
        grave = finding.severity is not Severity.NOTE
        announce("warning: " * grave + finding.sentence(Reader("cli")))
    finish(failed and strict)
