"""A Gaussian around the posterior's mode."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import jax
import numpy as np
from jax import Array

from posterity._checks.run import Run
from posterity._checks.verdict import announce_cautions
from posterity._encoding.rows import float_dtype
from posterity._engine.problem import Problem
from posterity._engine.runner import Execution
from posterity._errors import PosterityError
from posterity._findings import Finding, Reader
from posterity._findings.laplace import HeldAtMode, OwnMode
from posterity._laplace import registry
from posterity._laplace.batches import Batches
from posterity._laplace.calibration import cautions
from posterity._laplace.expanding import Recipe
from posterity._laplace.gaussian import LaplaceBelief
from posterity._laplace.inputs import Form
from posterity._laplace.memory import DEFAULT_GB
from posterity._laplace.on_jax.linearised import OnJax
from posterity._laplace.sweep import Sweep
from posterity._laplace.terms import Observation
from posterity._methods.base import Inference, Method, Traits
from posterity._methods.map import MAP
from posterity._methods.starts import check_start, start_position
from posterity._model.density import Density

# A scale can collapse to zero at a mode. Its weights are then as good as frozen.
_LEAST_SD = 1e-12


@partial(jax.jit, static_argnums=0)
def _conditioned(density: Density, position: Array) -> tuple[dict[str, Array], dict[str, Any]]:
    return density.layout.evaluate(position)[0], density.layout.conditional_prior(position)


@dataclass(frozen=True, kw_only=True)
class Laplace(Method):
    """A Gaussian over the weights at the MAP, given the scales and the noise found there.

    Args:
        curvature: As in `posterity.laplace`; so are `subset`, `rank` and `memory_gb`.
        start: A posterior of the same model, whose best member is used in place of a new MAP fit.
    """

    _name: ClassVar[str] = "laplace"
    _traits: ClassVar[Traits] = Traits(one_optimum=True)

    curvature: str = "auto"
    subset: Any = None
    rank: int | None = None
    start: Any = None
    memory_gb: float = DEFAULT_GB

    def __post_init__(self) -> None:
        registry.check_choice(self.curvature, self.rank)
        Recipe(memory_gb=self.memory_gb)
        if self.start is not None:
            check_start(self.start)

    def _run(self, problem: Problem, execution: Execution) -> Inference:
        bound, density, batches = problem.bound, problem.density, Batches.viewing(problem.dataset)
        positive = {site.name for site in density.layout.positives}
        shapes = {path: spec.shape for path, spec in density.specs.items()}
        form = Form.like(np.zeros((1, *bound.input_shape), float_dtype()))
        point = OnJax(
            density.network,
            {k: np.zeros(v) for k, v in shapes.items()},
            form=form,
            heads=density.heads,
            memory_gb=self.memory_gb,
        )
        # A wrong subset is refused before the fit.
        point = point.choosing(self.subset, {k: v for k, v in shapes.items() if k not in positive})
        position, findings = self._mode(problem, execution)
        values, prior = jax.device_get(_conditioned(density, position))
        point = replace(point, arrays={path: values[path] for path in shapes})
        params = {
            k: np.asarray(v, float) for k, v in density.params(values, bound.constants).items()
        }
        mean, sd = (point.subset.flatten({k: p[i] for k, p in prior.items()}) for i in (0, 1))
        censored = any(batch.rows.censoring is not None for batch in batches)
        seen = Observation(bound.family, params, bound.targets, censored)
        belief = LaplaceBelief.of(
            Sweep(point, batches, self.memory_gb),
            seen,
            Recipe(self.curvature, self.rank, memory_gb=self.memory_gb, seed=problem.seed),
            prior_mean=mean,
            scale=np.maximum(sd, _LEAST_SD),
        )
        if positive or density.layout.integrated or not seen.uncertain.all():
            findings.append(HeldAtMode())
        belief = replace(belief, findings=(*belief.findings, *findings))
        found = (*belief.findings, *cautions(replace(belief, noise_known=True)))
        announce_cautions([finding for finding in found if finding not in findings])
        belief = replace(belief, noise_known="noise_sd" in bound.constants)
        return Inference(belief, Run(self._name, findings=found))

    def _mode(self, problem: Problem, execution: Execution) -> tuple[np.ndarray, list[Finding]]:
        if self.start is not None:
            return start_position(self.start, problem), []
        draws, run, _ = MAP()._run(problem, execution)
        if faults := [found for found in run.findings if found.severity == "fault"]:
            cause = faults[0].sentence(Reader())
            raise PosterityError(f"Laplace needs a mode, and none was found. {cause}")
        findings = [found for found in run.findings if found.code != "single_point"]
        if not run.by_chain["settled"].all():
            findings.append(OwnMode())
        return draws.positions[0, 0], findings  # type: ignore[attr-defined]
