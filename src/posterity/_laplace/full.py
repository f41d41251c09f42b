"""Exact curvature, and its diagonal."""

import numpy as np

from posterity._findings.laplace import NegativeCurvature
from posterity._laplace.operator import Operator
from posterity._laplace.structure import Diagonal, LowRank, Structure, eigh, of_root, resolved


def numbers(operator: Operator) -> int:
    rank = operator._most_rank
    return 5 * rank**2 + (0 if rank == operator.size else 2 * rank * (operator.size - rank // 2))


def build(operator: Operator, rank: int | None) -> Structure:
    """Decomposed on the side of the rows or of the weights, whichever is smaller."""
    if operator._most_rank == operator.size:
        values, vectors = eigh(operator.dense())
        note_negative(operator, values)
        return LowRank(*resolved(values, vectors))
    stacked, filled = np.empty((operator._most_rank, operator.size)), 0
    for root in operator._roots():
        for rows in root.matrices():
            rows = rows[rows.any(axis=1)]  # Positions without a label have no place.
            stacked[filled : filled + len(rows)] = rows
            filled += len(rows)
    return of_root(stacked[:filled])


def diagonal(operator: Operator, rank: int | None) -> Structure:
    values = operator.diagonal()
    note_negative(operator, values)
    return Diagonal(np.maximum(values, 0))


def note_negative(operator: Operator, values: np.ndarray) -> None:
    if count := int((values < -1e-5 * np.abs(values).max(initial=0)).sum()):
        found = NegativeCurvature(directions=count, least=float(values.min()))
        operator._findings.append(found)
