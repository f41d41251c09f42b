"""What a prediction expects, whether its target is numbers or classes."""

import numpy as np

from posterity._predictive.component import Array
from posterity._predictive.predictive import Predictive


def expectations(pred: Predictive) -> Array:
    """``(rows, targets or classes)``: the mean of y, or each class's probability."""
    return pred.mean.reshape(len(pred), -1) if pred.classes is None else pred.probs


def output_draws(pred: Predictive, output: int) -> Array:
    """``(draws, rows)``: the same under each draw, for one target or class."""
    # The copy lets go of the chunk's other outputs, which may be hundreds of classes.
    return np.concatenate([means[..., output].copy() for means in pred._means()], axis=1)
