"""Findings from predictions of observed rows: coverage, totals and signal."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from posterity._findings.advice import (
    RESCALE,
    USE_SAMPLER,
    Advice,
    Remedy,
    for_own,
    for_python,
    only,
    option,
)
from posterity._findings.base import Caution, Fault, Finding, Severity, Use

_ROWS = {
    "training": "training rows",
    "held_out": "held-out rows",
    "groups": "rows in held-out groups",
    "future": "later rows",
}
_UNLIKE = {
    "training": "",
    "held_out": "If these rows are unlike the training rows, add some like them.",
    "groups": "Add more groups, or columns that explain how groups differ.",
    "future": "Later rows differ from earlier ones: predict less far ahead, fit again often, or "
    "add a column that explains the change.",
}
_DEFAULT_LIKELIHOOD = option("Leave the likelihood to be chosen: %.", likelihood="auto")
_CONFORMAL = option("To have the intervals calibrated on held-back rows, use %.", conformal=0.2)
_MIXTURE = option("For more shapes of noise, use %.", likelihood="mixture")


class OnRows(Finding):
    """A finding from predicting some rows whose targets are known."""

    rows: int = 0
    on: str = "held_out"
    """Which rows: "training", "held_out", whole "groups" or the "future"."""
    by: str | None = None
    """The column whose groups were held out."""
    tests: ClassVar[Use | None] = None
    """The one use that it is about, if it does not bear on them all."""

    @property
    def values(self) -> Mapping[str, Any]:
        return {k: v for k, v in super().values.items() if k != "by" or v is not None}

    @property
    def uses(self) -> Sequence[Use]:
        own = super().uses if self.tests is None else [self.tests]
        roles: list[Use] = ["groups", "future"]
        return [*own, *(use for use in roles if own and use == self.on)]

    @property
    def these(self) -> str:
        return f"{self.rows:,} {_ROWS[self.on]}{'' if self.by is None else f' of {self.by!r}'}"

    def after_more_rows(self, *remedies: str | Advice) -> Remedy:
        """These remedies, unless the rows differ by their groups or time, which none can mend."""
        return (*remedies * (self.on not in ("groups", "future")), _UNLIKE[self.on])


class _OfTarget(Finding):
    target: int | None
    """None where there is only one."""

    @property
    def which(self) -> str:
        return "" if self.target is None else f" for target {self.target}"


class _TooSure(OnRows):
    tests = "rows"

    @property
    def remedy(self) -> Remedy:
        own = "Learn the noise sd, or use a likelihood that allows more spread."
        if self.on != "training":
            own = "Calibrate it on new rows."
        return self.after_more_rows(for_own(own), USE_SAMPLER, _DEFAULT_LIKELIHOOD, _CONFORMAL)


class _Covering(OnRows, _OfTarget):
    level: float
    coverage: float
    tests = "rows"

    @property
    def cover(self) -> str:
        return f"{self.level:.0%} intervals{self.which} cover {self.coverage:.0%} of {self.these}"


class Coverage(_Covering, code="coverage"):
    ties: bool = False
    passes = True

    @property
    def fact(self) -> str:
        ties = " A value that is exactly at an interval's end counts as partly covered."
        return "Its {cover}." + ties * self.ties


class CoverageLow(Caution, _Covering, code="coverage_low"):
    fact = "Its {cover}, which is low, though chance could explain it."
    remedy = "Check it on more rows."


class Overconfident(Fault, _TooSure, _Covering, code="overconfident"):
    fact = "The fit is overconfident: its {cover}."


class OverconfidentDensity(Fault, _TooSure, code="overconfident_density"):
    shortfall: float
    fact = (
        "The fit is overconfident: on {these}, its log density is at least {shortfall:.1f} a row "
        "lower than it would be if its predictions were right."
    )


class TailMissed(Caution, OnRows, _OfTarget, code="tail_missed"):
    side: str
    share: float
    expected: float
    tests = "rows"
    fact = (
        "One tail is too short{which}: {share:.0%} of {these} lie {side} their interval, where "
        "{expected:.0%} should."
    )

    @property
    def remedy(self) -> Remedy:
        return self.after_more_rows("Do not rely on that bound.", _MIXTURE)


class TooWide(Caution, OnRows, _OfTarget, code="too_wide"):
    share: float
    tests = "rows"
    fact = "The intervals{which} are far too wide: 50% ones hold {share:.0%} of {these}."
    remedy = (
        for_own('Learn the noise sd, let it vary (noise_sd="input"), or calibrate on new rows.'),
        _DEFAULT_LIKELIHOOD,
        _CONFORMAL,
    )


class OtherLevels(Caution, OnRows, code="other_levels"):
    stated: float
    observed: float
    tests = "rows"
    fact = (
        "The error bars do not hold at every level: {stated:.0%} intervals cover {observed:.0%} "
        "of {these}."
    )
    remedy = _MIXTURE


class SegmentMissed(Caution, OnRows, code="segment_missed"):
    column: str
    segment: str
    coverage: float
    expected: float
    classes: bool
    tests = "rows"
    remedy = "Do not rely on it there, or add rows of that kind."

    @property
    def fact(self) -> str:
        return (
            "Where {column!r} is {segment}, "
            + ("the fit is right on" if self.classes else "intervals cover")
            + " only {coverage:.0%} of {these}, where {expected:.0%} was expected."
        )


class _Errors(OnRows):
    wrong: float
    expected: float
    tests = "rows"

    @property
    def errs(self) -> str:
        return f"wrong on {self.wrong:.0%} of {self.these}, and expects {self.expected:.0%}"


class ErrorRate(_Errors, code="error_rate"):
    passes = True
    fact = "It is {errs}."


class OverconfidentClasses(Fault, _Errors, code="overconfident_classes"):
    fact = "The fit is overconfident: it is {errs}."

    @property
    def remedy(self) -> Remedy:
        return self.after_more_rows(only("Calibrate it on new rows.", "network"), USE_SAMPLER)


class Underconfident(Caution, _Errors, code="underconfident"):
    fact = "The fit is underconfident: it is {errs}."
    remedy = for_own("Calibrate it on held-out rows."), USE_SAMPLER, "More rows would help."


class ImpossibleValues(Fault, OnRows, code="impossible_values"):
    count: int
    row: str | None = None
    """The first of them, as the user's index or file numbers it."""
    value: list[float] | None = None
    remedy = "Correct those rows, or use a likelihood that allows their values."

    @property
    def fact(self) -> str:
        first = ", first in row {row}" * (self.row is not None)
        first += ", where it is {value:n}" * (self.value is not None)
        return "The fit rules out the observed y in {count} of {these}" + first + "."


class WildRows(OnRows, code="wild_rows"):
    count: int
    fact = (
        "In {count} of {these} the fit all but ruled out the true value, which weighs heavily on "
        "its log density."
    )


class FewRows(OnRows, code="few_rows"):
    fact = "These figures rest on only {rows} rows, so they are rough."


class FewGroups(OnRows, code="few_groups"):
    groups: int
    uses, inconclusive = ("groups",), True
    fact = "{by!r} has only {groups} groups here, too few to tell whether it holds for new ones."


class BesideNaive(OnRows, _OfTarget, code="beside_naive"):
    """Mean absolute errors of a forecast, and of those that need no model."""

    error: float
    last_value: float
    last_season: float | None
    season: int | None
    """In steps of time."""

    @property
    def uses(self) -> Sequence[Use]:
        return () if self.severity is Severity.NOTE else ("future",)

    @property
    def fact(self) -> str:
        text = "On {these}, its average error{which} is {error:r}, against {last_value:r} for the "
        text += "last value"
        rivals = {"The last value": self.last_value}
        if self.last_season is not None:
            text += " and {last_season:r} for the last season's, {season} steps earlier"
            rivals["The last season's value"] = self.last_season
        best = min(rivals, key=rivals.__getitem__)
        if rivals[best] >= self.error:
            return text + "."
        unclear = ", though not clearly" * (self.severity is Severity.NOTE)
        return f"{text}. {best} does better{unclear}."


class Bias(OnRows, _OfTarget):
    """How far the mean prediction is from the mean outcome."""

    classes: bool
    label: str | None
    amount: bool
    """Whether `bias` and `error` are shares of the actual total. If not, they are in sds of y."""
    bias: float
    error: float
    tests = "totals"

    @property
    def off(self) -> str:
        if not self.amount:
            way = "high" if self.bias > 0 else "low"
            return f"the mean is {abs(self.bias):.2f} ± {self.error:.2f} sds of y too {way}"
        count = "count of one class" if self.label is None else f"count of class {self.label!r}"
        what = count if self.classes else "total"
        digits = 1 if self.error < 0.01 else 0
        gap = f"{self.bias:+z.{digits}%} ± {self.error:.{digits}%}"
        return f"the predicted {what} is {gap} from the actual one"


class Total(Bias, code="total"):
    passes = True
    fact = "On {these}{which}, {off}."


class TotalUnclear(Bias, code="total_unclear"):
    fact = "On {these}{which}, {off}: too rough to judge totals by."


class TotalInDoubt(Caution, Bias, code="total_in_doubt"):
    fact = "Totals{which} may be off: on {these}, {off}."
    remedy = "A few large values can do that; check it on more rows."


class Biased(Fault, Bias, code="biased"):
    fact = "Totals{which} are off: on {these}, {off}."

    @property
    def remedy(self) -> Remedy:
        if self.classes:
            return self.after_more_rows("Do not add up its probabilities as counts.")
        return self.after_more_rows(
            "Do not add up its means, and look for mistyped targets.",
            only('For amounts, try the likelihood "gamma", or "hurdle" if some are zero.', "model"),
            _DEFAULT_LIKELIHOOD,
        )


class SegmentBiased(Caution, OnRows, _OfTarget, code="segment_biased"):
    where: str
    columns: list[str]
    """All those in whose segments a total is off, the worst first."""
    label: str | None
    """The class, if the means are shares of one."""
    actual: float
    predicted: float
    tests = "totals"

    @property
    def fact(self) -> str:
        what = "the mean{which} is {actual:r}, and {predicted:r} was predicted"
        if self.label is not None:
            what = "{actual:.0%} are of class {label!r}, and {predicted:.0%} were predicted"
        return "Totals are off where {where}: in those {these}, " + what + "."

    @property
    def remedy(self) -> Remedy:
        return (
            "Do not add up or compare its predictions there.",
            for_python("For an effect, pass y to contrast, which corrects for this."),
            only("For an effect, posterity contrast corrects for this.", "cli"),
        )


class TailUnseen(Caution, code="tail_unseen"):
    uses = ("totals",)
    fact = "Most of the largest targets are censored, so means rest on a tail that no row shows."
    remedy = "Use medians, and probabilities within the range observed."


class Behind(_OfTarget):
    """Shares of one target's variance that are explained; negative is worse than a constant."""

    fit: float
    rival: float
    rival_name: ClassVar[str] = "nearest neighbours"

    @property
    def behind(self) -> str:
        what = "y" if self.target is None else f"target {self.target}"
        if self.fit < -0.5:
            return f"predicts {what} far worse than a constant does"
        own = f"explains {max(self.fit, 0):.0%} of the variance of {what}"
        return f"{own}, against {self.rival:.0%} for {self.rival_name}"


class IgnoresSignal(Fault, OnRows, Behind, code="ignores_signal"):
    fact = "The fit ignores signal in the data: on {these} it {behind}."
    remedy = (
        only("Standardise X and y, and use a more flexible model or a wider prior.", "model"),
        only("Train the network further, or use a more flexible one.", "network"),
        USE_SAMPLER,
        _DEFAULT_LIKELIHOOD,
        option("Fit again with %.", effort="thorough"),
    )


class BehindNeighbours(OnRows, Behind, code="behind_neighbours"):
    fact = "On {these} the fit {behind}."
    remedy = "Add training rows like these."


class NoBetterThanConstant(OnRows, code="no_better_than_constant"):
    fact = (
        "The fit is no better than the constant prediction on {these}: the inputs seem to say "
        "little about y."
    )
    remedy = "Add rows or more informative inputs."


class ZerosMissed(Caution, OnRows, _OfTarget, code="zeros_missed"):
    actual: float
    predicted: float
    tests = "rows"
    fact = "{actual:.0%} of {these} are zero{which}, where the fit expects {predicted:.0%}."
    remedy = option("For counts with extra zeros, use %.", likelihood="zero_inflated")


class Memorised(Fault, code="memorised"):
    unknowns: int
    rows: int
    fact = (
        "With {unknowns:,} unknowns for {rows:,} rows, the fit passes through its training rows, "
        "so the noise that it learned is far too small."
    )
    remedy = USE_SAMPLER, only("Use calibrate(X, y) on held-out rows.", "network")


class NoiseCollapsed(Caution, _OfTarget, code="noise_collapsed"):
    share: float
    place: str | None
    """Whether the repeated value is the "smallest" or the "largest"."""
    announced = True
    remedy = (
        for_own("Set the likelihood's resolution to the step in which y is recorded."),
        option("For exact zeros, use %.", likelihood="hurdle"),
        "Or model it as counts or classes.",
    )

    @property
    def fact(self) -> str:
        return (
            ("y" if self.target is None else "Target {target}")
            + " has a point mass: {share:.0%} of the rows hold exactly "
            + ("its {place}" if self.place else "one")
            + " value. The noise has collapsed on it, which inflates the log density."
        )


class BrokenPrediction(Fault, code="broken_prediction"):
    cause: str
    fact = "{cause}."
    remedy = (
        "Look for extreme values in those rows.",
        for_own("Scale them as the training rows were."),
    )


class BrokenNetwork(Fault, code="broken_network"):
    cause: str
    fact = "{cause}"
    remedy = RESCALE


class TrainingRows(Caution, code="training_rows"):
    share: float
    uses = ()
    fact = "{share:.0%} of the rows given are training rows, on which any fit looks too good."
    remedy = "Use rows that it has not seen."


class Untested(Caution, code="untested"):
    cause: str
    uses = ()
    fact = "The fit was not tested on held-out rows. {cause}"


class RefitFailed(Finding, code="test_fit_failed"):
    reason: str
    fact = "A fit made for the test failed its own checks. {reason}"
