"""Sampling alone, on the cores that this process was given: no compilation and no diagnosis."""

import time

from benchmarks.harness import report, settings
from benchmarks.speed_studies import load
from benchmarks.workers.studies import posterity_model
from posterity import methods
from posterity._encoding.rows import Dataset
from posterity._engine.runner import Execution
from posterity._methods.base import Problem
from posterity._model.model import BoundModel


def main():
    given, seconds = settings(), {}
    for study, steps in given["options"].items():
        rows = load(study)
        dataset = Dataset.of(rows.X, rows.y)
        problem = Problem(BoundModel.to(posterity_model(study), dataset), dataset, given["seed"])
        methods.MCLMC(steps=200)._run(problem, Execution())
        started = time.perf_counter()
        methods.MCLMC(steps=steps)._run(problem, Execution())
        seconds[study] = time.perf_counter() - started
    report(**seconds)


if __name__ == "__main__":
    main()
