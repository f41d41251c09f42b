"""What to say of findings about a table's columns and target."""

from collections.abc import Callable

SENTENCES: dict[str, str | Callable[..., str]] = {
    "point_mass": (
        "The target is exactly {value:g} in {share:.0%} of the rows. A continuous likelihood "
        "cannot hold such a point mass, so intervals near it are unreliable. For zeros, use the "
        "hurdle likelihood; for a limit of measurement, mark those rows as censored."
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
