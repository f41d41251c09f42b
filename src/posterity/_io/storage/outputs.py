"""Output files that appear whole or not at all."""

import os
import secrets
import shutil
import stat
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from posterity._errors import PosterityError

PathLike = str | os.PathLike[str]


def check_output(path: PathLike, *, inputs: Iterable[PathLike | None] = ()) -> None:
    """Refuse, before any work starts, a path that cannot be written or that is an input."""
    try:
        if _is_stream(path):
            if not os.access(path, os.W_OK):
                raise PermissionError(0, "Permission denied")
            return
        target = _destination(path)
        for source in inputs:
            if source is not None and _same_file(target, source):
                raise PosterityError(
                    f"The output {os.fspath(path)} is the same file as {os.fspath(source)}, "
                    "which would be overwritten. Choose another output path."
                )
        _create_beside(target).unlink()
    except OSError as error:
        raise _unwritable(path, error) from error


@contextmanager
def atomic_output(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` if the block ends without an error.

    A symbolic link is followed, so the link survives. A device or pipe cannot be replaced: it is
    sent the finished content instead. An existing file keeps its permissions.
    """
    try:
        with _buffered(path) if _is_stream(path) else _replacing(_destination(path)) as temporary:
            yield temporary
    except BrokenPipeError:
        raise
    except OSError as error:
        raise _unwritable(path, error) from error


@contextmanager
def _replacing(target: Path) -> Iterator[Path]:
    temporary = _create_beside(target)
    try:
        if target.exists():
            shutil.copymode(target, temporary)
        yield temporary
        with open(temporary, "rb+") as file:
            os.fsync(file.fileno())
        os.replace(temporary, target)
    finally:
        temporary.unlink(missing_ok=True)
    # Makes the rename survive a power cut. Windows and some network file systems cannot do it.
    with suppress(OSError):
        folder = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


@contextmanager
def _buffered(path: PathLike) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        temporary = Path(folder, Path(path).name)
        temporary.touch()
        yield temporary
        # Appending leaves intact what a redirected standard output already holds.
        with open(temporary, "rb") as content, open(path, "ab") as stream:
            shutil.copyfileobj(content, stream)


def _is_stream(path: PathLike) -> bool:
    name = os.path.abspath(path)
    if name in ("/dev/stdout", "/dev/stderr") or name.startswith(("/dev/fd/", "/proc/self/fd/")):
        return True
    try:
        mode = os.stat(path).st_mode
    except FileNotFoundError:
        return False
    return not (stat.S_ISREG(mode) or stat.S_ISDIR(mode))


def _destination(path: PathLike) -> Path:
    target = Path(os.path.realpath(path))
    if target.is_dir() or os.fspath(path).endswith(os.sep):
        raise PosterityError(f"The output {os.fspath(path)} is a folder. Give a file name.")
    if not target.parent.is_dir():
        raise PosterityError(
            f"Cannot write {os.fspath(path)}: the folder {target.parent} does not exist. "
            "Create it, or choose another path."
        )
    if target.exists() and not os.access(target, os.W_OK):
        raise PermissionError(0, "the file is read-only")
    return target


def _create_beside(target: Path) -> Path:
    """An empty file on the target's file system. Unlike mkstemp's, its mode follows the umask."""
    # The suffix is kept for writers that choose a format by it.
    name = f".{target.stem[:40]}.{secrets.token_hex(4)}.partial{target.suffix[:16]}"
    temporary = target.with_name(name)
    temporary.touch(exist_ok=False)
    return temporary


def _same_file(target: Path, source: PathLike) -> bool:
    try:
        return target.samefile(source)
    except OSError:
        return target == Path(os.path.realpath(source))


def _unwritable(path: PathLike, error: OSError) -> PosterityError:
    return PosterityError(
        f"Cannot write {os.fspath(path)}: {error.strerror or error}. Any earlier file there is "
        "unchanged. Check the permissions and free space, or choose another path."
    )
