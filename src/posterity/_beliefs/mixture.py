from posterity._beliefs.stacked import Stacked as Mixture

__all__ = ["Mixture"]
