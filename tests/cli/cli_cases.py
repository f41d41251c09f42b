"""The command line run in this process, and a table with a known answer."""

import io
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple

import numpy as np
import pandas as pd

from posterity._cli import main

QUICK = ("--effort", "quick")
ROWS = 320
NOISE_SD = 0.05
COLOUR = "[red]<b>$x^2$\x1b[31m"


class Result(NamedTuple):
    status: int
    out: str
    err: str

    def table(self, **options):
        assert self.status == 0, self.err
        return pd.read_csv(io.StringIO(self.out), **options)


def run(*arguments):
    out, err = io.StringIO(), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err):
        status = main(list(map(str, arguments)))
    return Result(status, out.getvalue(), err.getvalue())


def refusal(*arguments):
    """The one message of a command that must be refused."""
    status, out, err = run(*arguments)
    assert (status, out) == (2, "")
    assert err.count("error: ") == 1
    assert "Traceback" not in err
    return err.splitlines()[-1]


def codes(summary):
    """The values of each finding in the JSON of a command, by its code."""
    return {finding["code"]: finding["values"] for finding in summary["findings"]}


def sine_table(rows=320, seed=0):
    """y = sin x, plus 1 where the colour is =1+1, plus noise. `junk` does nothing."""
    rng = np.random.default_rng(seed)
    x, colour = rng.uniform(-3, 3, rows).round(4), rng.choice(["=1+1", "blue"], rows)
    y = np.sin(x) + (colour == "=1+1") + rng.normal(0, NOISE_SD, rows)
    ids = [f"{row:05d}" for row in range(rows)]
    junk = rng.normal(size=rows).round(4)
    return pd.DataFrame({"id": ids, "x": x, COLOUR: colour, "junk": junk, "y": y.round(4)})
