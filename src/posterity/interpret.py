"""What a fit has learned, with its uncertainty. The results are data frames."""

from posterity._decisions.contrast import contrast
from posterity._decisions.effects import effect, importance
from posterity._decisions.explain import Explanation, explain
from posterity._decisions.first_layer import bends, nonlinearity

__all__ = ["Explanation", "bends", "contrast", "effect", "explain", "importance", "nonlinearity"]
