"""Findings about Laplace approximations."""

from posterity._findings.advice import USE_SAMPLER, for_own, only
from posterity._findings.base import Caution, Finding

_HELD_OUT = "use calibrate(X, y) on held-out rows"


class _OfWeights(Finding):
    paths: list[str]

    @property
    def named(self) -> str:
        return ", ".join(self.paths[:6]) + (", ..." if len(self.paths) > 6 else "")


class LaplaceUsed(_OfWeights, code="laplace"):
    curvature: str
    operator: str
    rank: int | None
    weights: int
    total: int

    @property
    def fact(self) -> str:
        which = "all" if self.weights == self.total else "{weights:,} ({named}) of"
        cut = "" if self.rank is None else " of rank {rank}, which can only widen intervals"
        return (
            f"Laplace on {which} {{total:,}} weights, with {{curvature}} {{operator}} "
            f"curvature{cut}."
        )


class CurvatureChosen(Finding, code="curvature_chosen"):
    curvature: str
    needed_gb: float
    budget_gb: float
    announced = True
    fact = (
        'The curvature is approximated by "{curvature}", because the exact one needs about '
        "{needed_gb:,.3g} GB and the budget is {budget_gb:g} GB."
    )
    remedy = for_own('Check it on held-out rows, or use subset="last_layer".'), USE_SAMPLER


class Sketched(Finding, code="sketched"):
    classes: int
    vectors: int
    draws: int
    announced = True
    fact = (
        "The Jacobian of {classes:,} logits is beyond the memory budget. So the curvature is "
        "estimated from {vectors} random backward passes for each example, and predictions average "
        "at most {draws} draws."
    )
    remedy = "For exact results, wrap the network to return only the logits that matter."


class KfacDiagonal(_OfWeights, code="kfac_diagonal"):
    announced = True
    fact = (
        "KFAC factors whole dense layers, convolutions and embeddings, so {named} got a diagonal "
        "block."
    )
    remedy = for_own("To leave them out, use subset."), USE_SAMPLER


class NegativeCurvature(Caution, code="negative_curvature"):
    directions: int
    least: float
    fact = (
        "The curvature is negative in {directions:,} direction(s), down to {least:.3g}, and was "
        "set to zero there: the weights are not at a mode."
    )
    remedy = 'The "ggn" is never negative.'


class EigenvectorsUnsettled(Caution, code="eigenvectors_unsettled"):
    count: int
    rank: int
    fact = "{count} of the {rank} eigenvectors did not converge, which misstates variances."
    remedy = for_own('Try another rank or solver, or curvature="full".'), USE_SAMPLER


class AtEdge(Caution, code="at_edge"):
    what: str
    value: float
    side: str
    fact = (
        "The best {what}, {value:.3g}, is at the {side} edge of the range searched, so the "
        "objective does not settle it."
    )
    remedy = (
        for_own("Give the value yourself, or try a wider grid or another objective."),
        USE_SAMPLER,
    )


class CurvatureUnresolved(Caution, code="curvature_unresolved"):
    ratio: float
    fact = (
        "The curvature reaches {ratio:.0e} times the prior precision, more than can be resolved, "
        "so some variances may be far too large."
    )
    remedy = for_own("Standardise X and y, or raise prior_precision or noise_sd."), USE_SAMPLER


class FittedWeightsOvercounted(Caution, code="fitted_weights_overcounted"):
    fitted: float
    values_: float
    fact = (
        "This curvature counts {fitted:,.0f} weights as fitted to {values_:,.0f} values. Ignoring "
        "correlations overstates that count, and so the tuned noise sd."
    )
    remedy = for_own(f'Use curvature="full" or "lanczos", or {_HELD_OUT}.'), USE_SAMPLER


class FarFromMode(Caution, code="far_from_mode"):
    ratio: float
    fact = (
        "The network's training errors are {ratio:.3g} times the tuned noise sd, because its "
        "weights are far from a mode, so intervals will be too narrow."
    )
    remedy = for_own(f"Train it longer, or {_HELD_OUT}."), USE_SAMPLER


class FromTrainingErrors(Finding, code="from_training_errors"):
    names: list[str]
    fact = (
        "The likelihood's {listed} came from the training errors, which understate those on new "
        "rows if the network overfits."
    )
    remedy = "Check on held-out rows."

    @property
    def listed(self) -> str:
        return " and ".join(self.names)


class HeldAtMode(Finding, code="held_at_mode"):
    fact = "The scales and the noise are held at the mode, without uncertainty."


class OwnMode(Finding, code="own_mode"):
    fact = "To set the optimiser's options, fit methods.MAP and pass it as start."


class Narrowed(Finding, code="narrowed"):
    factor: float
    most: float
    fact = (
        "The evidence favours a posterior that is much less sure than the trained network. The "
        "prior precision was raised {factor:,.3g}-fold, to where the network's choices lose "
        "{most:g} of log probability a training row."
    )
    remedy = for_own("Held-out rows, as validation=, may allow a wider one."), USE_SAMPLER


class Unguarded(Caution, code="unguarded"):
    fact = (
        "Without the training rows, this precision could not be kept from making the classifier "
        "underconfident."
    )
    remedy = f"Call laplace again, or {_HELD_OUT}."


class LessSureThanNetwork(Caution, code="less_sure_than_network"):
    network: float
    posterior: float
    on: str
    fact = (
        "The posterior is underconfident: its log loss on {kind} rows is {posterior:.3f}, where "
        "the trained network's is {network:.3f}."
    )
    remedy = for_own(f"Leave prior_precision to be tuned, or {_HELD_OUT}."), USE_SAMPLER

    @property
    def kind(self) -> str:
        return self.on.replace("_", "-")


class Validation(Finding, code="validation"):
    rows: int
    posterior_nll: float
    posterior_ece: float
    network_nll: float
    network_ece: float
    scaled_nll: float
    scaled_ece: float
    fact = (
        "On the {rows:,} rows that tuned it, the log loss is {posterior_nll:.3f} and the "
        "calibration error {posterior_ece:.3f}. The trained network has {network_nll:.3f} and "
        "{network_ece:.3f}; temperature scaling, {scaled_nll:.3f} and {scaled_ece:.3f}."
    )


class ProbabilitiesAsLogits(Caution, code="probabilities_as_logits"):
    fact = (
        "Every output of the network lies between 0 and 1, as probabilities do, but it is read "
        "as a logit."
    )
    remedy = "If it ends in a sigmoid or a softmax, remove that."


class CalibratedOnTrainingRows(Caution, code="calibrated_on_training_rows"):
    share: float
    fact = (
        "{share:.0%} of the calibration rows are training rows, so the intervals may come out "
        "too narrow."
    )
    remedy = "Calibrate on rows that the network has not seen."


class CheckedBefore(Finding, code="checked_before"):
    fact = "The training rows were checked before calibration only."


class AxisGuessed(Caution, code="axis_guessed"):
    shape: list[int]
    axis: int
    options: list[int]
    fact = (
        "An example's outputs are shaped {shape}, and any of the axes {options} could hold their "
        "channels. Axis {axis} was taken, counting the examples' as 0."
    )
    remedy = only("Say which with channel_axis=.", "network")


class LabelsShifted(Finding, code="labels_shifted"):
    loss: float
    fact = (
        "Each position predicts the next one's label, as in the model's own loss, which ours "
        "equals on the first examples: {loss:.4g}."
    )


class LossDiffers(Caution, code="loss_differs"):
    ours: float
    own: float
    fact = (
        "On the first examples the module's own loss is {own:.4g} and this likelihood's is "
        "{ours:.4g}, so its weights may have been trained for something else."
    )
    remedy = "Check the likelihood, and that each label stands at the position that predicts it."


class TargetsMasked(Finding, code="targets_masked"):
    missing: int
    ignored: int
    doubtful: bool
    """Whether `ignore_index` lies near the real targets."""
    fact = "{missing:,} target(s) are NaN and {ignored:,} equal ignore_index. They were left out."

    @property
    def announced(self) -> bool:  # type: ignore[override]
        return self.doubtful

    @property
    def remedy(self) -> str:
        return "If those are real values, pass ignore_index=None." * self.doubtful


class NoiseRescaled(Finding, code="noise_rescaled"):
    factors: list[float]
    fact = "Held-out rows multiplied each target's noise sd by a factor: {listed}."

    @property
    def listed(self) -> str:
        more = ", ..." * (len(self.factors) > 6)
        return ", ".join(f"{factor:.3g}" for factor in self.factors[:6]) + more


class ModeWouldMove(Caution, code="mode_would_move"):
    distance: float
    usual: float
    fact = (
        "The new rows would move the mode by {distance:.3g} posterior sds, where rows that the "
        "network fits would move it by about {usual:.3g}. The weights stayed where they were, so "
        "intervals near those rows are narrower but not better centred."
    )
    remedy = "Train on them, with penalty(module) or the earlier rows, and call laplace again."


class PositionsBiased(Caution, code="positions_biased"):
    on: str
    target: int | None
    classes: bool
    bias: float
    amount: bool
    """Whether `bias` is a share of the mean. If not, it is in sds of y."""
    uses = ("rows",)
    remedy = "Train the network further, on examples like these."

    @property
    def fact(self) -> str:
        what = "one class's probability" if self.classes else "the prediction"
        which = "" if self.target is None else " for target {target}"
        size = f"{abs(self.bias):.0%}" if self.amount else f"{abs(self.bias):.2f} sds of y"
        way, rows = "high" if self.bias > 0 else "low", self.on.replace("_", "-")
        return f"Over the positions of the {rows} examples, {what}{which} is {size} too {way}."
