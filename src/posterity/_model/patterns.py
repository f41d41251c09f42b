"""Patterns over weight paths, such as "hidden.0.*"."""

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from posterity._errors import PosterityError


def first_matches(patterns: Sequence[str], paths: Iterable[str]) -> dict[str, str]:
    """The first pattern that each path matches. Paths that match none are left out."""
    paths = list(paths)
    found = {}
    for path in paths:
        matching = [p for p in patterns if p == path or fnmatchcase(path, p)]
        if matching:
            found[path] = matching[0]
    unused = [pattern for pattern in patterns if pattern not in found.values()]
    if unused:
        raise PosterityError(
            f"No weight is left for the pattern(s) {', '.join(map(repr, unused))}; the first "
            f"match wins. Correct, reorder or remove them. The paths are: {', '.join(paths)}."
        )
    return found
