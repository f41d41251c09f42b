"""What to say of findings about a table's columns and target."""

from collections.abc import Callable

SENTENCES: dict[str, str | Callable[..., str]] = {}
