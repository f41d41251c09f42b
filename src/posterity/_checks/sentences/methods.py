"""What to say of findings about inference methods."""

from collections.abc import Callable

SENTENCES: dict[str, str | Callable[..., str]] = {}
