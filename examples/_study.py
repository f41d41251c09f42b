"""What the study scripts share: the held-out rows, and writing tables and figures."""

import argparse
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parent))

from benchmarks.harness import write_results  # noqa: E402


def held_out(rows):
    """Marks the 33 motorcycle readings or the 250 concrete cylinders that are held out."""
    rng = np.random.default_rng(42)
    chosen = {133: rng.permutation(133)[:33], 1030: rng.permutation(1030)[:250]}
    return np.isin(np.arange(rows), chosen[rows])


class Study:
    """Writes the results NAME-PART into the manual, and NAME-PART.png beside its page."""

    def __init__(self, name, description):
        parser = argparse.ArgumentParser(description=description)
        parser.add_argument("--out", type=Path, help="put figures here and leave the manual alone")
        out = parser.parse_args().out
        self.name, self.publish = name, out is None
        self.folder = out or HERE.parent / "docs" / "studies"
        self.folder.mkdir(parents=True, exist_ok=True)

    def text(self, part, text):
        write_results(f"{self.name}-{part}", text, publish=self.publish)

    def table(self, part, frame, formats):
        """The index, then the columns that `formats` names, each in its format."""
        lines = [[frame.index.name or "", *formats], ["---", *["--:"] * len(formats)]]
        for label, row in zip(frame.index, frame.to_dict("records"), strict=True):
            cells = ["" if pd.isna(row[k]) else format(row[k], f) for k, f in formats.items()]
            lines.append([str(label).replace("|", "&#124;").replace("*", r"\*"), *cells])
        self.text(part, "\n".join(f"| {' | '.join(line)} |" for line in lines))

    @contextmanager
    def figure(self, part, rows=1, columns=1, *, size, **sharing):
        figure = Figure(figsize=size, layout="constrained")
        yield figure.subplots(rows, columns, **sharing)
        figure.savefig(self.folder / f"{self.name}-{part}.png", dpi=80)
