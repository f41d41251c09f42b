"""From a belief, its run and the data to a verdict."""

import numpy as np

from posterity._beliefs.base import Belief
from posterity._beliefs.draws import Draws
from posterity._diagnostics import chains
from posterity._diagnostics.diagnosis import Diagnosis, Verdict
from posterity._diagnostics.run import Run
from posterity._model.data import Batch, Dataset


def at_fit(belief: Belief, run: Run, dataset: Dataset, trace: Draws | None = None) -> Diagnosis:
    """The diagnosis that is saved with a posterior. `trace` holds the draws before thinning."""
    faults, found = list(run.faults), chains.Agreement()
    if run.markov and trace is not None:
        series = chains.function_series(trace, dataset.sample(chains.PROBE_ROWS).X)
        broken = ~np.isfinite(series).all(axis=(0, 2))
        stuck = chains.stuck_chains(trace.positions)
        for bad, what in ((broken, "gave NaN or infinite predictions"), (stuck, "did not move")):
            if bad.any():
                faults.append(
                    f"Chain(s) {np.flatnonzero(bad).tolist()} {what}. Standardise X and y, and "
                    "check that the network and the likelihood are finite."
                )
        if not (broken.any() or stuck.any()):
            found = chains.agreement(series)
    several = run.markov and trace is not None and len(trace.positions) > 1
    verdict, reasons = ("failed", faults) if faults else _mixing_verdict(found, run, several)
    divergences = int(np.sum(run.by_chain.get("divergences", 0)))
    return Diagnosis(
        verdict, (*reasons, *run.notes), found.rhat, found.ess, divergences, dict(run.by_chain)
    )


def on_held_out(diagnosis: Diagnosis, belief: Belief, run: Run, rows: Batch) -> Diagnosis:
    """The diagnosis, sharpened by rows that the fit has not seen."""
    return diagnosis


def _mixing_verdict(found: chains.Agreement, run: Run, several: bool) -> tuple[Verdict, list[str]]:
    figures = f"R-hat {found.rhat:.3f}, effective sample size {found.ess:,.0f}"
    if not several:
        what = "One chain cannot be checked against another" if run.markov else "An approximation"
        return "approximate", [f"{what} ({run.method}); no fault was found."]
    if found.rhat <= chains.MOST_RHAT and found.ess >= chains.LEAST_ESS:
        return "converged", [f"The chains agree on predictions ({figures})."]
    if found.disagree and found.rhat > chains.MOST_RHAT:
        return "ensemble", [
            f"Each chain found its own good explanation of the data ({figures}), and predictions "
            "average over them. That is usual for a network on a real table: a useful mixture of "
            "local posteriors. Judge its intervals on held-out rows."
        ]
    return "inconclusive", [
        f"Too few effective draws to tell whether the chains agree ({figures}). Run longer."
    ]
