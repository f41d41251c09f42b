"""The arguments and options that several commands share."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

from typer import Argument, Option

from posterity._methods import METHODS

METHOD_NAMES = ", ".join(METHODS)


def option(name: str, metavar: str, text: str, **more: Any) -> Any:
    return Option(name, metavar=metavar, help=text, **more)


Data = Annotated[
    str, Argument(metavar="DATA", help="A CSV, TSV, xlsx or Parquet file; - for standard input.")
]
ModelFile = Annotated[str, Argument(metavar="MODEL", help="A file written by fit, or by save().")]
Targets = Annotated[
    list[str], option("--target", "COL", "The column to predict. Repeat for several numeric ones.")
]
Columns = Annotated[
    list[str] | None, option("--column", "COL", "Use only these inputs. Repeat for each.")
]
Drop = Annotated[list[str] | None, option("--drop", "COL", "Leave a column out. Repeatable.")]
Categorical = Annotated[
    list[str] | None, option("--categorical", "COL", "Read a column as categories. Repeatable.")
]
Task = Annotated[
    str | None,
    option("--task", "TASK", "regression or classification. By default, told from the target."),
]
Likelihood = Annotated[
    str | None,
    option(
        "--likelihood",
        "NAME",
        "For numbers: student_t, gaussian, lognormal, poisson or negative_binomial.",
    ),
]
Effort = Annotated[str, option("--effort", "EFFORT", "quick, default or thorough.")]
Seed = Annotated[int, option("--seed", "N", "Fixes every random choice.", min=0, max=2**31 - 1)]
Workers = Annotated[
    int | None, option("--workers", "N", "Chains at once. By default, one a core.", min=1)
]
Scheduler = Annotated[
    str | None, option("--scheduler", "ADDRESS", "Run the chains on this Dask scheduler.")
]
Report = Annotated[str | None, option("--report", "PAGE", "Also write an HTML report.")]
Json = Annotated[bool, Option("--json", help="Write the result as JSON.")]

# One for each field of `ReadOptions`.
_READING = {
    "format": Annotated[
        str | None, option("--format", "NAME", "DATA is csv, tsv, xlsx or parquet.")
    ],
    "delimiter": Annotated[
        str | None,
        option("--delimiter", "CHAR", "One character, or comma, semicolon, tab, pipe or space."),
    ],
    "decimal": Annotated[str | None, option("--decimal", "CHAR", "The decimal mark.")],
    "thousands": Annotated[str | None, option("--thousands", "CHAR", "The thousands mark.")],
    "encoding": Annotated[str | None, option("--encoding", "NAME", "Such as utf-8 or cp1251.")],
    "header_row": Annotated[
        int | None, option("--header-row", "N", "The line of the column names; 0 for none.")
    ],
    "sheet": Annotated[str | None, option("--sheet", "NAME", "A sheet's name, or number from 1.")],
    "date_order": Annotated[
        str | None, option("--date-order", "ORDER", "day-first or month-first.")
    ],
    "missing": Annotated[
        list[str] | None, option("--missing", "TEXT", "A cell that means empty. Repeatable.")
    ],
}


def reads_table(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the reading flags, which reach it together as `reading: ReadOptions`."""

    @functools.wraps(command)
    def run(**options: Any) -> None:
        from posterity._io.tables import ReadOptions

        reading = ReadOptions(**{name: options.pop(name) for name in _READING})
        command(reading=reading, **options)

    own = [p for p in inspect.signature(command).parameters.values() if p.name != "reading"]
    added = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=flag)
        for name, flag in _READING.items()
    ]
    run.__signature__ = inspect.Signature(own + added)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in own + added}
    return run
