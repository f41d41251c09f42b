"""The encoder as a graph: from one input for each raw column to the features."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from posterity._encoding.encoder import Encoder
from posterity._encoding.features import PERIOD_DAYS, BooleanCoder, CategoryCoder, NumberCoder
from posterity._errors import warn
from posterity._export.graph import Tensor, joined
from posterity._io.tables.names import counted, shown
from posterity._io.tables.text import MISSING_IN_TEXT


@dataclass(frozen=True)
class Features:
    levels: dict[int, Tensor]
    """For each category's feature, (rows,) numbers. An unseen level has the one after the last."""
    numbers: Tensor | None
    """(rows, some): the encoded numbers, and after them the same before any squashing."""
    places: dict[int, int]
    """Where each number's feature stands among those."""
    unsquashed: dict[int, int]


def encoded(
    encoder: Encoder, inputs: Mapping[str, Tensor], spellings: Mapping[str, Collection[str]]
) -> Features:
    """All the numbers go through each step together, since a step's cost is mostly its call."""
    levels, coders = {}, {}
    for name, coder in encoder.coders.items():
        if isinstance(coder, CategoryCoder):
            found = spellings.get(name, ())
            levels[encoder.groups[name][0]] = _level_numbers(name, coder, inputs[name], found)
        else:
            coders[name] = coder
    if not coders:
        return Features(levels, None, {}, {})
    raw = joined([inputs[name] for name in coders], 0).reshape(len(coders), -1).transpose(1, 0)
    empty = np.isnan(raw)
    fill, centre, unit = np.array([_linear_map(coder) for coder in coders.values()]).T
    lines = (np.where(empty, fill, raw) - centre) / unit
    blocks, places, unsquashed, width = [lines], {}, {}, len(coders)

    def add(block: Any, features: Mapping[int, int], columns: int) -> None:
        nonlocal width
        if features:
            blocks.append(block)
            places.update({feature: width + at for feature, at in features.items()})
            width += columns

    marks, squashed, cycles = {}, {}, {}
    for at, (name, coder) in enumerate(coders.items()):
        own = list(encoder.groups[name])
        if coder.missing:
            marks[own.pop()] = at
        for cycle in reversed(getattr(coder, "cycles", [])):
            cycles[own.pop()] = at, PERIOD_DAYS[cycle], 0.25  # A cosine is a sine a quarter on.
            cycles[own.pop()] = at, PERIOD_DAYS[cycle], 0.0
        if own:
            places[own[0]] = unsquashed[own[0]] = at
            if isinstance(coder, NumberCoder) and coder.squash:
                squashed[own[0]] = at, coder.mean, coder.sd
    add(empty.astype(float), marks, len(coders))
    if squashed:
        which, mean, sd = map(np.array, zip(*squashed.values(), strict=True))
        drawn_in = (np.arcsinh(lines.take(which, 1)) - mean) / sd
        add(drawn_in, {feature: at for at, feature in enumerate(squashed)}, len(squashed))
    if cycles:
        which, period, phase = map(np.array, zip(*cycles.values(), strict=True))
        turns = raw.take(which, 1) / period + phase
        waves = np.where(np.isnan(turns), 0.0, np.sin(2 * np.pi * (turns - np.floor(turns))))
        add(waves, {feature: at for at, feature in enumerate(cycles)}, len(cycles))
    return Features(levels, joined(blocks, 1), places, unsquashed)


def _linear_map(coder: NumberCoder | BooleanCoder) -> tuple[float, float, float]:
    """What fills an empty cell, what is then taken off, and what that is divided by."""
    if isinstance(coder, BooleanCoder):
        return coder.share, 0.0, 1.0
    if coder.squash:
        return coder.median, coder.median, coder.squash
    return coder.median, coder.median + coder.mean, coder.sd or 1.0


def _level_numbers(
    name: str, coder: CategoryCoder, cells: Tensor, spellings: Collection[str]
) -> Tensor:
    [count] = coder.level_counts()
    numbers = dict.fromkeys(["", *sorted(MISSING_IN_TEXT)], count - 1 if coder.missing else count)
    known = {
        level: number
        for level in [*coder.levels, *coder.rare, *spellings]
        if (number := coder.known_number(level)) is not None
    }
    if unspelt := count - bool(coder.missing) - len(set(known.values())):
        warn(
            f"Column {shown(name)} has {counted(unspelt, 'rare level')} that a model file does "
            "not spell out, so the export treats them as unseen. To keep them, give it a table "
            "that has them: levels_from=, or --levels-from."
        )
    numbers |= known
    keys = [level.encode(errors="replace") for level in numbers]
    table: dict[str, Any] = {
        "keys_strings": keys,
        "values_int64s": [*numbers.values()],
        "default_int64": count,
    }
    return Tensor("LabelEncoder", cells, dtype=np.int64, domain="ai.onnx.ml", **table)
