"""One row's prediction and its reasons, and monotone fits, each beside the usual tool."""

import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import shap
from catboost import CatBoostRegressor

import posterity as po
from benchmarks.harness import write_table
from benchmarks.suite import listed_tables
from benchmarks.workers.suite import split

CONSTRAINTS = {
    "Computers": {"speed": 1, "hd": 1, "ram": 1, "screen": 1, "trend": -1},
    "Sacramento": {"sqft": 1, "baths": 1},
    "Carseats": {"Price": -1, "CompPrice": 1, "Advertising": 1, "Age": -1},
}
EXPLAINED, BACKGROUND = 10, 100


def table(name):
    X, y, new, truth = split(next(one for one in listed_tables() if one["name"] == name))
    text = dict.fromkeys(X.select_dtypes(exclude=["number", "bool"]), "empty")  # for CatBoost
    return X.fillna(text), y, new.fillna(text), truth


def catboost(X, y, **options):
    text = list(X.select_dtypes(exclude=["number", "bool"]))
    model = CatBoostRegressor(
        cat_features=text, verbose=False, allow_writing_files=False, **options
    )
    return model.fit(X, y)


def cpu_seconds(work, repeats):
    work()
    started = time.process_time()
    for _ in range(repeats):
        work()
    return (time.process_time() - started) / repeats


def served(model, row, level):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    with tempfile.TemporaryDirectory() as folder:
        model.to_onnx(path := Path(folder, "model.onnx"), level)
        session = onnxruntime.InferenceSession(path, options)
    kinds = {one.name: object if "string" in one.type else float for one in session.get_inputs()}
    given = {name: row[name].to_numpy(kind) for name, kind in kinds.items()}
    return lambda: session.run(None, given)


def one_row(name):
    X, y, new, _ = table(name)
    ours, theirs, row = po.BayesianRegressor().fit(X, y), catboost(X, y), new[:1]
    unit = cpu_seconds(lambda: theirs.predict(row, thread_count=1), 500)
    jobs = lambda: ours.predict(row), served(ours, row, None), served(ours, row, 0.9)
    times = [cpu_seconds(job, 200) for job in jobs]
    return [name, f"{1000 * unit:.2f}", *(f"{1000 * t:.2f} ({t / unit:.1f}×)" for t in times)]


def reasons():
    """Of 20 numeric columns of the Ames houses. shap gets more paths until it is as precise."""
    X, y, new, _ = table("ames")
    columns = X.select_dtypes("number").corrwith(pd.Series(y)).abs().nlargest(20).index
    X, rows = X[columns].astype(float), new[columns][:EXPLAINED].astype(float)
    model, background = po.BayesianRegressor().fit(X, y), X[:BACKGROUND]

    def by_shap(evaluations, seed):
        masker = shap.maskers.Independent(background, BACKGROUND)
        explainer = shap.PermutationExplainer(model.predict, masker, seed=seed)
        return explainer(rows, max_evals=evaluations, silent=True).values

    def timed(work):
        started = time.process_time()
        return work(), (time.process_time() - started) / EXPLAINED

    def error(values):
        return np.sqrt(np.mean((values - reference) ** 2)) / np.std(y)

    by_shap(41, 0)  # It compiles on its first call.
    reference = by_shap(41 * 60, 1)
    ours, seconds = timed(lambda: po.interpret.explain(model, rows, background).values.to_numpy())
    lines = [["`explain`", f"{seconds:.3f}", f"{error(ours):.4f}"]]
    for orders in (1, 4, 12):
        theirs, seconds = timed(lambda orders=orders: by_shap(41 * orders, 2))
        lines.append([f"shap, {orders} × 41 evaluations", f"{seconds:.3f}", f"{error(theirs):.4f}"])
    return lines


def constrained(name, constraints):
    X, y, new, truth = table(name)
    models = (
        po.BayesianRegressor(monotonic_cst=constraints).fit(X, y),
        catboost(X, y, monotone_constraints=constraints),
    )
    ours, theirs = (np.sqrt(np.mean((model.predict(new) - truth) ** 2)) for model in models)
    return [name, len(constraints), f"{ours / theirs:.2f}"]


def main():
    warnings.simplefilter("ignore")
    write_table(
        "one-row",
        ["table", "CatBoost (ms)", "`predict`", "ONNX, the mean", "ONNX, with the interval"],
        map(one_row, ("Computers", "Sacramento", "hotel_rates")),
        packages=["catboost", "onnxruntime"],
    )
    write_table(
        "reasons",
        ["", "CPU seconds a row", "error, in sds of the target"],
        reasons(),
        note="The error is against shap with 60 × 41 evaluations, and so includes that one's own.",
        packages=["shap"],
    )
    write_table(
        "monotone",
        ["table", "constraints", "RMSE over CatBoost's, with the same constraints"],
        [constrained(*one) for one in CONSTRAINTS.items()],
        packages=["catboost"],
    )


if __name__ == "__main__":
    main()
