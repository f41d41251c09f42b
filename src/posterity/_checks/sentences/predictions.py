"""What to say of findings from observed rows: coverage, totals, signal, weights and leaks."""

from collections.abc import Callable
from typing import Any

from posterity._checks.sentences.remedies import (
    RESCALE,
    USE_SAMPLER,
    ByReader,
    Wording,
    by_interface,
    by_option,
)

_ROWS = {
    "training": "training rows",
    "held_out": "held-out rows",
    "groups": "rows in held-out groups",
    "future": "later rows",
}


def behind(other: str, target: int | None, fit: float, rival: float, **_: object) -> str:
    what = "y" if target is None else f"target {target}"
    if fit < -0.5:
        return f"predicts {what} far worse than a constant does"
    return f"explains {max(fit, 0):.0%} of the variance of {what}, and {other} {rival:.0%}"


def _bias(
    bias: float, error: float, amount: bool, classes: bool, label: object, **_: object
) -> str:
    how = "high" if bias > 0 else "low"
    if not amount:
        return f"the mean is {abs(bias):.2f} ± {error:.2f} sds of y too {how}"
    what = "count of one class" if label is None else f"count of class {label!r}"
    what = what if classes else "total"
    return f"the predicted {what} is {bias:+.0%} ± {error:.0%} from the actual one"


def _these(rows: int, on: str, by: str | None = None, **_: object) -> str:
    return f"{rows:,} {_ROWS[on]}{'' if by is None else f' of {by!r}'}"


def _on_rows(text: str) -> Callable[..., str]:
    """Lets a sentence use `these` (rows), `which` (target), `behind` and `off`."""

    def words(**values: Any) -> str:
        target = values.get("target")
        return text.format(
            these=_these(**values),
            which="" if target is None else f" for target {target}",
            behind=behind("nearest neighbours", **values) if "rival" in values else "",
            off=_bias(**values) if "bias" in values else "",
            **values,
        )

    return words


def _widen(by_rows: dict[str, str], otherwise: str) -> Callable[..., str]:
    shifted = {
        "future": "Later rows differ from earlier ones: predict less far ahead, fit again often, "
        "or add a column that explains the change.",
        "groups": "Add more groups, or columns that explain how groups differ.",
    }
    return lambda on, **_: (shifted | by_rows).get(on, otherwise)


_UNLIKE = "If these rows are unlike the training rows, add some like them."
_WIDEN = ByReader(
    _widen(
        {"training": "Learn the noise sd, or use a likelihood that allows more spread."},
        f"Use a sampler (mclmc or nuts) if this is not one, or calibrate on new rows. {_UNLIKE}",
    ),
    *(
        _widen({"training": text}, f"{text} {_UNLIKE}")
        for option in ("conformal=0.2", "--conformal 0.2")
        for text in [f"Use the default method and likelihood, or {option}."]
    ),
)
_AMOUNTS = 'Do not add up its means. For costs and other amounts try the likelihood "gamma", or '
_MEND_NUMBERS = _widen(
    {"training": _AMOUNTS + '"hurdle" if some are zero; and look for mistyped targets.'},
    f"Do not add up its means. {_UNLIKE}",
)


def _mend_mean(**values: Any) -> str:
    if values["classes"] and values["on"] == "training":
        return "Its probabilities lean toward some classes, so do not add them up as counts."
    return _MEND_NUMBERS(**values)


_COVER = "{level:.0%} intervals{which} cover {coverage:.0%} of {these}"
_WRONG = "wrong on {wrong:.0%} of {these}, and expects {expected:.0%}"


def _segment(classes: bool, **values: Any) -> str:
    fact = "the fit is right on" if classes else "intervals cover"
    return (
        "Where {column!r} is {segment}, {0} only {coverage:.0%} of {1}, not the "
        "{expected:.0%} that they should."
    ).format(fact, _these(**values), **values)


def _point_mass(target: int | None, share: float, place: str | None) -> str:
    return (
        f"{'y' if target is None else f'Target {target}'} has a point mass: {share:.0%} of the "
        f"rows hold exactly {f'its {place}' if place else 'one'} value, and the noise has "
        "collapsed on repeated values, which inflates the log density."
    )


def _weights(mean: float, rows: int) -> str:
    return (
        f"A weight counts as that many rows, so these {rows:,} rows count as {mean * rows:,.6g}, "
        f"and the uncertainty is too {'small' if mean > 1 else 'large'} unless that is meant."
    )


def _leave_out(what: str) -> ByReader:
    return by_interface(f"{what}, leave it out of X.", what + ", use --drop {column!r}.")


def _role(text: str, name: str) -> ByReader:
    keyword = text.replace("%", name + "={column!r}")
    return ByReader(keyword, keyword, text.replace("%", f"--{name} " + "{column!r}"))


SENTENCES: dict[str, Wording] = {
    "coverage": lambda ties=False, **values: _on_rows(
        f"Its {_COVER}{', counting a row on an end in part' if ties else ''}."
    )(**values),
    "coverage_low": (
        _on_rows(f"Its {_COVER}, which is low, though chance could explain it."),
        "Check it on more rows.",
    ),
    "overconfident": (_on_rows(f"The fit is overconfident: its {_COVER}."), _WIDEN),
    "tail_missed": (
        _on_rows(
            "One tail is too short{which}: {share:.0%} of {these} lie {side} their interval, "
            "where {expected:.0%} should."
        ),
        _widen({}, 'Do not rely on that bound; the likelihood "mixture" allows for skew.'),
    ),
    "segment_missed": (_segment, "Do not rely on it there, or add rows of that kind."),
    "too_wide": (
        _on_rows("The intervals{which} are far too wide: 50% ones hold {share:.0%} of {these}."),
        ByReader(
            'Learn the noise sd, let it vary (noise_sd="input"), or calibrate on held-out rows.',
            "Use the default likelihood, or conformal=0.2.",
            "Use the default likelihood, or --conformal 0.2.",
        ),
    ),
    "error_rate": _on_rows(f"It is {_WRONG}."),
    "overconfident_classes": (
        _on_rows(f"The fit is overconfident: it is {_WRONG}."),
        _widen({}, f"Use a sampler (the method mclmc) if this is not one. {_UNLIKE}"),
    ),
    "underconfident": (
        _on_rows(f"The fit is underconfident: it is {_WRONG}."),
        by_option("Add rows, or fit with %.", "Calibrate it on held-out rows.", method="mclmc"),
    ),
    "overconfident_density": (
        _on_rows(
            "The fit is overconfident: on {these} its log density is at least {shortfall:.1f} a "
            "row below what it expects of itself."
        ),
        _WIDEN,
    ),
    "impossible_values": (
        _on_rows("The fit rules out the observed y in {count} of {these}."),
        "Use a likelihood that allows those values.",
    ),
    "total": _on_rows("On {these}{which}, {off}."),
    "total_unclear": _on_rows("On {these}{which}, {off}: too rough to judge totals by."),
    "total_in_doubt": (
        _on_rows("Totals{which} may be off: on {these}, {off}."),
        "A few large values can do that; check it on more rows.",
    ),
    "biased": (_on_rows("Totals{which} are off: on {these}, {off}."), _mend_mean),
    "tail_unseen": (
        "Most of the largest targets are censored, so means rest on a tail that no row shows.",
        "Use medians, and probabilities within the range observed.",
    ),
    "ignores_signal": (
        _on_rows("The fit ignores signal in the data: on {these} it {behind}."),
        by_option(
            "Use the default network, likelihood and method, with %.",
            "Standardise X and y, and use a more flexible model or a wider prior; if the method "
            "is an approximation, use mclmc or start it from a MAP.",
            effort="thorough",
        ),
    ),
    "behind_neighbours": (
        _on_rows("On {these} the fit {behind}."),
        "Add training rows like these.",
    ),
    "no_better_than_constant": (
        _on_rows(
            "The fit is no better than the constant prediction on {these}: the inputs seem to say "
            "little about y."
        ),
        "Add rows or more informative inputs.",
    ),
    "memorised": (
        "With {unknowns:,} unknowns for {rows:,} rows, the fit passes through its training rows, "
        "so the noise that it learned is far too small.",
        USE_SAMPLER,
    ),
    "noise_collapsed": (
        _point_mass,
        ByReader(
            "Set the likelihood's resolution to the step in which y is recorded, or model counts "
            "or classes instead.",
            *['For exact zeros use the likelihood "hurdle"; else model counts or classes.'] * 2,
        ),
    ),
    "broken_prediction": (
        "{cause}.",
        ByReader(
            "Look for extreme inputs in those rows, and scale them as the training rows were.",
            *["Look for extreme values in those rows."] * 2,
        ),
    ),
    "broken_network": ("{cause}", RESCALE),
    "training_rows": (
        "{share:.0%} of the rows given are training rows, on which a fit looks better than it is.",
        "Use rows that it has not seen.",
    ),
    "weight_scale": (
        _weights,
        "If they only say which rows matter more, divide them by their mean, {mean:.6g}.",
    ),
    "untested": "The fit was not tested on held-out rows. {cause}",
    "test_fit_failed": "A fit made for the test failed its own checks. {reason}",
    "few_rows": "These figures rest on only {rows} rows, so they are rough.",
    "wild_rows": _on_rows(
        "In {count} of {these} the fit all but ruled out the true value, which weighs heavily on "
        "its log density."
    ),
    "other_levels": (
        _on_rows(
            "The error bars do not hold at every level: {stated:.0%} intervals cover "
            "{observed:.0%} of {these}."
        ),
        'The likelihood "mixture" allows for more shapes of noise.',
    ),
    "drift": lambda columns, outside: (
        f"These rows differ from the training rows in {', '.join(map(repr, columns[:5]))}; "
        f"{outside:.0%} of them lie outside the training data."
    ),
    "leak": (
        "The column {column!r} alone gives the target almost exactly, so it may be a leak.",
        _leave_out("If it is not known before the target is"),
    ),
    "leak_by_sum": (
        lambda columns: (
            f"A weighted sum of {', '.join(map(repr, columns))} gives the target almost exactly, "
            "so they may be a leak."
        ),
        by_interface(
            "If they are not known before the target is, leave them out of X.",
            "If they are not known before the target is, leave them out with --drop.",
        ),
    ),
    "row_counter": (
        "The column {column!r} counts the rows, and predicts the target, as in a sorted file.",
        _role("If it stands for time, use %.", "time"),
        _leave_out("If not"),
    ),
    "date_without_role": (
        "{column!r} holds dates, and a test on random rows flatters a forecast.",
        _role("To predict later rows, use %.", "time"),
    ),
    "id_without_role": (
        "{column!r} repeats like an id, and a test on random rows flatters predictions for new "
        "ones.",
        _role("To predict for those, use %.", "groups"),
    ),
}
