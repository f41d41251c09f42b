"""The former name of `measurements`."""

from posterity._checks.measurements import gather  # noqa: F401
