"""Findings about a table's columns, target and weights."""

from typing import ClassVar

from posterity._findings.advice import for_python, only, option
from posterity._findings.base import Caution, Finding, Use

_TARGETS = {
    "mixture": "a measurement",
    "student_t": "a measurement",
    "gaussian": "a measurement or a score",
    "positive_mixture": "an amount above zero",
    "gamma": "an amount above zero",
    "hurdle": "an amount that may be zero",
    "negative_binomial": "a count",
    "zero_inflated": "a count with extra zeros",
    "binomial": "successes out of trials",
    "beta": "a share",
}


class ChoseLikelihood(Finding, code="chose_likelihood"):
    name: str
    over: list[str]

    @property
    def fact(self) -> str:
        rivals = (f" On held-out rows, {other} was not clearly better." for other in self.over)
        chosen = f"The target was fitted as {_TARGETS[self.name]}, with the {self.name} likelihood."
        return chosen + "".join(rivals)


class OrderUnused(Finding, code="order_unused"):
    order: list[str]
    fact = "The target's categories are ordered ({order:q}), but were fitted as unordered classes."
    remedy = for_python("To use their order, list them in order=.")


class MembersWeighed(Finding, code="members_weighed"):
    process: float
    fact = (
        "On held-out rows a Gaussian process earned {process:.0%} of the weight, and the network "
        "{network:.0%}."
    )

    @property
    def network(self) -> float:
        return 1 - self.process


class RolesUnmodelled(Caution, code="roles_unmodelled"):
    fact = "Only the default network gives new groups and later times their extra uncertainty."
    remedy = "Leave out `network` to get it."


class PointMass(Caution, code="point_mass"):
    value: float
    share: float
    uses, announced = ("rows",), True
    fact = (
        "The target is exactly {value:n} in {share:.0%} of the rows, so intervals near that value "
        "are unreliable."
    )
    remedy = (
        option("For zeros, fit with %.", likelihood="hurdle"),
        for_python("If it is a limit of measurement, use left_censored or right_censored."),
        only("If it is a limit of measurement, use --left-censored or --right-censored.", "cli"),
    )


class FarTargets(Caution, code="far_targets"):
    count: int
    examples: list[float]
    low: float
    high: float
    uses, announced = ("totals",), True
    remedy = "Check for a typing error or a code for missing, and correct or drop such rows."

    @property
    def fact(self) -> str:
        far = "{count:,} far values" if self.count > 1 else "1 far value"
        return "The target lies between {low:n} and {high:n}, but for " + far + ": {examples:n}."


class FarInputs(Caution, code="far_inputs"):
    column: str
    row: str
    value: float
    count: int
    low: float
    high: float
    uses = ()
    remedy = "Check for a typing error or a code for missing. Rows out there count as outside."

    @property
    def fact(self) -> str:
        more = f", and {self.count - 1:,} more as far" * (self.count > 1)
        return (
            "{column!r} lies between {low:n} and {high:n}, but for {value:n} in row {row}"
            + more
            + "."
        )


class SharesAtEnds(Finding, code="shares_at_ends"):
    count: int
    step: float
    fact = (
        "{count:,} shares are exactly 0 or 1. Each was taken to lie within half a step of that "
        "end, for a step of {step:g}."
    )


class Censored(Finding, code="censored"):
    right: int
    left: int
    rows: int

    @property
    def fact(self) -> str:
        sides = {"right": self.right, "left": self.left}
        counts = " and ".join(f"{n:,} are {side}-censored" for side, n in sides.items() if n)
        return f"Of {self.rows:,} targets, {counts}. Predictions are of the true value."


class WeightScale(Caution, code="weight_scale"):
    mean: float
    rows: int
    announced = True
    remedy = "If they only say which rows matter more, divide them by their mean, {mean:n}."

    @property
    def counted(self) -> float:
        return self.mean * self.rows

    @property
    def fact(self) -> str:
        way = "small" if self.mean > 1 else "large"
        return (
            "A weight counts as that many rows, so these {rows:,} rows count as {counted:n}. "
            f"Unless you meant that, the uncertainty is too {way}."
        )


class HeldBack(Finding):
    rows: int
    units: int
    column: str | None


class ConformalRows(HeldBack, code="conformal_rows"):
    fact = "{rows:,} rows were held back to calibrate the conformal guarantee."


class ConformalGroups(HeldBack, code="conformal_groups"):
    fact = (
        "{units:,} whole groups of {column!r} ({rows:,} rows) were held back for conformal "
        "calibration. Rows of a group are alike, so coverage in new groups is approximate rather "
        "than guaranteed."
    )


class ConformalLatest(HeldBack, code="conformal_latest"):
    fact = (
        "The {rows:,} latest rows by {column!r} were held back for conformal calibration, and not "
        "fitted. Later rows may differ again, so coverage is not guaranteed."
    )


class Drift(Finding, code="drift"):
    columns: list[str]
    outside: float
    fact = (
        "These rows differ from the training rows in {first:q}; {outside:.0%} of them lie outside "
        "the training data."
    )

    @property
    def first(self) -> list[str]:
        return self.columns[:5]


class Leak(Caution, code="leak"):
    column: str
    announced = True
    fact = "The column {column!r} alone gives the target almost exactly, so it may be a leak."
    remedy = (
        for_python("If it is not known before the target is, leave it out of X."),
        only("If it is not known before the target is, use --drop {column!r}.", "cli"),
    )


class LeakBySum(Caution, code="leak_by_sum"):
    columns: list[str]
    announced = True
    fact = "A weighted sum of {columns:q} gives the target almost exactly, so they may be a leak."
    remedy = (
        for_python("If they are not known before the target is, leave them out of X."),
        only("If they are not known before the target is, leave them out with --drop.", "cli"),
    )


class RowCounter(Caution, code="row_counter"):
    column: str
    announced = True
    fact = "The column {column!r} counts the rows, and predicts the target, as in a sorted file."
    remedy = (
        for_python("If it stands for time, use time={column!r}. If not, leave it out of X."),
        only("If it stands for time, use --time {column!r}. If not, use --drop {column!r}.", "cli"),
    )


class WithoutRole(Finding):
    """A column that calls for a test which was not made. It leaves that use untested."""

    column: str
    answered_by: ClassVar[tuple[Use, ...]]

    @property
    def uses(self) -> tuple[Use, ...]:
        return self.answered_by


class DateWithoutRole(WithoutRole, code="date_without_role"):
    answered_by = ("future",)
    fact = "{column!r} holds dates, and a test on random rows makes a forecast look too good."
    remedy = (
        for_python("To predict later rows, use time={column!r}."),
        only("To predict later rows, use --time {column!r}.", "cli"),
    )


class IdWithoutRole(WithoutRole, code="id_without_role"):
    answered_by = ("groups",)
    fact = (
        "{column!r} repeats like an id, and a test on random rows makes predictions for new ids "
        "look too good."
    )
    remedy = (
        for_python("To predict for new ids, use groups={column!r}."),
        only("To predict for new ids, use --groups {column!r}.", "cli"),
    )


class ConstraintContradicted(Caution, code="constraint_contradicted"):
    column: str
    direction: int
    start: float
    end: float
    gap: float
    announced = True
    remedy = "The fit obeys the constraint, so it is off there. Check that you mean it."

    @property
    def fact(self) -> str:
        told, seen = ("rise", "falls") if self.direction > 0 else ("fall", "rises")
        return (
            f"The data contradict the constraint that the mean may only {told} with {{column!r}}: "
            f"from about {{start:r}} to {{end:r}} it {seen}, by {{gap:r}} more than the fit allows."
        )
