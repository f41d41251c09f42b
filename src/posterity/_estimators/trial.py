"""Test a fitted table model as it will be used, by fitting it again on part of its rows."""

from concurrent.futures import Executor
from dataclasses import replace

from posterity._checks import verdict
from posterity._checks.folds import cross_predict
from posterity._checks.measurements import Measurements
from posterity._checks.splits import Split
from posterity._errors import PosterityError
from posterity._estimators import checking, splitting
from posterity._estimators.fitted import Fitted
from posterity._estimators.fitting import refit
from posterity._estimators.labelled import Labelled
from posterity._estimators.naive import Naive
from posterity._findings import Finding
from posterity._findings.rows import RefitFailed, Untested
from posterity._predictive import Predictive


def with_tests(fitted: Fitted, table: Labelled, *, executor: Executor | None = None) -> Fitted:
    """With the findings of the tests that its groups and its time call for."""
    table, findings = table.counted(), list(fitted.findings)
    for make_split in splitting.by_roles(fitted.roles, table, fitted.settings.seed):
        findings += findings_of(fitted, table, make_split, executor)
    return replace(fitted, findings=tuple(findings))


def findings_of(
    fitted: Fitted, table: Labelled, make_split: splitting.MakeSplit, executor: Executor | None
) -> list[Finding]:
    """Those of one test, or else why it could not be made."""
    try:
        return run(fitted, table, make_split(), executor)[1]
    except PosterityError as error:
        return [Untested(cause=str(error))]


def run(
    fitted: Fitted,
    table: Labelled,
    split: Split,
    executor: Executor | None,
    level: float | None = None,
) -> tuple[Measurements, list[Finding]]:
    """How refits predict the rows of `split.tested`, and what every check makes of that."""
    faults: list[Finding] = []

    def predict(seen: Labelled, unseen: Labelled) -> Predictive:
        model = refit(fitted, seen, executor=executor)
        faults.extend(one for one in model.diagnose().findings if one.severity == "fault")
        return model.predict(unseen.X)

    found = cross_predict(table, split, predict, level=level)
    found = replace(found, **checking.inputs_of(fitted.encoder, table.X.iloc[split.tested]))
    findings = verdict.of_rows(found)
    if naive := Naive.of(fitted, table, split):
        findings += naive.findings(found)
    if faults and fitted.diagnose().verdict != "failed":
        findings.append(RefitFailed(reason=faults[0].sentence()))
    return found, findings
