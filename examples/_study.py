"""What the study scripts share: the held-out rows, and writing tables and figures."""

import argparse
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import posterity as po

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parent))

from benchmarks.harness import write_results  # noqa: E402


def held_out(rows):
    """Marks the 33 motorcycle readings or the 250 concrete cylinders that are held out."""
    rng = np.random.default_rng(42)
    chosen = {133: rng.permutation(133)[:33], 1030: rng.permutation(1030)[:250]}
    return np.isin(np.arange(rows), chosen[rows])


def timed_fit(*arguments, **options):
    """A posterior, and the CPU seconds that it took, compilation included."""
    started = time.process_time()
    return po.fit(*arguments, **options), time.process_time() - started


def behind(board, scale=1, digits=2):
    """The log density lost to the best fit, ± its paired standard error."""
    pairs = zip(board.difference.abs() * scale, board.difference_se * scale, strict=True)
    return [f"{lost:.{digits}f}±{error:.{digits}f}" if lost else None for lost, error in pairs]


def verdicts(board, fits):
    """Each fit's own verdict, and that with the held-out rows where they change it."""
    return [
        "→".join(dict.fromkeys([fits[n].diagnose().verdict, v])) for n, v in board.verdict.items()
    ]


class Study:
    """Writes the results NAME-PART into the manual, and NAME-PART.png beside its page."""

    def __init__(self, name, description):
        parser = argparse.ArgumentParser(description=description)
        parser.add_argument("--out", type=Path, help="put figures here and leave the manual alone")
        out = parser.parse_args().out
        self.name, self.publish = name, out is None
        self.folder = out or HERE.parent / "docs" / "studies"
        self.folder.mkdir(parents=True, exist_ok=True)

    def text(self, part, text, *, publish=True):
        write_results(f"{self.name}-{part}", text, publish=self.publish and publish)

    def table(self, part, frame, formats, *, publish=True):
        """The index, then the columns that `formats` names, each in its format."""
        lines = [[frame.index.name or "", *formats], ["---", *["--:"] * len(formats)]]
        for label, row in zip(frame.index, frame.to_dict("records"), strict=True):
            cells = ["" if pd.isna(row[k]) else format(row[k], f) for k, f in formats.items()]
            lines.append([str(label).replace("|", "&#124;").replace("*", r"\*"), *cells])
        self.text(part, "\n".join(f"| {' | '.join(line)} |" for line in lines), publish=publish)

    @contextmanager
    def figure(self, part, rows=1, columns=1, *, size, **sharing):
        figure = Figure(figsize=size, layout="constrained")
        yield figure.subplots(rows, columns, **sharing)
        figure.savefig(self.folder / f"{self.name}-{part}.png", dpi=80)
