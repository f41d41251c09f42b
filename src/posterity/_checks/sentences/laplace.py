"""What to say of findings about Laplace approximations."""

from collections.abc import Callable

SENTENCES: dict[str, str | Callable[..., str]] = {}
