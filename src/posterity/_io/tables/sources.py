"""A path or standard input as seekable bytes: unpacked, with its format and text encoding."""

import bz2
import codecs
import gzip
import io
import lzma
import os
import re
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import IO, Any

from posterity._errors import PosterityError
from posterity._io.tables import limits
from posterity._io.tables.names import listed
from posterity._io.tables.options import ReadOptions

_BLOCK = 2**20
_DECOMPRESSORS: dict[bytes, Callable[..., Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d1AY": bz2.open,
    rb"\xfd7zXZ": lzma.open,
}
_OTHER_FORMATS = {
    rb"\xd0\xcf\x11\xe0": "an old (.xls) or password-protected workbook",
    rb"%PDF": "a PDF document",
    rb"(?i)\s*<(\?xml|!doctype|html|table)": "an HTML or XML page",
    rb'\s*(\[\s*)?\{\s*"': "JSON",
}
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


@dataclass(frozen=True)
class Source:
    name: str
    file: IO[bytes]
    format: str
    whole: bool  # whether it is to be held in memory, so that the size limits apply
    cleanup: ExitStack


@contextmanager
def open_source(
    path: str | os.PathLike[str], options: ReadOptions, *, whole: bool
) -> Iterator[Source]:
    """Open a table file, or standard input for "-". The format is told by content, not by name."""
    name = "standard input" if os.fspath(path) == "-" else os.fspath(path)
    try:
        with ExitStack() as stack:
            if os.fspath(path) == "-":
                file = _spooled(sys.stdin.buffer, stack, name, whole)
            else:
                file = stack.enter_context(open(path, "rb"))
                if not file.seekable():
                    file = _spooled(file, stack, name, whole)
            if whole:
                _check_size(name, file.seek(0, os.SEEK_END))
            file = _unpacked(file, stack, name, whole)
            yield Source(name, file, options.format or _format(file, name), whole, stack)
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        cause = getattr(error, "strerror", None) or error
        raise PosterityError(
            f"Cannot read {name}: {cause}. Check the path, and that the file is complete."
        ) from error


def open_text(source: Source, encoding: str | None, notes: list[str]) -> IO[str]:
    """The source as text. The whole file is checked first, so no row is decoded wrongly."""
    start = _peek(source.file, 4096)
    stated = encoding or _wide_encoding(start)
    if stated is None and len(re.findall(rb"[\x01-\x08\x0e-\x19]", start)) > len(start) / 50 + 2:
        raise PosterityError(f"{source.name} is not a text table. Save it as CSV, xlsx or Parquet.")
    encoding = stated or "utf-8"
    undecoded = _first_undecodable(source, encoding)
    if undecoded is not None and stated is None:
        encoding = _legacy_encoding(undecoded)
        undecoded = _first_undecodable(source, encoding)
        if undecoded is not None and encoding == "cp1252":
            encoding, undecoded = "latin-1", None
        notes.append(f"The file is not UTF-8 and was read as {encoding}; --encoding changes that.")
    if undecoded is not None:
        raise PosterityError(
            f"{source.name} is not valid {encoding} text. Name its encoding with --encoding, or "
            "save it as UTF-8."
        )
    source.file.seek(0)
    if codecs.lookup(encoding).name == "utf-8":
        encoding = "utf-8-sig"
    text = io.TextIOWrapper(source.file, encoding=encoding, newline="")
    return source.cleanup.enter_context(text)


def _peek(file: IO[bytes], size: int) -> bytes:
    file.seek(0)
    start = file.read(size)
    file.seek(0)
    return start


def _check_size(name: str, size: int) -> None:
    if size > limits.MAX_BYTES:
        raise PosterityError(
            f"{name} holds more than {limits.MAX_BYTES / 2**30:g} GiB, the limit for a table that "
            "is read whole. Use fewer rows or columns, or pass batches from Python."
        )


def _spooled(stream: IO[bytes], stack: ExitStack, name: str, whole: bool) -> IO[bytes]:
    """A pipe cannot be rewound after its layout is detected; a copy on disk can."""
    copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    if not whole:
        shutil.copyfileobj(stream, copy)
    while block := stream.read(_BLOCK):
        copy.write(block)
        _check_size(name, copy.tell())
    return copy


def _unpacked(file: IO[bytes], stack: ExitStack, name: str, whole: bool) -> IO[bytes]:
    start = _peek(file, 8)
    for magic, decompress in _DECOMPRESSORS.items():
        if re.match(magic, start):
            return stack.enter_context(decompress(file))
    if not start.startswith(b"PK\x03\x04"):
        return file
    archive = stack.enter_context(zipfile.ZipFile(file))
    is_workbook = "[Content_Types].xml" in archive.namelist()
    if whole or is_workbook:
        _check_size(name, sum(member.file_size for member in archive.infolist()))
    if is_workbook:
        return file
    members = [m for m in archive.namelist() if not re.search(r"/$|^__MACOSX/|(^|/)\.", m)]
    if len(members) != 1:
        raise PosterityError(
            f"{name} is an archive of {len(members)} files ({listed(members)}). Unpack the table, "
            "or save it as CSV or xlsx."
        )
    try:
        return stack.enter_context(archive.open(members[0]))
    except RuntimeError as error:
        raise PosterityError(f"Cannot unpack {name}: {error}. Unpack it first.") from error


def _format(file: IO[bytes], name: str) -> str:
    start = _peek(file, 256)
    if start.startswith(b"PAR1\x15"):
        return "parquet"
    if start.startswith(b"PK\x03\x04"):
        return "xlsx"
    for magic, what in _OTHER_FORMATS.items():
        if re.match(magic, start):
            raise PosterityError(f"{name} is {what}. Save the table as CSV, xlsx or Parquet.")
    return "csv"


def _wide_encoding(start: bytes) -> str | None:
    for mark, encoding in _BYTE_ORDER_MARKS.items():
        if start.startswith(mark):
            return encoding
    even, odd = start[::2].count(0), start[1::2].count(0)
    if max(even, odd) > len(start) / 4 and min(even, odd) < len(start) / 40:
        return "utf-16-le" if odd > even else "utf-16-be"
    return None


def _first_undecodable(source: Source, encoding: str) -> bytes | None:
    """The first block that is not valid in this encoding, or None."""
    decoder = codecs.getincrementaldecoder(encoding)()
    source.file.seek(0)
    previous = b""
    while True:
        block = source.file.read(_BLOCK)
        if source.whole:
            _check_size(source.name, source.file.tell())
        try:
            decoder.decode(block, final=not block)
        except UnicodeError:
            return block or previous
        if not block:
            return None
        previous = block


def _legacy_encoding(block: bytes) -> str:
    # Western text has its accents one or two at a time, and statistical detectors often mistake it.
    runs = re.findall(rb"[\x80-\xff]+", block)
    if sum(len(run) for run in runs if len(run) > 2) <= sum(map(len, runs)) / 4:
        return "cp1252"
    import charset_normalizer

    lines = [line for line in block.splitlines()[:-1] or [block] if not line.isascii()]
    best = charset_normalizer.from_bytes(b"\n".join(lines[:500])).best()
    return best.encoding if best else "cp1252"
