"""What to say of findings about a table's columns and target."""

from posterity._checks.sentences.remedies import Wording, by_interface, by_option

_CENSOR = "For a limit of measurement, mark those rows with {}."

_TARGETS = {
    "mixture": "a measurement",
    "student_t": "a measurement",
    "gaussian": "a measurement or a score",
    "positive_mixture": "an amount above zero",
    "gamma": "an amount above zero",
    "hurdle": "an amount that may be zero",
    "negative_binomial": "a count",
    "beta": "a share",
}

SENTENCES: dict[str, Wording] = {
    "chose_likelihood": lambda name, over: (
        f"The target was fitted as {_TARGETS[name]}, with the {name} likelihood."
        + "".join(f" On held-out rows, {other} was not clearly better." for other in over)
    ),
    "roles_unmodelled": (
        "Only the default network gives new groups and later times their extra uncertainty.",
        "Leave out `network` to get it.",
    ),
    "no_native_kernel": (
        "This install has no native kernel, so the fit ran on JAX, several times slower.",
        "Install a C compiler (gcc or clang), then install posterity again.",
    ),
    "point_mass": (
        "The target is exactly {value:g} in {share:.0%} of the rows, so intervals near that value "
        "are unreliable.",
        by_option("For zeros, fit with %.", likelihood="hurdle"),
        by_interface(
            _CENSOR.format("left_censored or right_censored"),
            _CENSOR.format("--left-censored or --right-censored"),
        ),
    ),
    "far_targets": (
        lambda count, examples, low, high: (
            f"The target lies between {low:g} and {high:g}, but for {count:,} far "
            f"value{'s' * (count > 1)}: {', '.join(f'{value:g}' for value in examples)}."
        ),
        "Check for a typing error or a code for missing, and correct or drop such rows.",
    ),
    "shares_at_ends": (
        "Shares of exactly 0 or 1 ({count:,} in all) count as half a step of {step:g} inside."
    ),
    "censored": lambda right, left, rows: (
        f"Of {rows:,} targets, "
        + " and ".join(
            f"{n:,} are {s}-censored" for s, n in [("right", right), ("left", left)] if n
        )
        + ". Predictions are of the true value."
    ),
    "conformal_rows": "{rows:,} rows were held back to calibrate the conformal guarantee.",
    "conformal_groups": (
        "{units:,} whole groups of {column!r} ({rows:,} rows) were held back for conformal "
        "calibration. Rows of a group are alike, so coverage in new groups is approximate rather "
        "than guaranteed."
    ),
    "conformal_latest": (
        "The {rows:,} latest rows by {column!r} were held back for conformal calibration, and not "
        "fitted. Later rows may differ again, so coverage is not guaranteed."
    ),
}
