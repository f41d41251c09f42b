"""What to say of findings about Laplace approximations."""

from collections.abc import Sequence

from posterity._checks.sentences.remedies import ByReader, Wording, by_option


def _some(paths: Sequence[str]) -> str:
    return ", ".join(paths[:6]) + (", ..." if len(paths) > 6 else "")


def _laplace(
    curvature: str, operator: str, rank: int | None, weights: int, total: int, paths: list[str]
) -> str:
    which = "all" if weights == total else f"{weights:,} ({_some(paths)}) of"
    cut = "" if rank is None else f" of rank {rank}, which can only widen intervals"
    return f"Laplace on {which} {total:,} weights, with {curvature} {operator} curvature{cut}."


def _or_sampler(remedy: str) -> ByReader:
    return by_option("Use a sampler: %.", remedy, method="mclmc")


_HELD_OUT = "use calibrate(X, y) on held-out rows"

SENTENCES: dict[str, Wording] = {
    "laplace": _laplace,
    "curvature_chosen": (
        'The curvature is approximated by "{curvature}", because the exact one needs about '
        "{needed_gb:,.3g} GB and the budget is {budget_gb:g} GB.",
        _or_sampler('Check it on held-out rows, or use subset="last_layer".'),
    ),
    "kfac_diagonal": (
        lambda paths: (
            "KFAC factors whole dense layers, convolutions and embeddings, so "
            f"{_some(paths)} got a diagonal block."
        ),
        _or_sampler("To leave them out, use subset."),
    ),
    "negative_curvature": (
        "The curvature is negative in {directions:,} direction(s), down to {least:.3g}, and was "
        "set to zero there: the weights are not at a mode.",
        'The "ggn" is never negative.',
    ),
    "eigenvectors_unsettled": (
        "{count} of the {rank} eigenvectors did not converge, which misstates variances.",
        _or_sampler('Try another rank or solver, or curvature="full".'),
    ),
    "at_edge": (
        "The best {what}, {value:.3g}, is at the {side} edge of the range searched, so the "
        "objective does not settle it.",
        _or_sampler("Give the value yourself, or try a wider grid or another objective."),
    ),
    "curvature_unresolved": (
        "The curvature reaches {ratio:.0e} times the prior precision, more than can be resolved, "
        "so some variances may be far too large.",
        _or_sampler("Standardise X and y, or raise prior_precision or noise_sd."),
    ),
    "fitted_weights_overcounted": (
        "This curvature counts {fitted:,.0f} weights as fitted to {values:,.0f} values. Ignoring "
        "correlations overstates that count, and so the tuned noise sd.",
        _or_sampler(f'Use curvature="full" or "lanczos", or {_HELD_OUT}.'),
    ),
    "far_from_mode": (
        "The network's training errors are {ratio:.3g} times the tuned noise sd, because its "
        "weights are far from a mode, so intervals will be too narrow.",
        _or_sampler(f"Train it longer, or {_HELD_OUT}."),
    ),
    "from_training_errors": (
        lambda names: (
            f"The likelihood's {' and '.join(names)} came from the training errors, which "
            "understate those on new rows if the network overfits."
        ),
        "Check on held-out rows.",
    ),
    "held_at_mode": "The scales and the noise are held at the mode, without uncertainty.",
    "own_mode": "To set the optimiser's options, fit methods.MAP and pass it as start.",
    "narrowed": (
        "The evidence favours a posterior that is much less sure than the trained network. The "
        "prior precision was raised {factor:,.3g}-fold, to where the network's choices lose "
        "{most:g} of log probability a training row.",
        _or_sampler("Held-out rows, as validation=, may allow a wider one."),
    ),
    "unguarded": (
        "Without the training rows, this precision could not be kept from making the classifier "
        "underconfident.",
        f"Call laplace again, or {_HELD_OUT}.",
    ),
    "less_sure_than_network": (
        lambda network, posterior, on: (
            f"The posterior is underconfident: its log loss on {on.replace('_', '-')} rows is "
            f"{posterior:.3f}, where the trained network's is {network:.3f}."
        ),
        _or_sampler(f"Leave prior_precision to be tuned, or {_HELD_OUT}."),
    ),
    "validation": (
        "On the {rows:,} rows that tuned it, the log loss is {posterior_nll:.3f} and the "
        "calibration error {posterior_ece:.3f}. The trained network has {network_nll:.3f} and "
        "{network_ece:.3f}; temperature scaling, {scaled_nll:.3f} and {scaled_ece:.3f}."
    ),
    "probabilities_as_logits": (
        "Every output of the network lies between 0 and 1, as probabilities do, but it is read "
        "as a logit.",
        "If it ends in a sigmoid or a softmax, remove that.",
    ),
    "calibrated_on_training_rows": (
        "{share:.0%} of the calibration rows are training rows, so the intervals may come out "
        "too narrow.",
        "Calibrate on rows that the network has not seen.",
    ),
    "checked_before": "The training rows were checked before calibration only.",
}
