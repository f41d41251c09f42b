"""The table network of format 2, whose files hold the settings of its bases and its prior, and not
their values. Their draws were made under exactly these formulas, so never change them."""

from itertools import product
from typing import Any

import numpy as np

from posterity._codec import Tagged
from posterity._migrations.format_1 import Tree

_BEYOND = np.array([0.03, 0.1, 0.3, 1.0, 3.0])
_MOST_WEIGHTS, _MOST_LAYERS = 2**28, 64


def network(tree: Tree) -> Tagged:
    width, layers = tree["width"], tree["layers"]
    rows = sum(map(_terms, tree["columns"])) + sum(head["size"] for head in tree["heads"])
    if (rows + layers * width) * width > _MOST_WEIGHTS or layers > _MOST_LAYERS:
        raise ValueError("its network is too large")
    return Tagged(
        "network.Table",
        columns=tuple(_curve(c) if "knots" in c else _as_it_is(c) for c in tree["columns"]),
        heads=tuple(map(_as_it_is, tree["heads"])),
        **{name: tree[name] for name in ("width", "layers", "learns_scales")},
        prior=_prior(tree),
    )


def _as_it_is(tree: Tree) -> Tagged:
    return Tagged(tree["type"], **{key: value for key, value in tree.items() if key != "type"})


def _terms(column: Tree) -> int:
    return column["terms"] if "knots" in column else column["count"] + 1


def _curve(tree: Tree) -> Tagged:
    """A line, a term that grows beyond the training values, and a random walk's cosines."""
    inner, shares, terms = np.array(tree["knots"]), np.array(tree["shares"]), tree["terms"]
    if not 0 < terms <= len(inner):
        raise ValueError("a curve has more terms than knots, or none")
    span, centre = np.ptp(inner), shares @ inner
    knots = np.concatenate([inner[0] - span * _BEYOND[::-1], inner, inner[-1] + span * _BEYOND])
    sd = span / 2 if len(inner) == 2 else np.sqrt(shares @ (inner - centre) ** 2)
    z = (knots - centre) / sd
    excess = np.maximum(np.abs(z) - 3, 0)
    basis = (z - np.sign(z) * (excess - np.log1p(excess)))[:, None]
    if terms > 1:
        by_rows, by_distance = shares[:-1] + shares[1:], 1.0 if tree["role"] == "time" else 0.5
        steps = (1 - by_distance) * by_rows / by_rows.sum() + by_distance * np.diff(inner) / span
        orders = np.arange(2, terms)
        walk = np.cos(np.pi * np.outer(np.r_[0, np.cumsum(steps)], orders)) / orders
        line = np.column_stack([np.ones(len(inner)), basis[len(_BEYOND) : -len(_BEYOND)]])
        walk -= line @ np.linalg.solve(line.T * shares @ line, line.T * shares @ walk)
        outside = np.pi * np.sqrt(np.r_[_BEYOND[::-1], np.zeros(len(inner)), _BEYOND] / 2)
        basis = np.column_stack([basis, outside, np.pad(walk, ((5, 5), (0, 0)), mode="edge")])
    own = {name: tree[name] for name in ("hidden_terms", "role")}
    return Tagged("network.Table.Curve", knots=knots, basis=basis, **own)


def _prior(tree: Tree) -> Tagged:
    width, layers, sizes, heads = tree["width"], tree["layers"], tree["sizes"], tree["heads"]
    scales: list[Tagged] = []
    parents: dict[Any, int] = {}

    def scale(spread: float, family: Any = None, floor: float = 0.0) -> int:
        if not tree["learns_scales"]:
            return -1
        parent = -1 if family is None else parents.setdefault(family, len(parents))
        scales.append(Tagged("network.Table.Scale", parent=parent, spread=spread, floor=floor))
        return len(scales) - 1

    direct = [head for head in heads if head["role"] != "shape" for _ in range(head["size"])]
    roles, head_sds = (np.array([head[key] for head in direct]) for key in ("role", "weight_sd"))
    lanes_of = {role: np.flatnonzero(roles == role) for role in ("location", "noise")}
    blocks, row, fan = [], 0, len(tree["columns"]) ** -0.5
    for column in sorted(tree["columns"], key=lambda column: "knots" not in column):
        rows = (row + np.arange(_terms(column))[:, None]) * width
        hidden, row = np.arange(len(direct), width if layers else 0), row + len(rows)
        if "knots" in column:
            bends = ("curve", rows[1:], rows[1 : column["hidden_terms"]], fan * sizes["curve"])
            kinds = [("line", rows[:1], rows[:1], fan), bends]
        else:
            hidden = hidden[: max(2, sizes["most_level_weights"] // column["count"])]
            kinds = [("level", rows, rows, fan * sizes["level"])]
        for (kind, own, shared, size), role in product(kinds, ("location", "noise", "hidden")):
            own, lanes = (shared, hidden) if role == "hidden" else (own, lanes_of[role])
            if not (len(own) and len(lanes)):
                continue
            if role != "location":
                size, number = size * sizes[role], scale(sizes["spread"], (kind, role))
            elif column["role"] == "input" or kind == "line":
                floor = sizes["floor"] * (kind == "line" or (kind == "level" and len(rows) <= 6))
                size, number = size * sizes["direct"], scale(sizes["spread"], (kind, role), floor)
            else:
                size, number = sizes["group" if column["role"] == "group" else "drift"], scale(1.0)
            multiplier = size if role == "hidden" else size * head_sds[lanes]
            blocks.append([a.ravel() for a in np.broadcast_arrays(own + lanes, multiplier, number)])
    slots, multipliers, numbers = map(np.concatenate, zip(*blocks, strict=True))

    weights, fan = {"first.weight": _spread(multipliers, numbers)}, width**-0.5
    if layers:
        weights["first.bias"] = _spread(1.0)
    for name in (f"hidden.{layer}" for layer in range(layers)):
        weights[f"{name}.weight"] = _spread(sizes["dense"] * fan, scale(sizes["dense_spread"]))
        weights[f"{name}.bias"] = _spread(1.0)
    for head in heads:
        if layers:
            size = sizes["output"] * head["weight_sd"] * fan
            weights[f"{head['name']}.weight"] = _spread(size, scale(sizes["spread"]))
        weights[f"{head['name']}.bias"] = _spread(head["sd"], centre=head["centre"])
    return Tagged("network.Table.Prior", slots=slots, weights=weights, scales=tuple(scales))


def _spread(multiplier: Any, scale: Any = -1, centre: float = 0.0) -> Tagged:
    return Tagged("network.Table.Spread", multiplier=multiplier, scale=scale, centre=centre)
