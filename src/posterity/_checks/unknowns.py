"""Weights and scales of many draws, in NumPy, so that a diagnosis compiles nothing."""

import numpy as np

from posterity._beliefs.draws import Draws
from posterity._checks.diagnosis import Table

Named = dict[str, np.ndarray]


def weights_and_scales(draws: Draws) -> tuple[Named, Named]:
    """Normal weights, and everything positive, each shaped (draws, entries).

    A scale that the sampler integrates out is taken at its mean precision given the weights. The
    basis weights of a GP are left without their spectral factor.
    """
    layout, flat = draws.bound.density.layout, draws.flat
    z = {site.name: flat[:, layout.slices[site.name]] for site in layout.sites}
    scales = {s.name: s.prior._typical * np.exp(z[s.name].astype(float)) for s in layout.positives}
    for scale in layout.integrated:
        users, squares = layout._users(scale), np.zeros((len(flat), scale.size))
        for site in users:
            terms = z[site.name].reshape(-1, *site.shape) ** 2
            if site.prior.per and site.spec and site.spec.input_axis is not None:
                terms = np.moveaxis(terms, 1 + site.spec.input_axis % len(site.shape), 1)
            squares += terms.reshape(len(flat), scale.size, -1).sum(axis=2)
        shape = scale.prior.shape + sum(site.size for site in users) / scale.size / 2
        scales[scale.name] = np.sqrt((scale.prior.rate + squares / 2) / shape)
    weights = {}
    for site in layout.normals:
        factor = site.gain
        if not site.prior.centered and site.scale is None:
            factor = factor * site.prior.sd
        elif not site.prior.centered and site.scale is not None:
            scale_of = site.spread(np.arange(scales[site.scale].shape[1]))
            factor = factor * scales[site.scale][:, np.broadcast_to(scale_of, site.shape).ravel()]
        weights[site.name] = site.prior.mean + factor * z[site.name]
    return weights, scales


def what_diverges(draws: Draws, diverging: np.ndarray) -> Table:
    """Scales, noise and each layer's total absolute weight, in divergent draws and in others."""
    diverging = np.asarray(diverging, bool).ravel()
    if diverging.all() or not diverging.any() or len(diverging) != len(draws.flat):
        return {}
    weights, scales = weights_and_scales(draws)
    layers = {name: values for name, values in weights.items() if values.shape[1] > 1} or weights
    columns = {f"total |{name}|": np.abs(values).sum(axis=1) for name, values in layers.items()}
    for name, values in scales.items():
        many = values.shape[1] > 1
        columns |= {f"{name}[{i}]" if many else name: one for i, one in enumerate(values.T)}
    values = np.array(list(columns.values()), float)
    logs = np.log(np.maximum(values, 1e-300))
    gap = logs[:, diverging].mean(axis=1) - logs[:, ~diverging].mean(axis=1)
    difference = gap / np.maximum(logs.std(axis=1), 1e-12)
    order, names = np.argsort(-np.abs(difference)), list(columns)
    return {
        "quantity": [names[index] for index in order],
        "divergent": np.median(values[:, diverging], axis=1)[order],
        "other": np.median(values[:, ~diverging], axis=1)[order],
        "difference": difference[order],
    }
