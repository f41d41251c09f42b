"""Choose the next experiments, among candidates or within a box."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
import pandas as pd

from posterity._checks.seen import row_hashes
from posterity._decisions import acquisition, examples
from posterity._decisions.box import Box, is_box
from posterity._decisions.subject import Subject
from posterity._errors import PosterityError, held_warnings, warn
from posterity._posterior.posterior import Posterior
from posterity._predictive import checks, draw_means
from posterity._specs import check_count, choose

_DRAWS = 512
_SIGNS = {"max": 1, "min": -1, "learn": 0}
_ZOOMS = 0.1, 0.03
"""A box is searched again within these shares of each range from the rows chosen so far."""


def suggest(
    fitted: Any,
    candidates: Any,
    n: int = 1,
    goal: Literal["max", "min", "learn"] = "max",
    *,
    target: Any = None,
    level: float = 0.9,
    seed: int = 0,
) -> pd.DataFrame:
    """The `n` candidates to try next, best first, with their index and their predictions.

    Each is chosen for what it adds to those before it, and is no near-copy of one while other
    candidates remain. The columns after the candidates' own are those of `Predictive.to_frame`;
    if a name is taken, they all begin `predicted_`. It warns of a row that was tried before.

    Args:
        fitted: A `Posterior` or a fitted estimator.
        candidates: Rows that could be tried; or a box, such as `{"temp": (20, 80), "solvent":
            ["a", "b"]}`, where a tuple is a range and a list holds choices. A Laplace posterior
            also takes whatever its `predict` does, and the result then holds predictions alone,
            averaged over any positions and indexed by the examples' places.
        n: The size of the batch.
        goal: `"max"` or `"min"` seeks the best E[y], giving uncertain rows the benefit of the
            doubt. `"learn"` seeks the rows whose results would teach the model most.
        target: One class, or one of several targets. Of two classes, the second by default.
        level: The mass of the intervals.
        seed: Chooses the draws, where there are more than it uses.
    """
    check_count("n", n)
    sign, level = choose("goal", goal, _SIGNS), checks.probability(level, "level")
    if (tiled := _as_examples(fitted, candidates)) is not None:
        _check_enough(n, sum(map(len, tiled.wanted)))
        return examples.choose(fitted._belief, tiled, n, sign, target, level, seed)
    box = Box(candidates, seed) if is_box(candidates) else None
    subject = Subject.of(fitted, box.filled() if box else candidates, "candidates")
    chooser = subject.for_a_search() if sign else subject
    drawn, frame = chooser.with_draws(_DRAWS, np.random.default_rng(seed)), subject.frame
    _check_enough(n, len(frame))
    chosen = _chosen(drawn, frame, n, sign, target)
    if box:
        with held_warnings():  # They were given in the first search.
            for share in _ZOOMS:
                frame = pd.concat([box.around(chosen, share), subject.frame])
                chosen = _chosen(drawn, frame.drop_duplicates(), n, sign, target)
        chosen = chosen.reset_index(drop=True)
    with held_warnings():
        features = subject.features(chosen)
    _report_repeats(subject, features, chosen.index)
    found = subject.predict(chosen, features).to_frame(level).set_axis(chosen.index)
    taken = not set(found).isdisjoint(chosen)
    return pd.concat([chosen, found.add_prefix("predicted_" * taken)], axis=1)


def _as_examples(fitted: Any, candidates: Any) -> Any:
    """A Laplace posterior's candidates in tiles; None if they are a table of one-row examples."""
    if not (isinstance(fitted, Posterior) and fitted._belief.kind == "gaussian"):
        return None
    belief: Any = fitted._belief
    form = belief.point.form
    columns = isinstance(form.example, np.ndarray) and form.example.ndim <= 2 and not form.ragged
    if columns and (isinstance(candidates, Mapping) or hasattr(candidates, "columns")):
        return None
    tiled = belief.tiled(candidates)
    plain = form.is_table and all(wanted.shape[1] == 1 for wanted in tiled.wanted)
    rows = isinstance(candidates, np.ndarray | list | tuple) or hasattr(candidates, "iloc")
    return None if plain and rows and not form.is_loader(candidates) else tiled


def _check_enough(n: int, candidates: int) -> None:
    if n > candidates:
        raise PosterityError(
            f"{n} suggestions need as many candidates, and there are {candidates}. "
            "Ask for fewer, or add candidates."
        )


def _chosen(drawn: Subject, frame: pd.DataFrame, n: int, sign: int, target: Any) -> pd.DataFrame:
    features = drawn.features(frame)
    draws = draw_means(pred := drawn.predict(frame, features))
    kept = acquisition.wanted_outputs(pred, draws.shape[2], target, sign)
    if len(draws) == 1:
        if not sign:
            raise PosterityError("A point estimate has nothing to learn. Fit with a sampler.")
        warn("A point estimate has no uncertainty, so the candidates are ranked by their means.")
    batch: acquisition.Batch
    if sign:
        batch = acquisition.Best(sign * draws[..., kept[0]])
    else:
        batch = acquisition.Information(draws[..., kept], acquisition.noise_of(pred)[:, kept])
    return frame.iloc[acquisition.greedy(batch, n, features, np.array(drawn.levels) > 0)]


def _report_repeats(subject: Subject, features: np.ndarray, labels: pd.Index) -> None:
    hashes = row_hashes(features)
    past = [rows.smallest for rows in subject.diagnosis._seen.training_inputs]
    for repeats, what in (
        (
            np.isin(hashes, np.concatenate([hashes[:0], *past])),
            "a row that the model was fitted on",
        ),
        (pd.Index(hashes).duplicated(), "an earlier suggestion"),
    ):
        if repeats.any():
            warn(
                f"Suggestion {', '.join(map(str, labels[repeats]))} repeats {what}. A repeat "
                "measures the noise again; to avoid it, leave that row out of the candidates."
            )
