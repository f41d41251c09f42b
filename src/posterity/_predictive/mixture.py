from posterity._predictive.marginals import Marginals as Mixture

__all__ = ["Mixture"]
