"""The stages of a Laplace approximation, to use on their own or to replace."""

from posterity._curvature.differentiable import log_evidence
from posterity._curvature.operator import Operator
from posterity._curvature.registry import register, register_solver
from posterity._curvature.structure import Diagonal, LowRank, Structure
from posterity._curvature.trained import operator

__all__ = [
    "Diagonal",
    "LowRank",
    "Operator",
    "Structure",
    "log_evidence",
    "operator",
    "register",
    "register_solver",
]
