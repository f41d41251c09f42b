"""Model files of older formats. Only loading knows of this package.

Each step turns one format's tree into the next one's, with the formulas that the older format
implied. The other files here hold classes that only old files have.
"""

from typing import Any

from posterity._migrations import format_1, format_2

_STEPS = (format_1.upgraded, format_2.upgraded)


def upgraded(tree: Any, version: int) -> Any:
    """The tree of a file of this version, as the current format would hold it."""
    for step in _STEPS[version - 1 :]:
        tree = step(tree)
    return tree
