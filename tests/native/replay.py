"""Stand-ins for the kernel's entry points that make each call in `replay.c`, so that ordinary
Python drives another processor's build."""

import ctypes
import subprocess
from functools import partial
from pathlib import Path

import numpy as np

from posterity._native import library
from posterity._native.structures import JOBS, Model, Tiles

SOURCES = Path(library.__file__).with_name("c")


def build(compiler, folder):
    sources, driver = sorted(SOURCES.glob("*.c")), Path(__file__).with_name("replay.c")
    flags = ["-O3", "-std=gnu11", "-fno-math-errno", "-ffp-contract=fast", "-fPIC", "-pthread"]
    run = partial(subprocess.run, check=True)
    run([compiler, *flags, "-shared", *sources, "-lm", "-o", folder / "kernel.so"])
    run([compiler, driver, "-ldl", "-o", folder / "replay"])
    return [folder / "replay", folder / "kernel.so"]


def use(monkeypatch, command):
    """From here on the package calls the baseline kernel through `command`."""
    made = {}

    def remembered(kind, *arguments):
        made[kind] = kind(*arguments)
        return made[kind]

    entries = {job: partial(_call, [*command, f"baseline_{job}"], made) for job in JOBS}
    monkeypatch.setattr(library, "Model", partial(remembered, Model))
    monkeypatch.setattr(library, "Tiles", partial(remembered, Tiles))
    monkeypatch.setattr(library, "installed", lambda: {"baseline": entries})


def _call(command, made, work, job):
    blocks, links = [work, job], []
    pointed = {"model": made[Model], "rows": made[Tiles]}
    if work.scratch:
        pointed["scratch"] = np.full(work.scratch_size, np.nan, np.float32)
    for holder, block in enumerate(blocks):  # It grows as pointers are followed.
        for name, target in (pointed if block is work else getattr(block, "arrays", {})).items():
            links.append((holder, getattr(type(block), name).offset, len(blocks)))
            blocks.append(target)
    contents = [b.tobytes() if isinstance(b, np.ndarray) else bytes(b) for b in blocks]
    message = [_words(len(blocks)), *(_words(len(c)) + c for c in contents)]
    message.append(_words(len(links), *np.ravel(links)))
    done = subprocess.run(command, input=b"".join(message), capture_output=True)
    assert done.returncode == 0, done.stderr.decode()

    start = 0
    for block, before in zip(blocks, contents, strict=True):
        after, start = done.stdout[start : start + len(before)], start + len(before)
        if isinstance(block, ctypes.Structure):
            changed = type(block).from_buffer_copy(after)
            for name, kind in block._fields_:
                if kind in (ctypes.c_int64, ctypes.c_double):
                    setattr(block, name, getattr(changed, name))
        elif after != before:
            block[...] = np.frombuffer(after, block.dtype).reshape(block.shape)


def _words(*values):
    return np.array(values, np.uint64).tobytes()
