"""Findings about chains, ensembles and stacks."""

import math

from posterity._findings.advice import RESCALE, RUN_LONGER, for_own, for_python, only, option
from posterity._findings.base import Caution, Fault, Finding
from posterity._findings.rows import Behind


class _Mixing(Finding):
    rhat: float
    ess: float

    @property
    def mixing(self) -> str:
        if math.isnan(self.rhat):
            return "R-hat cannot be computed"
        return f"R-hat {self.rhat:.3f}, effective sample size {self.ess:,.0f}"


class ChainsAgree(_Mixing, code="chains_agree"):
    verdict, routine = "converged", True
    gist = "Independent runs agree on the predictions."
    fact = "The chains agree on predictions ({mixing})."


class ChainsDiffer(_Mixing, code="chains_differ"):
    verdict, routine = "ensemble", True
    gist = "Predictions average over several independent runs, each of which fits the data."
    fact = (
        "Each chain found its own good explanation of the data ({mixing}), and predictions "
        "average over them. That is usual for a network on a real table."
    )


class ChainsClose(_Mixing, code="chains_close"):
    error: float
    verdict, routine = "ensemble", True
    gist = "Predictions average over several independent runs, which nearly agree."
    fact = (
        "The chains are close enough to average (at worst, {mixing}). More draws would move a "
        "typical predicted mean by about {error:.0%} of its uncertainty."
    )


class TooFewDraws(_Mixing, code="too_few_draws"):
    verdict = "inconclusive"
    fact = "Too few effective draws to tell whether the chains agree ({mixing})."
    remedy = RUN_LONGER


class OneChain(_Mixing, code="one_chain"):
    method: str
    verdict = "approximate"
    fact = "One chain ({method}; {mixing}), so there is no other to agree with."
    remedy = for_own("Run several.")


class Approximation(Finding, code="approximation"):
    method: str
    verdict = "approximate"
    fact = "An approximation ({method}), whose distance from the posterior is unknown."
    remedy = option("Compare it with % on held-out rows.", method="mclmc")


class _AtInputs(_Mixing):
    inputs: int
    draws: int

    @property
    def there(self) -> str:
        kept = f"from the {self.draws:,} draws kept"
        return f"at {self.inputs:,} of the inputs given ({self.mixing}, {kept})"


class AgreeAtInputs(_AtInputs, code="agree_at_inputs"):
    fact = "The chains agree {there}."


class DifferAtInputs(_AtInputs, code="differ_at_inputs"):
    fact = "The chains differ {there}, and predictions there average over them."
    remedy = "Training rows like these would bring them together."


class UnclearAtInputs(_AtInputs, code="unclear_at_inputs"):
    fact = "Too few draws to tell whether the chains agree {there}."
    remedy = "Keep more."


class _OfChains(Finding):
    unit: str
    """Either "chain" or "member"."""
    chains: list[int]

    @property
    def these(self) -> str:
        return f"{self.unit}{'s' * (len(self.chains) > 1)} {', '.join(map(str, self.chains))}"


class Stuck(Fault, _OfChains, code="stuck"):
    fact = "The sampler did not move in {these}."
    remedy = RESCALE


class NotFinite(Fault, _OfChains, code="not_finite"):
    remedy = RESCALE

    @property
    def fact(self) -> str:
        whose = " of {these}" if self.chains else ""
        return f"Predictions{whose} are NaN or infinite, or have no spread, on the training rows."


class ChainDidNotFit(Fault, _OfChains, Behind, code="chain_did_not_fit"):
    worst: int
    rival_name = "a sound fit"
    fact = "The data were not fitted by {these}: {unit} {worst} {behind}."
    remedy = (
        for_own("Standardise X and y, or lengthen the warm start."),
        option("Fit again with %.", effort="thorough"),
        "Another seed may help.",
    )


class ChainFarWorse(_OfChains, code="chain_far_worse"):
    worst: float
    typical: float
    fact = (
        "The fit of {these} is far worse than the others' (training log density down to "
        "{worst:.2f} a row, against {typical:.2f})."
    )
    remedy = RUN_LONGER


class ChainsLeftOut(Finding, code="chains_left_out"):
    """Only in files of format 2. Today no chain is left out."""

    left_out: int
    chains: int
    fact = (
        "Left out {left_out} of {chains} chains, which fitted the training rows far worse than "
        "the others or had a far wider spread. R-hat is of the chains that were kept, and the "
        "count of steps undone is of them all."
    )


class Divergences(Finding, code="divergences"):
    divergences: int
    fact = "{divergences:,} moves diverged and were discarded."
    remedy = for_own("Use a smaller step size.")


class DivergentQuantity(Finding, code="divergent_quantity"):
    quantity: str
    direction: str
    fact = "Divergent draws stand out most in {quantity}, which is {direction} in them."
    remedy = for_own("See `divergent`. A prior that rules out such values may remove them.")


class ModesUntested(Finding, code="modes_untested"):
    answered_by = ("held_out", "groups", "future")
    fact = "This fit ignores uncertainty about the weights. Only new rows can show if that matters."
    remedy = (
        for_python("Pass held-out rows to diagnose."),
        only("Run posterity score on new rows.", "cli"),
    )


class Stack(Finding, code="stack"):
    members: int
    verdict = "approximate"
    fact = "A stack of {members} posteriors."
    remedy = "Score it on held-out rows other than those that chose its weights."


class ChainsWeighted(Finding, code="chains_weighted"):
    rows: int
    fact = (
        "The chains are weighted by stacking on {rows:,} rows; R-hat and the effective sample "
        "size are those before weighting."
    )
    remedy = "Score it on other held-out rows."


class NeedlessStack(Finding, code="needless_stack"):
    verdict = "approximate"
    fact = "The chains agreed already, so unequal weights only waste draws."
    remedy = "Prefer the posterior that was stacked."


class MemberFailed(Caution, code="member_failed"):
    name: str
    weight: float
    reason: str
    fact = "{name!r}, with {weight:.0%} of the weight, failed its checks. {reason}"
