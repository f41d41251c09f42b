"""Inference methods with their options. Where the defaults will do, pass a method's name."""

from posterity._inference.advi import ADVI, FullRankADVI
from posterity._inference.laplace import Laplace
from posterity._inference.map import MAP, MAPEnsemble
from posterity._inference.mclmc import MCLMC
from posterity._inference.nuts import NUTS
from posterity._inference.pathfinder import Pathfinder
from posterity._inference.sgmcmc import SGMCMC

__all__ = [
    "ADVI",
    "MAP",
    "MCLMC",
    "NUTS",
    "SGMCMC",
    "FullRankADVI",
    "Laplace",
    "MAPEnsemble",
    "Pathfinder",
]
