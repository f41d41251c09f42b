"""What a fit has learned, with its uncertainty. Each function returns a data frame."""

from posterity._workflow.effects import effect, importance
from posterity._workflow.first_layer import bends, nonlinearity

__all__ = ["bends", "effect", "importance", "nonlinearity"]
