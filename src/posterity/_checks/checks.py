"""Checks of predictions against observed rows, as sentences with their remedies."""

from dataclasses import dataclass, field

import numpy as np
from scipy import special

from posterity._checks.evidence import LEVEL, Evidence
from posterity._checks.signal import Shortfall, Yardstick

# A fault must be both beyond chance and large: on many rows, every model is measurably wrong.
_CHANCE = 0.002
_PLAIN_COVERAGE = 0.8
_NOTABLE_COVERAGE = 0.87
_PLAIN_SURPRISE = 0.5
_FAR_WORSE = 0.5

RESCALE = "Standardise X and y, and check that the network and the likelihood are finite."
_WIDEN = {
    True: "Learn the noise sd instead of fixing it, or use a likelihood that allows more spread.",
    False: "Use a sampler (mclmc or nuts) if this is not one, or calibrate on held-out rows; if "
    "these rows lie outside the training data, add rows like them.",
}


@dataclass
class Findings:
    faults: list[str] = field(default_factory=list)
    """Each makes the verdict `failed`."""
    notes: list[str] = field(default_factory=list)

    def __iadd__(self, other: "Findings") -> "Findings":
        self.faults += other.faults
        self.notes += other.notes
        return self


def _too_many(share: np.ndarray | float, rows: float, expected: float) -> np.ndarray:
    """Whether a share of rows is above what is expected, beyond binomial error."""
    count = np.clip(share * rows, 1e-9, rows)
    return special.betainc(count, rows - count + 1, expected) < _CHANCE / np.size(share)


def _rows(found: Evidence, training: bool) -> str:
    return f"{len(found.y):,} {'training' if training else 'held-out'} rows"


def calibration(found: Evidence, *, training: bool) -> Findings:
    """Overconfidence, by coverage or by wrong classes, and then by log density."""
    result = (_of_classes if found.pit is None else _of_intervals)(found, training)
    if found.surprise is not None and not result.faults:
        targets = 1 if found.pit is None else found.y.shape[1]
        surprise = float(found.average(found.surprise[:, 0]))
        spread = max(float(found.surprise[:, 1].std()), np.sqrt(targets))
        if surprise > max(_PLAIN_SURPRISE * targets, 4 * spread / np.sqrt(found.effective_rows)):
            result.faults.append(
                f"The fit is overconfident: on {_rows(found, training)} its log density is at "
                f"least {surprise:.1f} a row below what it expects of itself. {_WIDEN[False]}"
                + ("" if found.pit is None else " For outliers, use the StudentT likelihood.")
            )
    if count := int(np.isneginf(found.log_density).sum()):
        result.faults.append(
            f"The fit rules out the observed y in {count} of {_rows(found, training)}. "
            "Use a likelihood that allows those values."
        )
    return result


def _of_intervals(found: Evidence, training: bool) -> Findings:
    assert found.covered is not None
    assert found.pit is not None
    rows, coverage = found.effective_rows, found.average(found.covered)
    worst = int(coverage.argmin())
    which = f" for target {worst}" if len(coverage) > 1 else ""
    fact = f"{LEVEL:.0%} intervals{which} cover {coverage[worst]:.0%} of {_rows(found, training)}"
    if _too_many(1 - coverage, rows, 1 - LEVEL)[worst]:
        if coverage[worst] < _PLAIN_COVERAGE:
            return Findings([f"The fit is overconfident: its {fact}. {_WIDEN[training]}"])
        if coverage[worst] < _NOTABLE_COVERAGE:
            return Findings(
                [], [f"The fit is a little overconfident: its {fact}. {_WIDEN[training]}"]
            )
    # Training residuals are smaller than new ones, so they must be more extreme to count.
    central = found.average(np.abs(found.pit - 0.5) <= 0.25)
    wide = _too_many(central, rows, 0.5) & (central > (0.95 if training else 0.8))
    if wide.any():
        which = f" for target {central.argmax()}" if len(central) > 1 else ""
        doubt = ", unless the network has memorised its training rows" if training else ""
        note = (
            f"The intervals{which} are far too wide{doubt}: the central 50% ones hold "
            f"{central.max():.0%} of {_rows(found, training)}. Learn the noise sd, let it vary "
            '(noise_sd="input"), or calibrate on held-out rows.'
        )
        return Findings([], [note])
    if coverage[worst] < _PLAIN_COVERAGE:
        fact += ", which is low, but within chance on so few. Check it on more rows"
    return Findings([], [] if training else [f"Its {fact}."])


def _of_classes(found: Evidence, training: bool) -> Findings:
    expected = float(np.clip(1 - found.average(found.mean.max(axis=1)), 1e-9, 1))
    wrong = float(1 - found.average(found.correct))
    fact = f"wrong on {wrong:.0%} of {_rows(found, training)}, and expects {expected:.0%}"
    # The floor keeps a confident classifier from failing on one or two mistakes.
    if _too_many(wrong, found.effective_rows, max(expected, 0.01)):
        sentence = f"overconfident: it is {fact}. {_WIDEN[False]}"
        if wrong > max(min(2 * expected, expected + 0.15), expected + 0.05):
            return Findings([f"The fit is {sentence}"])
        if wrong > expected + 0.03:
            return Findings([], [f"The fit is a little {sentence}"])
    unsure = expected > wrong + 0.15 and _too_many(1 - wrong, found.effective_rows, 1 - expected)
    if unsure and not training:
        return Findings([], [f"The fit is far too unsure: it is {fact}. Calibrate it."])
    return Findings([], [] if training else [f"It is {fact}."])


def _behind(gap: Shortfall, rival: str) -> str:
    what = "y" if gap.target is None else f"target {gap.target}"
    if gap.fit < -0.5:
        return f"predicts {what} far worse than a constant does"
    return f"explains {max(gap.fit, 0):.0%} of the variance of {what}, and {rival} {gap.rival:.0%}"


def signal(yardstick: Yardstick, found: Evidence, *, training: bool) -> Findings:
    rows = _rows(found, training)
    if gap := yardstick.shortfall(found):
        fact = _behind(gap, "nearest neighbours")
        if not training:  # The reference has learned from these rows, and the fit has not.
            note = f"On {rows} the fit {fact}. Add training rows like these, or change the model."
            return Findings([], [note])
        fault = (
            f"The fit ignores signal in the data: on {rows} it {fact}. Standardise X and y, and "
            "use a more flexible model or a wider prior; if the method is an approximation, use "
            "mclmc or start it from a MAP."
        )
        return Findings([fault])
    if yardstick.finds_nothing(found, training=training):
        note = (
            f"The fit is no better than the constant prediction on {rows}: the inputs seem to say "
            "little about y. Add rows or more informative inputs."
        )
        return Findings([], [note])
    return Findings()


def odd_chains(yardstick: Yardstick, members: list[Evidence], *, markov: bool) -> Findings:
    """Chains that miss what the others found, which pooled predictions can hide."""
    result, name = Findings(), "Chain" if markov else "Member"
    scores = np.array([member.average(member.log_density) for member in members])
    typical = int(np.argsort(scores)[len(scores) // 2])
    gaps = {
        index: gap
        for index, member in enumerate(members)
        if (gap := yardstick.shortfall(member, members[typical]) or yardstick.shortfall(member))
    }
    if gaps:
        index, gap = min(gaps.items(), key=lambda item: item[1].fit)
        (result.faults if markov else result.notes).append(
            f"{name}(s) {list(gaps)} did not fit the data: {name.lower()} {index} "
            f"{_behind(gap, 'a sound fit')}. Standardise X and y, and fit again with a longer "
            "warm start or another seed."
        )
    margin = _FAR_WORSE * (1 if members[0].pit is None else members[0].y.shape[1])
    worse = [i for i, score in enumerate(scores) if score < scores[typical] - margin]
    if worse := [index for index in worse if index not in gaps]:
        result.notes.append(
            f"{name}(s) {worse} fit far worse than the others (training log density down to "
            f"{scores[worse].min():.2f} a row, against {scores[typical]:.2f}). Run longer, or "
            "reweight them on held-out rows with posterity.stack."
        )
    return result


def memorised(yardstick: Yardstick, found: Evidence, unknowns: int, rows: int) -> Findings:
    """For a mode that learns its noise from the very rows that it has freedom enough to trace."""
    if 2 * unknowns < rows or not yardstick.passes_through(found):
        return Findings()
    return Findings(
        [
            f"With {unknowns:,} unknowns for {rows:,} rows, the fit passes through its training "
            "rows, so the noise that it learned is far too small. Use a smaller network, or a "
            "sampler (mclmc)."
        ]
    )


def point_mass(found: Evidence) -> str | None:
    """Report noise that has collapsed onto values of y that are repeated exactly."""
    if found.noise is None:
        return None
    for target, (y, sd) in enumerate(zip(found.y.T, np.sqrt(found.noise.T), strict=True)):
        values, which, counts = np.unique(y, return_inverse=True, return_counts=True)
        repeated = counts[which] >= max(5, 0.02 * len(y))
        if len(values) > 1:
            steps = np.diff(values)
            step = np.fmin(np.r_[np.nan, steps], np.r_[steps, np.nan])[which]
            # Among otherwise continuous values the step is tiny, so the spread is the measure.
            share_of_spread = np.where(counts[which] >= 0.2 * len(y), 0.02, 0.002)
            repeated &= sd < np.maximum(0.1 * step, share_of_spread * y.std())
        if found.average(repeated) >= 0.05:
            mode = int(np.bincount(which[repeated]).argmax())
            place = {0: "its smallest value", len(values) - 1: "its largest value"}
            name = "y" if found.y.shape[1] == 1 else f"Target {target}"
            return (
                f"{name} has a point mass: {counts[mode] / len(y):.0%} of the rows hold exactly "
                f"{place.get(mode, 'one value')}, and the noise sd has collapsed on repeated "
                "values, which inflates the log density. Set the likelihood's resolution to the "
                "step in which y is recorded, or model counts or classes instead."
            )
    return None
