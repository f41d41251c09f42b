"""Words that depend on who reads them: each reader is told only what they can do."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

Reader = Literal["model", "estimator", "cli"]
"""Who called `fit` or `laplace` with their own model, used an estimator, or ran a command."""

Words = str | Callable[..., str]
"""A format string, or a function, of a finding's values."""


@dataclass(frozen=True)
class ByReader:
    model: Words
    estimator: Words
    cli: Words


Wording = Words | ByReader | tuple[Words | ByReader, ...]
"""Of several parts, the first states the fact and the rest are the remedy."""


def by_option(text: str, model: str | None = None, **option: str) -> ByReader:
    """`text`, with its % replaced by an option as each reader writes it."""
    [(name, value)] = option.items()
    keyword, flag = (text.replace("%", form) for form in (f'{name}="{value}"', f"--{name} {value}"))
    return ByReader(keyword if model is None else model, keyword, flag)


def by_interface(python: Words, cli: Words) -> ByReader:
    return ByReader(python, python, cli)


RESCALE = by_option(
    "Look for extreme values in the table, and fit again with %.",
    "Standardise X and y, and check that the network and the likelihood are finite.",
    effort="thorough",
)
RUN_LONGER = by_option("Fit again with %.", "Run longer.", effort="thorough")
USE_SAMPLER = by_option("Use a sampler: %.", method="mclmc")
