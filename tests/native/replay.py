"""Stand-ins for the kernel's entry points that make each call in `replay.c`, as built by any
compiler, so that ordinary Python drives a sanitised build or another processor's."""

import ctypes
import subprocess
from functools import partial
from pathlib import Path

import numpy as np

from posterity._native import kernel, library

SOURCES = Path(library.__file__).with_name("c")
_ARGUMENTS = 5


def build(compiler, flags, folder):
    sources, driver = sorted(SOURCES.glob("*.c")), Path(__file__).with_name("replay.c")
    sources = [path for path in sources if path.stem in library._SETS]
    shared = ["-std=gnu11", "-fno-math-errno", "-ffp-contract=fast", "-fPIC", "-shared", "-pthread"]
    run = partial(subprocess.run, check=True)
    run([compiler, *flags, *shared, *sources, "-lm", "-o", folder / "kernel.so"])
    run([compiler, *flags, driver, "-ldl", "-o", folder / "replay"])
    return [folder / "replay", folder / "kernel.so"]


def use(monkeypatch, command, sets):
    """From here on the package calls the kernel through `command`."""
    arrays, address, aligned = {}, library.address, library.aligned

    def remembered(value):
        arrays[address(value)] = value
        return address(value)

    def poisoned(*shape):
        array = aligned(*shape)
        array.fill(np.nan)
        return array

    def entries(name):
        kinds = ("d" if result is ctypes.c_double else "n" for result, *_ in library._SIGNATURES)
        calls = zip(library.Functions._fields, kinds, strict=True)
        return library.Functions(
            *(partial(_call, [*command, f"{name}_{entry}", kind], arrays) for entry, kind in calls)
        )

    monkeypatch.setattr(kernel, "address", remembered)
    monkeypatch.setattr(library, "aligned", poisoned)
    monkeypatch.setattr(library, "installed", lambda: {name: entries(name) for name in sets})


def _call(command, arrays, *arguments):
    words = np.zeros(_ARGUMENTS, np.uint64)
    blocks, links = [words], []

    def link(holder, offset, value):
        links.append((holder, offset, own := len(blocks)))
        blocks.append(value)
        for name, held in getattr(value, "held", {}).items():
            if isinstance(held, ctypes.Structure) or np.ndim(held):
                link(own, getattr(type(value), name).offset, held)

    for index, value in enumerate(arguments):
        value = arrays.get(value, value) if isinstance(value, int) else value
        if isinstance(value, np.ndarray | ctypes.Structure):
            link(0, 8 * index, value)
        else:
            words[index] = value or 0
    contents = [b.tobytes() if isinstance(b, np.ndarray) else bytes(b) for b in blocks]
    message = [_words(len(blocks)), *(_words(len(c)) + c for c in contents)]
    message.append(_words(len(links), *np.ravel(links)))
    done = subprocess.run(command, input=b"".join(message), capture_output=True)
    assert done.returncode == 0, done.stderr.decode()

    start = 8
    for block, before in zip(blocks, contents, strict=True):
        after, start = done.stdout[start : start + len(before)], start + len(before)
        if isinstance(block, library.Chain):
            block.log_density = library.Chain.from_buffer_copy(after).log_density
        elif isinstance(block, np.ndarray) and block is not words and after != before:
            block[...] = np.frombuffer(after, block.dtype).reshape(block.shape)
    result = np.frombuffer(done.stdout[:8])[0]
    return result if command[-1] == "d" else int(result)


def _words(*values):
    return np.array(values, np.uint64).tobytes()
