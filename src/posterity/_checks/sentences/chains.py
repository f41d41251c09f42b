"""What to say of findings about chains, ensembles and stacks."""

import math
from collections.abc import Callable

from posterity._checks.sentences.predictions import behind
from posterity._checks.sentences.remedies import (
    RESCALE,
    RUN_LONGER,
    ByReader,
    Wording,
    by_interface,
    by_option,
)


def _mixing(text: str) -> Callable[..., str]:
    def words(rhat: float, ess: float, **values: object) -> str:
        figures = f"R-hat {rhat:.3f}, effective sample size {ess:,.0f}"
        known = not math.isnan(rhat)
        return text.format(mixing=figures if known else "R-hat cannot be computed", **values)

    return words


def _did_not_fit(unit: str, chains: list[int], worst: int, **gap: float) -> str:
    fact = behind("a sound fit", **gap)  # type: ignore[arg-type]
    return f"{unit.title()}(s) {chains} did not fit the data: {unit} {worst} {fact}."


def _not_finite(unit: str, chains: list[int]) -> str:
    whose = f" of {unit}(s) {chains}" if chains else ""
    return f"Predictions{whose} are NaN or infinite, or have no spread, on the training rows."


_INPUTS = "{inputs:,} of the inputs given ({mixing}, from the {draws:,} draws kept)"

SENTENCES: dict[str, Wording] = {
    "chains_agree": _mixing("The chains agree on predictions ({mixing})."),
    "chains_differ": _mixing(
        "Each chain found its own good explanation of the data ({mixing}), and predictions "
        "average over them. That is usual for a network on a real table."
    ),
    "chains_close": _mixing(
        "The chains are close enough to average: more draws would move a typical prediction by "
        "about {error:.0%} of its mean's own uncertainty (at worst, {mixing})."
    ),
    "too_few_draws": (
        _mixing("Too few effective draws to tell whether the chains agree ({mixing})."),
        RUN_LONGER,
    ),
    "one_chain": (
        _mixing("One chain ({method}; {mixing}), so there is no other to agree with."),
        ByReader("Run several.", "", ""),
    ),
    "approximation": (
        "An approximation ({method}), whose distance from the posterior is unknown.",
        by_option("Compare it with % on held-out rows.", method="mclmc"),
    ),
    "agree_at_inputs": _mixing(f"The chains agree at {_INPUTS}."),
    "differ_at_inputs": _mixing(
        f"The chains differ at {_INPUTS}. Predictions there average over them; training rows "
        "like these would bring them together."
    ),
    "unclear_at_inputs": _mixing(
        f"Too few draws to tell whether the chains agree at {_INPUTS}. Keep more."
    ),
    "stuck": ("Chain(s) {chains} did not move.", RESCALE),
    "not_finite": (_not_finite, RESCALE),
    "chain_did_not_fit": (
        _did_not_fit,
        by_option(
            "Fit again with %, or with another seed.",
            "Standardise X and y, and fit again with a longer warm start or another seed.",
            effort="thorough",
        ),
    ),
    "chain_far_worse": (
        "The {unit}(s) {chains} fit far worse than the others (training log density down to "
        "{worst:.2f} a row, against {typical:.2f}).",
        RUN_LONGER,
    ),
    "divergences": (
        "{divergences:,} moves diverged and were discarded.",
        ByReader("Use a smaller step size.", "", ""),
    ),
    "divergent_quantity": (
        "Divergent draws stand out most in {quantity}, which is {direction} in them.",
        ByReader("See `divergent`. A prior that rules out such values may remove them.", "", ""),
    ),
    "modes_untested": (
        "Training rows cannot show what it costs that uncertainty about the weights is left out.",
        by_interface("Pass held-out rows to diagnose.", "Run posterity score on new rows."),
    ),
    "stack": (
        "A stack of {members} posteriors. Score it on held-out rows other than those that chose "
        "its weights."
    ),
    "chains_weighted": (
        "The chains are weighted by stacking on {rows:,} rows; R-hat and the effective sample "
        "size are those before weighting. Score it on other held-out rows."
    ),
    "needless_stack": (
        "The chains agreed already, so unequal weights only waste draws. Prefer the posterior "
        "that was stacked."
    ),
    "member_failed": "{name!r}, with {weight:.0%} of the weight, failed its checks. {reason}",
}
