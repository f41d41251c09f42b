"""The arguments and options that several commands share."""

import functools
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from posterity._errors import PosterityError
from posterity._methods import METHODS

if TYPE_CHECKING:
    from posterity._io.tables import ReadOptions as Reading
else:  # Importing it would bring pandas, and slow down help.
    Reading = object

METHOD_NAMES = ", ".join(METHODS)
_LIKELIHOODS = (
    "mixture, gaussian, student_t, lognormal, gamma, hurdle, beta, poisson, zero_inflated"
)


def option(name: str, metavar: str, text: str, **more: Any) -> Any:
    return Option(name, metavar=metavar, help=text, **more)


Data = Annotated[
    str,
    Argument(
        metavar="DATA", help="A table file, such as CSV, xlsx or Parquet; - for standard input."
    ),
]
ModelFile = Annotated[str, Argument(metavar="MODEL", help="A file written by fit, or by save().")]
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
Strict = Annotated[bool, Option("--strict", help="Exit with status 3 if the verdict is failed.")]
Weight = Annotated[str | None, option("--weight", "COL", "Row weights: 2 counts a row twice.")]
Level = Annotated[float, option("--level", "P", "The probability of an interval or a set.")]
TableOut = Annotated[
    str | None,
    option("--out", "FILE", "A .csv, .tsv, .xlsx, .parquet or .json file. By default, printed."),
]
TrueValues = Annotated[
    list[str] | None,
    option("--target", "COL", "The true values. By default, the column that was fitted."),
]
RightCensored = Annotated[
    str | None,
    option("--right-censored", "TEST", 'Rows, such as "status==0", whose true target is higher.'),
]
LeftCensored = Annotated[
    str | None, option("--left-censored", "TEST", "Rows whose true target is lower.")
]


def check_level(level: float) -> None:
    if not 0 < level < 1:
        raise PosterityError(f"--level is a probability, such as 0.9; got {level:g}.")


@dataclass(frozen=True)
class Columns:
    """What each column of a labelled table is for."""

    target: Annotated[
        list[str], option("--target", "COL", "The column to predict. Repeat for several numbers.")
    ]
    task: Annotated[
        str | None,
        option("--task", "TASK", "regression or classification. By default, told from the target."),
    ] = None
    likelihood: Annotated[
        str | None,
        option(
            "--likelihood",
            "NAME",
            f"Such as {_LIKELIHOODS} or negative_binomial. By default, told from the target.",
        ),
    ] = None
    order: Annotated[
        list[str] | None, option("--order", "LIST", "Ordered classes, such as low,mid,high.")
    ] = None
    column: Annotated[
        list[str] | None, option("--column", "COL", "Use only these inputs. Repeat for each.")
    ] = None
    drop: Annotated[
        list[str] | None, option("--drop", "COL", "Leave a column out. Repeatable.")
    ] = None
    categorical: Annotated[
        list[str] | None, option("--categorical", "COL", "Read it as categories. Repeatable.")
    ] = None
    exposure: Annotated[
        str | None, option("--exposure", "COL", "What a count or cost is proportional to.")
    ] = None
    groups: Annotated[
        list[str] | None,
        option("--groups", "COL", "Names groups, and new ones will be predicted. Repeatable."),
    ] = None
    time: Annotated[
        str | None, option("--time", "COL", "The date or time, and later rows will be predicted.")
    ] = None
    right_censored: RightCensored = None
    left_censored: LeftCensored = None
    trials: Annotated[
        str | None, option("--trials", "COL", "The trials, of which the target is the successes.")
    ] = None
    rising: Annotated[
        list[str] | None, option("--rising", "COL", "The mean may only rise with it. Repeatable.")
    ] = None
    falling: Annotated[
        list[str] | None, option("--falling", "COL", "The mean may only fall with it. Repeatable.")
    ] = None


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


Command = Callable[..., None]


def reads_table(command: Command) -> Command:
    """Give a command the reading flags, which reach it together as `reading`."""

    def options(**values: Any) -> Reading:
        from posterity._io.tables import ReadOptions

        return ReadOptions(**values)

    flags = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=flag)
        for name, flag in _READING.items()
    ]
    return _bundled(command, "reading", flags, options)


def names_columns(command: Command) -> Command:
    """Give a command the flags of `Columns`, which reach it together as `columns`."""
    return _bundled(command, "columns", [*inspect.signature(Columns).parameters.values()], Columns)


def _bundled(
    command: Command, name: str, flags: Sequence[inspect.Parameter], bundle: Callable[..., Any]
) -> Command:
    @functools.wraps(command)
    def run(**options: Any) -> None:
        together = bundle(**{flag.name: options.pop(flag.name) for flag in flags})
        command(**{name: together}, **options)

    parameters = [
        flag.replace(kind=own.kind)
        for own in inspect.signature(command).parameters.values()
        for flag in (flags if own.name == name else [own])
    ]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run
