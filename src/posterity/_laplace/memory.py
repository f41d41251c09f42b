"""The memory budget: requests are sized, and refused, before anything is allocated."""

from posterity._errors import PosterityError

DEFAULT_GB = 2.0
WORKING_NUMBERS = 2**22
"""The size of the arrays that one tile of rows is worked on in."""


def gigabytes(numbers: float) -> float:
    return 8 * numbers / 1e9


def check(what: str, numbers: float, budget_gb: float, alternative: str) -> None:
    """Refuse work that needs more float64 numbers than the budget holds."""
    if (needed := gigabytes(numbers)) > budget_gb:
        raise PosterityError(
            f"{what} needs about {needed:,.3g} GB, and the budget is {budget_gb:g} GB. "
            f"{alternative}, or raise memory_gb."
        )
