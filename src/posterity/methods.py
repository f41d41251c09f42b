"""Inference methods with their options. Where the defaults will do, pass a method's name."""

from posterity._inference.mclmc import MCLMC
from posterity._inference.nuts import NUTS

__all__ = [
    "MCLMC",
    "NUTS",
]
