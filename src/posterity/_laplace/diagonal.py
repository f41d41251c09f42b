"""The diagonal of the curvature: every weight on its own."""

import numpy as np

from posterity._laplace.full import note_negative
from posterity._laplace.operator import Operator
from posterity._laplace.structure import Diagonal, Structure


def numbers(operator: Operator) -> int:
    return 4 * operator.size


def build(operator: Operator, rank: int | None) -> Structure:
    values = operator.diagonal()
    note_negative(operator, values)
    return Diagonal(np.maximum(values, 0))
