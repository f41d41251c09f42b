"""The stages of a Laplace approximation, to use on their own or to replace."""

from posterity._laplace.on_jax.evidence import log_evidence
from posterity._laplace.operator import Operator
from posterity._laplace.registry import register, register_solver
from posterity._laplace.structure import Diagonal, LowRank, Structure
from posterity._laplace.trained import operator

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
