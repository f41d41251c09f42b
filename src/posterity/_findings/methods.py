"""Findings that the inference methods make about their own work."""

from posterity._findings.advice import RESCALE, USE_SAMPLER, for_own, option
from posterity._findings.base import Caution, Fault, Finding


class NoNativeKernel(Finding, code="no_native_kernel"):
    fact = "This install has no native kernel, so the fit ran on JAX, several times slower."
    remedy = "Install a C compiler (gcc or clang), then install posterity again."


class Minibatches(Finding, code="minibatches"):
    batch_size: int
    rows: int
    fact = "Each step used a random batch of {batch_size} of the {rows:,} rows."
    remedy = for_own("Set batch_size to change that.")


class Spooled(Finding, code="spooled"):
    fact = "The loader is too big for memory, so its rows were shuffled through a temporary file."


class ChoseMinibatches(Finding, code="chose_minibatches"):
    rows: int
    unknowns: int
    fact = '"auto" chose sgmcmc, on minibatches, for {rows:,} rows and {unknowns:,} unknowns.'


class StepsUndone(Finding, code="steps_undone"):
    divergences: int
    blocks: int
    routine = True
    fact = (
        "Over all the chains that ran, {divergences:,} of {blocks:,} blocks of steps after warm-up "
        "broke down numerically and were undone. A few are harmless."
    )
    remedy = for_own("A lower energy_error makes them rarer.")


class SamplerBrokeDown(Fault, code="sampler_broke_down"):
    divergences: int
    blocks: int
    fact = (
        "Over all the chains that ran, {divergences:,} of {blocks:,} blocks of steps after warm-up "
        "broke down numerically and were undone, so the draws are not from the posterior."
    )
    remedy = *RESCALE, for_own("If that does not help, lower energy_error.")


class DrawsDiverged(Finding, code="draws_diverged"):
    divergences: int
    draws: int
    fact = "{divergences:,} of {draws:,} draws diverged, so they may miss part of the posterior."
    remedy = (
        for_own("Raise target_accept, or use non-centred priors."),
        option("Try %.", method="mclmc"),
    )


class DriftedFromPrior(Caution, code="drifted_from_prior"):
    weights: str
    ratio: float
    fact = (
        "The mean square of the weights {weights} is {ratio:.2g} times their prior's. So few rows "
        "cannot explain that, so intervals may be too wide or too narrow."
    )
    remedy = (
        for_own("Either the chains drifted, or the prior needs X and y to be standardised."),
        option("Compare with a fit by %.", method="nuts"),
    )


class FullDepth(Finding, code="full_depth"):
    share: float
    fact = (
        "{share:.0%} of draws stopped at the greatest tree depth. That costs efficiency, not "
        "correctness; MCLMC is usually faster on such models."
    )


class MinibatchDraws(Caution, code="minibatch_draws"):
    steps: int
    batch_size: int
    rows: int
    fact = (
        "Intervals of the function, and of totals, may not hold: each chain took {steps:,} steps "
        "on batches of {batch_size:,} of the {rows:,} rows, and such approximate draws explore a "
        "network slowly."
    )
    remedy = option("Where it is affordable, use %.", method="mclmc")


class FewPasses(Finding, code="few_passes"):
    enough: int
    fact = (
        "The chains saw each row too few times for the batches' noise to average out, so the "
        "uncertainty about the function is overstated."
    )
    remedy = for_own("Raise steps to {enough:,} or more."), option("Try %.", method="mclmc")


class StepsNotFinite(Finding, code="steps_not_finite"):
    divergences: int
    fact = "{divergences:,} steps met NaN or infinite values and were undone."
    remedy = RESCALE


class ChainsNotArrived(Fault, code="chains_not_arrived"):
    chains: list[int]
    fact = "Some chains ({chains:n}) never stopped drifting, so they had not reached the posterior."
    remedy = (
        for_own("Standardise X and y, or raise warm_start and steps."),
        option("Try %.", method="mclmc"),
    )


class EndNotFinite(Fault, code="end_not_finite"):
    fact = "The log posterior is NaN or infinite where the fit ended."
    remedy = RESCALE


class MembersLeftOut(Finding, code="members_left_out"):
    count: int
    members: int
    fact = (
        "{count} of {members} members ended where the log posterior is NaN or infinite, and were "
        "left out."
    )
    remedy = RESCALE


class NotSettled(Finding, code="not_settled"):
    count: int
    members: int
    steps: int
    remedy = for_own("To get closer to a mode, raise steps, and standardise X and y.")

    @property
    def fact(self) -> str:
        who = "The optimiser" if self.members == 1 else "{count} of {members} members"
        return who + " had not settled after {steps:,} steps."


class SinglePoint(Finding, code="single_point"):
    fact = (
        "A single point has no uncertainty about the weights, so its intervals hold noise alone "
        "and are too narrow away from the data."
    )
    remedy = USE_SAMPLER


class ModesNotDraws(Finding, code="modes_not_draws"):
    fact = (
        "The members are modes, not draws from the posterior: their spread can understate the "
        "uncertainty."
    )
    remedy = "Judge the intervals on held-out rows."


class DrawsNotFinite(Fault, code="draws_not_finite"):
    count: int
    draws: int
    fact = "The log posterior is NaN or infinite at {count:,} of {draws:,} draws."
    remedy = RESCALE


class ApproximationNarrowed(Finding, code="approximation_narrowed"):
    count: int
    steps: int
    fact = (
        "{count:,} of {steps:,} steps met NaN or infinite values, and each narrowed the "
        "approximation."
    )
    remedy = RESCALE


class ApproximationMoving(Fault, code="approximation_moving"):
    steps: int
    fact = "The approximation was still moving after {steps:,} steps."
    remedy = (
        for_own('Raise steps, standardise X and y, or pass start=fit(model, X, y, method="map").'),
        option("Fit again with %.", effort="thorough"),
    )


class OneNormal(Finding, code="one_normal"):
    full_rank: bool
    remedy = option("Check it on held-out rows, or against %.", method="mclmc")

    @property
    def fact(self) -> str:
        ignoring = "" if self.full_rank else " and ignores correlations between the weights"
        return (
            f"ADVI fits one normal distribution{ignoring}. On a network it tends to underfit and "
            "to understate the uncertainty."
        )


class PathsLeftOut(Finding, code="paths_left_out"):
    count: int
    paths: int
    draws: int
    fact = (
        "{count} of {paths} paths and {draws:,} proposed draws met NaN or infinite values, and "
        "were left out."
    )
    remedy = RESCALE


class ResamplingReliable(Finding, code="resampling_reliable"):
    pareto_k: float
    effective_draws: float
    fact = (
        "Pareto k is {pareto_k:.2f}, and the draws are worth {effective_draws:,.0f} independent "
        "ones: importance resampling is reliable."
    )


class ResamplingUnreliable(Caution, code="resampling_unreliable"):
    pareto_k: float
    effective_draws: float
    most: float
    fact = (
        "Pareto k is {pareto_k:.2f}, and the draws are worth {effective_draws:,.0f} independent "
        "ones. With k above {most} the approximation is far from the posterior, and its "
        "uncertainty cannot be trusted."
    )
    remedy = USE_SAMPLER
