"""Arrays and JSON to a safe file, and output files that are never left half-written."""

from posterity._io.storage.container import FORMAT_VERSION, read, read_with_version, write
from posterity._io.storage.outputs import atomic_output, check_output

__all__ = ["FORMAT_VERSION", "atomic_output", "check_output", "read", "read_with_version", "write"]
