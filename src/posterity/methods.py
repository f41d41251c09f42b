"""Inference methods with their options. Where the defaults will do, pass a method's name."""

from posterity._methods.advi import ADVI, FullRankADVI
from posterity._methods.laplace import Laplace
from posterity._methods.map import MAP, MAPEnsemble
from posterity._methods.mclmc import MCLMC
from posterity._methods.nuts import NUTS
from posterity._methods.pathfinder import Pathfinder
from posterity._methods.sgmcmc import SGMCMC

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
