"""The names of output files, and the checks on them before any work starts."""

from pathlib import Path

from posterity._errors import PosterityError
from posterity._io import storage

_PACKED = (".gz", ".bz2", ".xz", ".zip")


def named_after(source: str, suffix: str) -> str:
    """A file in the working folder: data/sales.csv.gz gives sales.posterity."""
    path = Path(source)
    if source == "-" or not path.is_file():
        return f"model{suffix}"
    return (path.with_suffix("") if path.suffix.lower() in _PACKED else path).stem + suffix


def check_outputs(inputs: list[str], outputs: dict[str, str | None]) -> None:
    """Each output, given by its flag, must be writable, and no input or other output."""
    taken = ["/dev/stdin" if source == "-" else source for source in inputs]
    for flag, path in outputs.items():
        if path in ("-", ""):
            raise PosterityError(f"{flag} needs the name of a file.")
        if path is not None:
            storage.check_output(path, inputs=taken)
            taken.append(path)
