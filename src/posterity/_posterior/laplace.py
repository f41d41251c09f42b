"""The posterior that `laplace` returns."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from posterity._checks import verdict
from posterity._checks.diagnosis import Diagnosis
from posterity._checks.run import Run
from posterity._checks.seen import labelled_hashes, overlap
from posterity._codec import Tagged, to_tree
from posterity._encoding.rows import numeric
from posterity._errors import PosterityError
from posterity._families.gaussian import GaussianFamily
from posterity._findings import Finding
from posterity._findings.laplace import CalibratedOnTrainingRows, CheckedBefore, PositionsBiased
from posterity._findings.rows import Bias, Biased
from posterity._io import storage
from posterity._laplace import calibration, classes, memory, prediction, updating
from posterity._laplace.batches import Batches
from posterity._laplace.gaussian import LaplaceBelief
from posterity._laplace.held_out import Objective, Scored, loss_of
from posterity._laplace.inputs import to_numpy
from posterity._laplace.sweep import Sweep
from posterity._laplace.training import TrainingRows
from posterity._posterior.posterior import Posterior, is_array
from posterity._predictive import Predictive
from posterity._specs import check_count


class LaplacePosterior(Posterior):
    """A Gaussian around trained weights. Immutable; made by `laplace`, `fit` or `load`."""

    _belief: LaplaceBelief

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_belief": self._completed}

    @property
    def prior_precision(self) -> Any:
        """A number; or, if it differs between weights, a number or an array for each path."""
        belief, subset = self._belief, self._belief.point.subset
        if belief.whitened.scale is None:
            return belief.precision
        flat = belief.precision / belief.whitened.scale**2
        by_path: dict[str, Any] = subset.unflatten(flat)
        for path, part in subset.slices.items():
            if np.ptp(flat[part]) == 0:
                by_path[path] = float(flat[part][0])
        return by_path

    @property
    def noise_sd(self) -> Any:
        """A number, or an array for several targets; None if the likelihood has no constant one."""
        seen = self._belief.observation
        if "noise_sd" not in seen.params:
            return None
        return float(seen.noise_sd[0]) if len(seen.noise_sd) == 1 else seen.noise_sd

    @property
    def temperature(self) -> float:
        """What a classifier's logits are divided by. It is 1 unless held-out rows tuned it."""
        return self._belief.temperature

    @property
    def log_evidence(self) -> float:
        """The Laplace estimate of log p(training y), with all constants, at the given weights."""
        return self._belief.log_evidence

    @property
    def linearized_log_evidence(self) -> float:
        """The same at the linearised model's own mode. Rank models by it."""
        return self._completed.with_modes(None).linearized_log_evidence

    def predict(
        self,
        X: Any,
        *,
        linearized: bool = True,
        link: str = "mc",
        draws: int = 512,
        seed: int = 0,
        exposure: Any = None,
    ) -> Predictive:
        """The distribution of a new observation at each example, or at each of its positions.

        Args:
            X: Inputs like those of `laplace`, or a loader of them.
            linearized: False passes draws of the weights through the network itself, and warns if
                they stray far from the trained one.
            link: How Gaussian logits become class probabilities: `"mc"`, `"probit"`, `"bridge"`,
                `"pairwise"` or `"pairwise_diagonal"`. Only `"mc"` gives mutual information.
            draws: Where there is no closed form. Every row uses the same ones. For a sketched
                vocabulary they are at most 32.
        """
        belief, how = self._belief, self._belief.link(link, draws, seed)
        if not linearized and link != "mc":
            raise PosterityError(f'link="{link}" needs linearized=True. Leave one of them out.')
        source = prediction.linearised if linearized else prediction.sampled
        return self._exposed(source(belief.covariance, how, belief.tiled(X)), exposure)

    def diagnose(
        self,
        X: Any = None,
        y: Any = None,
        *,
        exposure: Any = None,
        right_censored: Any = None,
        left_censored: Any = None,
    ) -> Diagnosis:
        """Whether to trust this fit. Sharper when given rows that it was not trained on."""
        by_row = {
            "exposure": exposure,
            "right_censored": right_censored,
            "left_censored": left_censored,
        }
        if X is None or (y is None and is_array(X)) or any(v is not None for v in by_row.values()):
            return super().diagnose(X, y, **by_row)
        belief = self._belief
        return _tested(
            self._diagnosis,
            belief,
            self._run,
            Scored(belief.point, belief.labelled(X, y).thinned()),
        )

    def function(self, seed: int = 0) -> Callable[[Any], Any]:
        """One draw of the mean of y (for classes, their probabilities) as a function.

        It takes rows, or a single example, and the network's own framework differentiates it.
        """
        return self._belief.function(seed)

    def mean_and_variance(self, X: Any) -> tuple[Any, Any]:
        """The network's outputs and their posterior variances, without noise or temperature.

        X is rows, or a single example. The results are in the network's own framework, where
        `jax.grad` or `torch.autograd` differentiates them in X.
        """
        return self._belief.point.mean_and_variance(X, self._belief.covariance.times)

    def kernel(self, X_a: Any, X_b: Any = None) -> np.ndarray:
        """The posterior covariance of the network's outputs, J(X_a) Σ J(X_b)ᵀ, without noise.

        Shaped (rows of a, rows of b), or (rows of a, outputs, rows of b, outputs) for several
        outputs. Without X_b it is the joint covariance at X_a.
        """
        a = self._belief.tiled(X_a)
        found = self._belief.covariance.kernel(a, a if X_b is None else self._belief.tiled(X_b))
        return found[:, 0, :, 0] if found.shape[1] == 1 else found

    def kernel_product(self, X_a: Any, X_b: Any, vector: Any) -> np.ndarray:
        """`kernel(X_a, X_b)` times a vector (rows of b[, outputs]), without forming the kernel."""
        belief, vector = self._belief, numeric("vector", to_numpy(vector), float)
        a, b, width = belief.tiled(X_a), belief.tiled(X_b), belief.point.heads.width
        if len(vector) != len(b) or vector.size != len(b) * width:
            raise PosterityError(
                f"vector has shape {vector.shape}. Give {width} number(s) for each of the "
                f"{len(b)} rows of X_b."
            )
        found = belief.covariance.kernel_product(a, b, vector.reshape(len(b), width))
        return found[:, 0] if vector.ndim == 1 else found

    def draws(self, n: int = 400, seed: int = 0) -> dict[str, np.ndarray]:
        """Independent draws of the weights by path, each shaped (1, n, ...)."""
        check_count("n", n)
        belief, weights = self._belief, self._belief.point.weights
        numbers = 4 * n * sum(weight.size for weight in weights.values())
        memory.check(f"Drawing {n:,} networks", numbers, belief.recipe.memory_gb, "Ask for fewer")
        moves = belief.point.subset.unflatten(
            belief.covariance.shifts(n, np.random.default_rng(seed))
        )
        return {
            path: (weight + moves.get(path, np.zeros((n, *weight.shape))))[None]
            for path, weight in weights.items()
        }

    def calibrate(
        self,
        X: Any = None,
        y: Any = None,
        *,
        objective: str | Objective | None = None,
        prior_precision: Any = None,
        noise_sd: Any = None,
        grid: Any = None,
        link: str = "mc",
    ) -> "LaplacePosterior":
        """A new posterior with the prior precision and noise tuned, from the same decomposition.

        Args:
            X: Held-out inputs, or batches. The evidence always uses the training rows instead.
            objective: `"nll"`, `"evidence"`, `"chi2"`, `"ece"`, or a function `(predictive, y)`
                that returns the number to minimise. By default `"nll"` with X, where classes get
                a temperature too; and without X, what `laplace` does.
            prior_precision: As in `laplace`: a value to hold, None to tune, or `"layer"`.
            noise_sd: A value to hold. None tunes it unless it was given before; `"auto"` tunes it
                even then.
            grid: The precisions to try. By default the search is by gradient.
            link: As in `predict`.
        """
        started, training = time.perf_counter(), self._passes()
        belief, grid = self._with_noise(noise_sd, training), calibration.checked_grid(grid)
        given = X is not None or y is not None
        if given or belief.base.quadratic:  # The noise is about to be tuned or set anew.
            belief = replace(belief, sd_factors=None)
        held_out = Scored(belief.point, belief.labelled(X, y).thinned()) if given else None
        usual = objective is None and grid is None
        if usual and (held_out is None or (belief.base.classifies and link == "mc")):
            belief, found = calibration.by_default(belief, prior_precision, training, held_out)
        elif objective == "evidence" or (objective is None and held_out is None):
            belief, found = calibration.by_evidence(belief, prior_precision, grid, training)
        elif held_out is None:
            raise PosterityError("This objective needs held-out rows. Pass X and y.")
        elif objective is None and not belief.base.classifies:

            def tuned(first: LaplaceBelief) -> calibration.Tuned:
                loss = loss_of("nll", first, held_out, first.link(link))
                return calibration.minimised(first, loss, prior_precision, grid)

            belief, found = calibration.with_sd_factors(belief, held_out, tuned)
        else:
            loss = loss_of(objective or "nll", belief, held_out, belief.link(link))
            belief, found = calibration.minimised(belief, loss, prior_precision, grid)
        if training is not None:
            return diagnosed(belief, self._run, found, training, held_out, started - self.seconds)
        run = _reported(belief, self._run, [*found, *_of_reuse(self._diagnosis, held_out)])
        diagnosis = verdict.without(self._diagnosis, self._run.findings)
        diagnosis = verdict.with_findings(diagnosis, [*run.findings, CheckedBefore()])
        if held_out is not None:
            diagnosis = _tested(diagnosis, belief, run, held_out)
        return LaplacePosterior(belief, run, _after_tuning(diagnosis, run, held_out))

    def update(self, X: Any, y: Any = None) -> "LaplacePosterior":
        """A new posterior that has also seen these rows, given as arrays or as a loader.

        Their curvature is added at the same weights, under the same prior, noise and temperature.
        Predicted means therefore stay, and it warns if the rows would move the mode.
        """
        started, belief, earlier = time.perf_counter(), self._belief, self._passes()
        new = Sweep(
            belief.point, belief.labelled(X, y), belief.recipe.memory_gb, belief.recipe.seed
        )
        belief = updating.updated(belief, new)
        verdict.announce_cautions(
            f
            for f in belief.findings
            if f not in self._belief.findings or f.code == "mode_would_move"
        )
        if earlier is not None:
            new = replace(new, batches=earlier.sweep.batches.followed_by(new.batches))
        found = [
            f for f in self._run.findings if f.code in ("validation", "noise_rescaled", "narrowed")
        ]
        post = diagnosed(belief, self._run, found, TrainingRows(new), None, started - self.seconds)
        now, before = post._diagnosis._seen, self._diagnosis._seen
        seen = replace(
            now,
            training=(*now.training, *before.training[earlier is not None :]),
            training_inputs=(*now.training_inputs, *before.training_inputs[earlier is not None :]),
        )
        diagnosis = replace(post._diagnosis, _seen=seen)
        return LaplacePosterior(belief, post._run, diagnosis, new.batches if earlier else None)

    def penalty(self, module: Any) -> Any:
        """½ (θ − θ̂)ᵀ P (θ − θ̂), for the module's weights θ and this posterior's precision P.

        Add it to the summed negative log likelihood of new rows, to train without forgetting the
        earlier ones. It is a scalar of the module's own framework, which differentiates it. For a
        JAX function or a Linen module, pass the params.
        """
        return self._belief.point.penalty(module, self._belief.covariance.inverse_times)

    def save(self, path: str | os.PathLike[str], *, frozen: bool = True) -> None:
        """Write one file, atomically, for `posterity.load`.

        Args:
            frozen: False leaves out the weights that have no posterior, such as an adapter's base
                model. `load` then takes them from the network that it is given, and refuses any
                others. Such a file also lacks what the linearised evidence would need.
        """
        if frozen:
            return super().save(path)
        belief, whitened = self._belief, self._belief.whitened
        if whitened.expansion.basis is not None:  # It is up to 64 times the size of the weights.
            unknown = dict.fromkeys(["gradient", "basis", "restricted", "moves", "gains"])
            whitened = whitened.expanded(**unknown)
        belief = replace(belief, point=replace(belief.point, saves_frozen=False), whitened=whitened)
        return storage.write(path, to_tree(Posterior(belief, self._run, self._diagnosis)))

    def _passes(self) -> TrainingRows | None:
        if self._training is None:
            return None
        batches, belief = Batches.viewing(self._training), self._belief
        return TrainingRows(
            Sweep(belief.point, batches, belief.recipe.memory_gb, belief.recipe.seed)
        )

    @cached_property
    def _completed(self) -> LaplaceBelief:
        """With all that is found from the training rows on demand, and so can be without them."""
        training = self._passes()
        return self._belief if training is None else training.completed(self._belief)

    def _saved_form(self) -> Tagged:
        return Posterior(self._completed, self._run, self._diagnosis)._saved_form()

    def _with_noise(self, noise_sd: Any, training: TrainingRows | None) -> LaplaceBelief:
        belief = self._belief
        if noise_sd is None:
            return belief
        if not belief.base.quadratic:
            raise PosterityError(
                "Only constant Gaussian or log-normal noise can change without new curvature. "
                "Leave noise_sd out, or call laplace again."
            )
        if isinstance(noise_sd, str) and noise_sd == "auto":
            return replace(belief, noise_known=False)
        given = GaussianFamily(noise_sd).constants(belief.base.targets)
        if "noise_sd" not in given:
            raise PosterityError(f'noise_sd must be numbers, None or "auto"; got {noise_sd!r}.')
        return calibration.with_known_noise(belief, given["noise_sd"], training)


def _reported(belief: LaplaceBelief, run: Run, found: Sequence[Finding]) -> Run:
    verdict.announce_cautions(found)
    figures: Mapping[str, float] = next((f.values for f in found if f.code == "validation"), {})
    return replace(run, findings=(*belief.findings, *found), figures=figures)


def _of_reuse(diagnosis: Diagnosis, held_out: Scored | None) -> list[Finding]:
    if held_out is None:
        return []
    share = overlap(diagnosis._seen.training[:1], labelled_hashes(held_out.rows))
    return [CalibratedOnTrainingRows(share=share)] if share else []


def _after_tuning(diagnosis: Diagnosis, run: Run, held_out: Scored | None) -> Diagnosis:
    """Rows that tuned a posterior are no fair test of it from then on."""
    seen = diagnosis._seen if held_out is None else diagnosis._seen.also_trained_on(held_out.rows)
    return replace(diagnosis, figures=dict(run.figures), _seen=seen)


def _tested(diagnosis: Diagnosis, belief: LaplaceBelief, run: Run, held_out: Scored) -> Diagnosis:
    if belief.point.sketched:  # The checks read the draws many times, so these are few and kept.
        pred = held_out.predict(belief, belief.link())
    else:
        pred = prediction.linearised(belief.covariance, belief.link(), held_out.tiled)
    diagnosis = verdict.on_held_out(diagnosis, belief, run, held_out.rows, pred)
    diagnosis = _for_positions(diagnosis, held_out.batches)
    return verdict.with_findings(diagnosis, classes.harm(belief, held_out, pred, "held_out"))


def _for_positions(diagnosis: Diagnosis, batches: Batches) -> Diagnosis:
    """Where the rows are pixels or tokens, which nobody adds up, a wrong total is a bias."""
    if batches.rows <= batches.examples:
        return diagnosis
    totals = [found for found in diagnosis.findings if isinstance(found, Bias)]
    biases = [
        PositionsBiased(on=f.on, target=f.target, classes=f.classes, bias=f.bias, amount=f.amount)
        for f in totals
        if isinstance(f, Biased)
    ]
    return verdict.with_findings(verdict.without(diagnosis, totals), biases)


def diagnosed(
    belief: LaplaceBelief,
    run: Run,
    found: Sequence[Finding],
    training: TrainingRows,
    held_out: Scored | None,
    started: float,
) -> LaplacePosterior:
    sample, dataset = training.sample, training.sweep.batches
    pred = sample.predict(belief, classes.rough_link(belief, len(sample.rows)))
    if held_out is None and belief.temperature == 1:
        found = [*found, *classes.harm(belief, sample, pred, "training")]
    run = _reported(belief, run, found)
    diagnosis = verdict.at_fit(belief, run, dataset, predicted=(sample.rows, pred))
    if dataset.labelling:  # The rows came through `laplace`, whose user has no sampler.
        diagnosis = _for_positions(verdict.for_reader(diagnosis, "network"), dataset)
    verdict.announce_cautions(reused := _of_reuse(diagnosis, held_out))
    verdict.announce(diagnosis := verdict.with_findings(diagnosis, reused))
    run = replace(run, findings=(*run.findings, *reused), seconds=time.perf_counter() - started)
    return LaplacePosterior(belief, run, _after_tuning(diagnosis, run, held_out), dataset)
