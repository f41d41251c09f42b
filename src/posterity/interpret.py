"""What a fit has learned, with its uncertainty. Each function returns a data frame."""

from posterity._decisions.contrast import contrast
from posterity._decisions.effects import effect, importance
from posterity._decisions.first_layer import bends, nonlinearity

__all__ = ["bends", "contrast", "effect", "importance", "nonlinearity"]
