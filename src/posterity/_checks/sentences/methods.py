"""What to say of findings about inference methods."""

from posterity._checks.sentences.remedies import RESCALE, USE_SAMPLER, ByReader, Wording, by_option


def _for_model(text: str) -> ByReader:
    """Advice on an option that only a method's object has."""
    return ByReader(text, "", "")


_UNDONE = (
    "{divergences:,} of {blocks:,} blocks of steps after warm-up broke down numerically and were "
    "undone"
)
_RESAMPLING = (
    "Pareto k is {pareto_k:.2f}, and the draws are worth {effective_draws:,.0f} independent ones"
)

SENTENCES: dict[str, Wording] = {
    # Minibatches
    "minibatches": (
        "Each step used a random batch of {batch_size} of the {rows:,} rows.",
        _for_model("Set batch_size to change that."),
    ),
    "spooled": (
        "The loader is too big to hold in memory, so its rows were shuffled through a temporary "
        "file."
    ),
    "chose_minibatches": (
        '"auto" chose sgmcmc, on minibatches, for {rows:,} rows and {unknowns:,} unknowns.'
    ),
    # Samplers
    "steps_undone": (
        f"{_UNDONE}. A few are harmless.",
        _for_model("A lower energy_error makes them rarer."),
    ),
    "chains_left_out": (
        "Left out {left_out} of {chains} chains, whose mean fitted the training rows far worse "
        "than the others' did, or whose spread was far wider."
    ),
    "sampler_broke_down": (
        f"{_UNDONE}, so the draws are not from the posterior.",
        RESCALE,
        _for_model("If that does not help, lower energy_error."),
    ),
    "draws_diverged": (
        "{divergences:,} of {draws:,} draws diverged, so the sampler may miss part of the "
        "posterior.",
        by_option("Try %.", "Raise target_accept, or use non-centred priors.", method="mclmc"),
    ),
    "drifted_from_prior": (
        "The weights {weights} have {ratio:.2g} times their prior's second moment, more than so "
        "few rows explain, so intervals may be too wide or too narrow.",
        by_option(
            "Compare with a fit by %.",
            "Either the chains drifted or the prior does not suit the data's scale: standardise X "
            'and y, and compare with method="nuts".',
            method="nuts",
        ),
    ),
    "full_depth": (
        "{share:.0%} of draws stopped at the greatest tree depth. That costs efficiency, not "
        "correctness; MCLMC is usually faster on such models."
    ),
    "minibatch_draws": (
        "Intervals of the function, and of totals, may not hold: each chain took {steps:,} steps "
        "on batches of {batch_size:,} of the {rows:,} rows, and such approximate draws explore a "
        "network slowly.",
        by_option("Where it is affordable, use %.", method="mclmc"),
    ),
    "few_passes": (
        "The chains saw each row too few times for the batches' noise to average out, so the "
        "uncertainty about the function is overstated.",
        by_option("Use %.", "Raise steps to {enough:,} or more.", method="mclmc"),
    ),
    "steps_not_finite": (
        "{divergences:,} steps met NaN or infinite values and were undone.",
        RESCALE,
    ),
    "chains_not_arrived": (
        "Chain(s) {chains} were pulled one way throughout, so they had not reached the posterior.",
        by_option("Use %.", "Standardise X and y, or raise warm_start and steps.", method="mclmc"),
    ),
    # Optimisers
    "end_not_finite": ("The log posterior is NaN or infinite where the fit ended.", RESCALE),
    "members_left_out": (
        "{count} of {members} members ended where the log posterior is NaN or infinite, and were "
        "left out.",
        RESCALE,
    ),
    "not_settled": (
        lambda count, members, steps: (
            f"{'The optimiser' if members == 1 else f'{count} of {members} members'} had not "
            f"settled after {steps:,} steps."
        ),
        _for_model("To get closer to a mode, raise steps, and standardise X and y."),
    ),
    "single_point": (
        "A single point has no uncertainty about the weights, so its intervals hold noise alone "
        "and are too narrow away from the data.",
        USE_SAMPLER,
    ),
    "modes_not_draws": (
        "The members are modes, not draws from the posterior: their spread can understate the "
        "uncertainty.",
        "Judge the intervals on held-out rows.",
    ),
    # ADVI
    "draws_not_finite": (
        "The log posterior is NaN or infinite at {count:,} of {draws:,} draws.",
        RESCALE,
    ),
    "approximation_narrowed": (
        "{count:,} of {steps:,} steps met NaN or infinite values, and each narrowed the "
        "approximation.",
        RESCALE,
    ),
    "approximation_moving": (
        "The approximation was still moving after {steps:,} steps.",
        by_option(
            "Fit again with %.",
            'Raise steps, standardise X and y, or pass start=fit(model, X, y, method="map").',
            effort="thorough",
        ),
    ),
    "one_normal": (
        lambda full_rank: (
            "ADVI fits one normal distribution"
            f"{'' if full_rank else ' and ignores correlations between the weights'}. On a network "
            "it tends to underfit and to understate the uncertainty."
        ),
        by_option("Check it on held-out rows, or against %.", method="mclmc"),
    ),
    # Pathfinder
    "paths_left_out": (
        "{count} of {paths} paths and {draws:,} proposed draws met NaN or infinite values, and "
        "were left out.",
        RESCALE,
    ),
    "resampling_reliable": f"{_RESAMPLING}: importance resampling is reliable.",
    "resampling_unreliable": (
        f"{_RESAMPLING}. Above {{most}} the approximation is far from the posterior, and its "
        "uncertainty cannot be trusted.",
        USE_SAMPLER,
    ),
}
