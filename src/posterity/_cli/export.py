"""`posterity export`"""

from typing import Annotated

from typer import Option

from posterity._cli import flags
from posterity._cli.flags import option
from posterity._cli.terminal import announce


@flags.reads_table
def export(
    model: flags.ModelFile,
    *,
    out: Annotated[
        str | None, option("--out", "FILE", "The ONNX file. By default, named after MODEL.")
    ] = None,
    level: flags.Level = 0.9,
    mean_only: Annotated[
        bool, Option("--mean-only", help="Leave the interval out, which is far faster.")
    ] = False,
    levels_from: Annotated[
        str | None,
        option(
            "--levels-from", "DATA", "A table with the rare levels, which MODEL does not spell."
        ),
    ] = None,
    reading: flags.Reading,
) -> None:
    """Write a saved model as an ONNX file, to serve without posterity."""
    from posterity._cli import paths

    flags.check_level(level)
    out = paths.named_after(model, ".onnx") if out is None else out
    paths.check_outputs([model, *filter(None, [levels_from])], {"--out": out})

    from posterity._cli import models

    fitted = models.open_model(model)
    models.warn_if_failed(fitted)
    rows = None if levels_from is None else models.read_whole(fitted, levels_from, reading).frame
    fitted.to_onnx(out, None if mean_only else level, rows)
    announce(f"Wrote the model to {out}")
