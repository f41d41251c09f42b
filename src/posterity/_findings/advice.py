"""Remedies. Each reader is told only what they can do, and have not done already."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

Interface = Literal["model", "network", "estimator", "cli"]
"""`fit` on the user's model, `laplace` on their trained network, an estimator, or a command."""


@dataclass(frozen=True)
class Reader:
    interface: Interface = "model"
    taken: Collection[str] = ()
    """The options that the fit already has, such as "effort=thorough"."""


@dataclass(frozen=True)
class Advice:
    text: str
    interfaces: Collection[Interface]
    option: tuple[str, str | float] | None = None
    """The name and value of an option, which stands in the text as %."""

    def for_reader(self, reader: Reader) -> str:
        if reader.interface not in self.interfaces:
            return ""
        if self.option is None:
            return self.text
        name, value = self.option
        if f"{name}={value}" in reader.taken:
            return ""
        keyword = f'{name}="{value}"' if isinstance(value, str) else f"{name}={value}"
        return self.text.replace("%", f"--{name} {value}" if reader.interface == "cli" else keyword)


Remedy = str | Advice | tuple[str | Advice, ...]
"""Plain text is for every reader."""


def only(text: str, *interfaces: Interface) -> Advice:
    return Advice(text, interfaces)


def for_own(text: str) -> Advice:
    """For those who brought their own model or network, and scale their own data."""
    return only(text, "model", "network")


def for_python(text: str) -> Advice:
    return only(text, "model", "network", "estimator")


def option(text: str, **one: str | float) -> Advice:
    """Advice to set one option of a table's fit. `fit` has `method` too."""
    [(name, value)] = one.items()
    tables: list[Interface] = ["estimator", "cli"]
    return Advice(text, [*tables, "model"] if name == "method" else tables, (name, value))


RESCALE = (
    for_own("Standardise X and y, and check that the network and the likelihood are finite."),
    only("Look for extreme values in the table.", "estimator", "cli"),
    option("Fit again with %.", effort="thorough"),
)
RUN_LONGER = for_own("Run longer."), option("Fit again with %.", effort="thorough")
USE_SAMPLER = option("Use a sampler: %.", method="mclmc")
