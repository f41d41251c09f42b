"""The former name of `seen`."""

from posterity._checks.seen import SeenRows, overlap, row_hashes, with_targets  # noqa: F401
