"""How targets arise from a network's outputs: one file a likelihood, which describes itself."""

import importlib
import pkgutil

from posterity._families.base import LIKELIHOODS, Family, Likelihood, Link, Support, as_family
from posterity._families.bernoulli import Bernoulli
from posterity._families.beta import Beta
from posterity._families.binomial import Binomial
from posterity._families.categorical import Categorical
from posterity._families.custom import Custom
from posterity._families.gamma import Gamma
from posterity._families.gaussian import Gaussian
from posterity._families.heads import Head, Heads, Role
from posterity._families.hurdle import Hurdle
from posterity._families.location_scale import LocationScale
from posterity._families.lognormal import LogNormal
from posterity._families.mixture import Mixture
from posterity._families.negative_binomial import NegativeBinomial
from posterity._families.ordinal import Ordinal
from posterity._families.poisson import Poisson
from posterity._families.positive_mixture import PositiveMixture
from posterity._families.scaling import Scaling
from posterity._families.student_t import StudentT
from posterity._families.zero_inflated import ZeroInflated

# A file here registers its likelihood, so a new one need not be listed anywhere.
for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")

__all__ = [
    "LIKELIHOODS",
    "Bernoulli",
    "Beta",
    "Binomial",
    "Categorical",
    "Custom",
    "Family",
    "Gamma",
    "Gaussian",
    "Head",
    "Heads",
    "Hurdle",
    "Likelihood",
    "Link",
    "LocationScale",
    "LogNormal",
    "Mixture",
    "NegativeBinomial",
    "Ordinal",
    "Poisson",
    "PositiveMixture",
    "Role",
    "Scaling",
    "StudentT",
    "Support",
    "ZeroInflated",
    "as_family",
]
