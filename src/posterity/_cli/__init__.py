"""The `posterity` command. Commands import the library when they run, so that help is instant."""

import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from posterity import _version
from posterity._cli import compare, contrast, export, fit, predict, report, score, suggest
from posterity._cli.running import guarded

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for _command in (
    fit.fit,
    predict.predict,
    score.score,
    contrast.contrast,
    suggest.suggest,
    compare.compare,
    report.report,
    export.export,
):
    app.command()(guarded(_command))


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"posterity {_version.__version__}")
        raise typer.Exit


@app.callback()
def _start(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Predictions with error bars from a table, and a verdict on whether to trust them."""


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status."""
    try:
        app(list(sys.argv[1:] if arguments is None else arguments), prog_name="posterity")
    except SystemExit as stop:
        return int(stop.code or 0)
    return 0
