"""Findings about one answer of `posterity.interpret`, rather than about the fit."""

from posterity._findings.advice import for_python, only
from posterity._findings.base import Caution, Finding


class OwnView(Finding, code="own_view"):
    fact = "This is the model's own view, which can shrink an effect and be too sure of it."
    remedy = (
        for_python("Pass y, the rows' outcomes, to correct it."),
        only("Give a table that holds the target, to correct it.", "cli"),
    )


class TotalsDoubted(Caution, code="totals_doubted"):
    cause: str
    fact = "This contrast is not corrected, and the fit's checks put its totals in doubt. {cause}"


class ArmUnseen(Caution, code="arm_unseen"):
    column: str
    value: str
    where: str
    fact = "No row{where} has {column!r} at {value!r}, so the effect there is the model's guess."


class ContinuousColumn(Caution, code="continuous_column"):
    column: str
    fact = (
        "This contrast is not corrected: {column!r} is continuous, and too few rows have exactly "
        "those two values."
    )
    remedy = "To correct it, cut the column into bands and fit again."


class CensoredOutcomes(Caution, code="censored_outcomes"):
    fact = "This contrast is not corrected: the fit's outcomes are censored."
    remedy = (
        for_python("Hold the model against Kaplan–Meier's curves with posterity.plots.survival."),
        only("The report of the fit holds the model against Kaplan–Meier's curves.", "cli"),
    )


class TooFewToCorrect(Caution, code="too_few_to_correct"):
    rows: int
    fact = (
        "This contrast is not corrected: the model follows these rows too closely for their "
        "residuals to tell anything, and an arm has only {rows}, too few to hold any out."
    )


class CrossFitted(Finding, code="cross_fitted"):
    folds: int
    fact = (
        "The model may have memorised these rows, so each was predicted by one of {folds} quick "
        "fits that had not seen it."
    )


class PoorOverlap(Caution, code="poor_overlap"):
    column: str
    share: float
    where: str
    fact = (
        "The arms overlap poorly: in {share:.0%} of the rows{where}, the other columns all but "
        "rule out one of the two values of {column!r}. The effect there is the model's guess, "
        "which no outcome can correct."
    )
    remedy = (
        "Keep only the rows that could have had either value.",
        for_python("If whole groups were assigned, fit with groups=."),
        only("If whole groups were assigned, fit with --groups.", "cli"),
    )


class LoneUnit(Caution, code="lone_unit"):
    count: int
    where: str
    remedy = "Add rows, or merge segments."

    @property
    def fact(self) -> str:
        others = " {count} segments in all have that fault." if self.count > 1 else ""
        return "An arm has only one row or group{where}, so there is no interval." + others


class NoRatio(Caution, code="no_ratio"):
    count: int
    fact = "A ratio needs means above zero, so it is NaN in {count} of the result's rows."
    remedy = "Use the difference."


class BeyondFollowUp(Caution, code="beyond_follow_up"):
    fact = "This is about the mean, which rests on a tail that no row shows, as it is censored."
    remedy = (
        for_python("Ask about the range observed, with cap= or above=."),
        only("Ask about the range observed, with --cap or --above.", "cli"),
    )
