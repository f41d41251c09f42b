"""Plain text for the terminal: results on standard output, everything else on standard error."""

import json
import math
import shutil
import sys
import textwrap
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any, TextIO

FAILED = 3
# Control characters, lone surrogates, line separators, and the marks that reverse text.
_UNPRINTABLE = ("Cc", "Cs", "Zl", "Zp")
_REVERSING = frozenset(map(chr, [*range(0x202A, 0x202F), *range(0x2066, 0x206A)]))


def plain(text: object) -> str:
    """Text in which nothing can move the cursor or change the colours."""
    return "".join(
        ascii(c)[1:-1] if unicodedata.category(c) in _UNPRINTABLE or c in _REVERSING else c
        for c in str(text)
    )


def _send(stream: TextIO, text: str) -> None:
    encoding = stream.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)


def _wrapped(stream: TextIO, text: str, indent: str) -> None:
    text = plain(text)
    if stream.isatty():
        width = min(shutil.get_terminal_size().columns, 100)
        text = textwrap.fill(
            text, width, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
        )
    _send(stream, text)


def announce(text: str) -> None:
    """Progress, a note, a warning or an error."""
    _wrapped(sys.stderr, text, "  ")


def show(text: str = "") -> None:
    """A line of the result."""
    _wrapped(sys.stdout, text, "  " if text.startswith("- ") else "")


def show_table(lines: Sequence[Sequence[str]], *, text_columns: int = 1) -> None:
    """A header and rows. The first `text_columns` are aligned left, and the rest right."""
    cells = [[plain(cell) for cell in line] for line in lines]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for line in cells:
        padded = [
            cell.ljust(width) if index < text_columns else cell.rjust(width)
            for index, (cell, width) in enumerate(zip(line, widths, strict=True))
        ]
        _send(sys.stdout, ("  " + "  ".join(padded)).rstrip())


def finish(failed: bool) -> None:
    """End a command, with the status that --strict promises for a failed verdict."""
    if failed:
        raise SystemExit(FAILED)


def show_json(tree: Any) -> None:
    _send(sys.stdout, json.dumps(_finite(tree), indent=2, allow_nan=False))


def _finite(node: Any) -> Any:
    """JSON has no NaN or infinity, so they become null."""
    if isinstance(node, Mapping):
        return {key: _finite(value) for key, value in node.items()}
    if isinstance(node, list | tuple):
        return [_finite(value) for value in node]
    return None if isinstance(node, float) and not math.isfinite(node) else node
