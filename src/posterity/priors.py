"""Priors for weights (`Normal`) and for scales and other positive quantities (the rest)."""

from posterity._priors import GammaPrecision, HalfNormal, InverseGamma, LogNormal, Normal

__all__ = ["GammaPrecision", "HalfNormal", "InverseGamma", "LogNormal", "Normal"]
