"""A path or standard input as seekable bytes: unpacked, with its format and text encoding."""

import bz2
import codecs
import gzip
import io
import lzma
import os
import re
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from typing import IO

import chardet

from posterity._errors import PosterityError
from posterity._io.tables import limits
from posterity._io.tables.names import listed
from posterity._io.tables.options import ReadOptions

_HEAD, _BLOCK = 2**16, 2**20
# Other Latin code pages are left out: a few accents cannot tell them from cp1252.
_ENCODINGS = (
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252", "cp1251"),
    *("koi8-r", "cp1253", "cp1255", "cp1256", "cp874", "cp932", "cp949", "gb18030", "big5"),
)
# chardet takes no prior. These words tip it to cp1252 where one accent is all the evidence.
_WESTERN = b"price,city name,count\n"
_UNPACKERS = {"application/gzip": gzip, "application/x-bzip2": bz2, "application/x-xz": lzma}
_FORMATS = {
    "application/vnd.apache.parquet": "parquet",
    "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet": "xlsx",
    "application/vnd.oasis.opendocument.spreadsheet": "ods",
    "application/zip": "xlsx",  # Any other archive has been unpacked.
}
# How the formats start that chardet does not know.
_SIGNATURES = {
    rb"\xd0\xcf\x11\xe0": "xls",
    rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01": "dta",
    rb"\0{12}\xc2\xea\x81\x60": "sas7bdat",
    rb"HEADER RECORD\*{7}LIB": "xport",
    rb"\$FL[23]@": "sav",
    rb"(?s).{40}ASCII SPSS PORT FILE": "por",
}
_NOT_READ = {
    rb"%PDF": "a PDF document",
    rb"(?i)\s*<(\?xml|!doctype|html|table)": "an HTML or XML page",
    rb'\s*(\[\s*)?(\{\s*"|\[\s*\[)': "JSON",
    rb"(?i)(\s*+%[^\n]*+)*+\s*@relation\s": "ARFF",
}


@dataclass(frozen=True)
class Source:
    name: str
    file: IO[bytes]
    text: IO[str]
    format: str
    encoding: str | None  # if the user named it
    whole: bool  # whether it is to be held in memory, so that the size limits apply


@contextmanager
def open_source(
    path: str | os.PathLike[str],
    options: ReadOptions,
    notes: list[str],
    *,
    whole: bool,
    trained: str | None,
) -> Iterator[Source]:
    """Open a table file, or standard input for "-". The format is told by content, not by name.

    `trained` is the encoding that was named for the model's training file, if one was.
    """
    piped = os.fspath(path) == "-"
    name = "standard input" if piped else os.fspath(path)
    try:
        with ExitStack() as stack:
            file: IO[bytes] = sys.stdin.buffer if piped else stack.enter_context(open(path, "rb"))
            if piped or not file.seekable():
                pipe, file = file, stack.enter_context(tempfile.TemporaryFile())
                while (block := pipe.read(_BLOCK)) and not (
                    whole and file.tell() > limits.MAX_BYTES
                ):
                    file.write(block)
            file = stack.enter_context(_unpacked(file, name))
            if whole:
                file.seek(limits.MAX_BYTES)
                limits.check_size(name, limits.MAX_BYTES + len(file.read(1)))
            format = options.format or _format(file)
            encoding = options.encoding or "utf-8"
            if format in ("csv", "tsv"):
                encoding = _text_encoding(file, name, options, trained, notes)
            file.seek(0)
            # This codec also reads UTF-8 that has no byte-order mark.
            codec = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
            text = stack.enter_context(io.TextIOWrapper(file, codec, newline=""))
            yield Source(name, file, text, format, options.encoding, whole)
    except UnicodeError as error:
        raise PosterityError(
            f"{name} is not valid {encoding} text. Name its encoding with --encoding, or save it "
            "as UTF-8."
        ) from error
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        cause = getattr(error, "strerror", None) or error
        raise PosterityError(
            f"Cannot read {name}: {cause}. Check the path, and that the file is complete."
        ) from error


def _head(file: IO[bytes]) -> bytes:
    file.seek(0)
    head = file.read(_HEAD)
    file.seek(0)
    return head


def _media_type(file: IO[bytes]) -> str:
    head = _head(file)
    # On text, chardet would take a tenth of a second to guess the language.
    binary = head if re.search(rb"[\0-\x08\x15]", head[:64]) else b""
    return str(chardet.detect(binary, include_encodings=["utf-8", "cp1252"])["mime_type"])


def _format(file: IO[bytes]) -> str:
    head = _head(file)
    signed = (format for start, format in _SIGNATURES.items() if re.match(start, head))
    format = next(signed, None) or _FORMATS.get(_media_type(file), "csv")
    is_binary = format == "xlsx" and "xl/workbook.bin" in zipfile.ZipFile(file).namelist()
    return "xlsb" if is_binary else format


def _detected_encoding(file: IO[bytes]) -> str | None:
    """Judged by the distinct lines that are not ASCII, less the digits that would drown them."""
    head, lines = _head(file), dict[bytes, None]()
    wide = head if head.count(0) > 2 + len(head) / 20 else b""  # UTF-16 has no such lines.
    while not wide and len(lines) < 1000 and (block := file.read(_BLOCK) + file.readline(_BLOCK)):
        words = [] if block.isascii() else block.translate(None, b"0123456789").splitlines()
        lines.update((line + b"\n", None) for line in words if not line.isascii())
    sample = wide or b"".join([*lines, _WESTERN] if lines else [])
    return chardet.detect(sample, include_encodings=_ENCODINGS)["encoding"]


def _unpacked(file: IO[bytes], name: str) -> AbstractContextManager[IO[bytes]]:
    kind = _media_type(file)
    if kind in _UNPACKERS:
        return _UNPACKERS[kind].open(file)
    if _FORMATS.get(kind) not in ("xlsx", "ods"):
        return nullcontext(file)
    archive = zipfile.ZipFile(file)
    if {"[Content_Types].xml", "content.xml"} & set(archive.namelist()):
        limits.check_size(name, sum(member.file_size for member in archive.infolist()))
        return nullcontext(file)
    members = [m for m in archive.namelist() if not re.search(r"/$|^__MACOSX/|(^|/)\.", m)]
    if len(members) != 1:
        raise PosterityError(
            f"{name} is an archive of {len(members)} files ({listed(members)}). Unpack the table, "
            "or save it as CSV or xlsx."
        )
    try:
        return archive.open(members[0])
    except RuntimeError as error:
        raise PosterityError(f"Cannot unpack {name}: {error}. Unpack it first.") from error


def _text_encoding(
    file: IO[bytes], name: str, options: ReadOptions, trained: str | None, notes: list[str]
) -> str:
    encoding = options.encoding or _detected_encoding(file)
    head = _head(file).removeprefix(codecs.BOM_UTF8)
    what = next((what for start, what in _NOT_READ.items() if re.match(start, head)), None)
    if encoding is None or (what and not options.format):
        raise PosterityError(
            f"{name} is {what or 'not a text table'}. Save the table as CSV, xlsx or Parquet."
        )
    if not (options.encoding or encoding.lower().startswith("utf")):
        if trained and not trained.lower().startswith("utf"):
            encoding = trained
        notes.append(f"The file is not UTF-8 and was read as {encoding}; --encoding changes that.")
    return encoding
