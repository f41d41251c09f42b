"""Capped means against SciPy's integrals and sums."""

import numpy as np
import pytest
from scipy import special, stats

from posterity import PosterityError
from posterity._predictive import (
    Beta,
    Blend,
    Gamma,
    LogNormal,
    NegativeBinomial,
    Normal,
    Poisson,
    StudentT,
    ZeroInflated,
)
from posterity._predictive.capped import capped_mean
from posterity._predictive.sampled import Atoms

GAMMA, WIDE_GAMMA = stats.gamma(2, scale=1.5), stats.gamma(0.7, scale=10)
NOTHING = stats.randint(0, 1)
# Each component, and the laws that it mixes with their shares.
CASES = [
    (Normal(1, 2), [(1, stats.norm(1, 2))]),
    (StudentT(1, 2, 3), [(1, stats.t(3, 1, 2))]),
    (LogNormal(0.5, 1.2), [(1, stats.lognorm(1.2, scale=np.exp(0.5)))]),
    (Gamma(3, 2), [(1, GAMMA)]),
    (Beta(0.4, 5), [(1, stats.beta(2, 3))]),
    (Poisson(2.5), [(1, stats.poisson(2.5))]),
    (NegativeBinomial(3, 2), [(1, stats.nbinom(2, 0.4))]),
    (Atoms(np.arange(5.0).reshape(5, 1, 1, 1)), [(1, stats.randint(0, 5))]),
    (
        Blend(tuple(np.log([0.3, 0.7])), (Gamma(3, 2), Gamma(7, 0.7))),
        [(0.3, GAMMA), (0.7, WIDE_GAMMA)],
    ),
    (ZeroInflated(special.logit(0.2), Gamma(3, 2)), [(0.2, NOTHING), (0.8, GAMMA)]),
]


@pytest.mark.parametrize(("part", "laws"), CASES, ids=[type(part).__name__ for part, _ in CASES])
@pytest.mark.parametrize("cap", [-1, 0.6, 3])
def test_a_capped_mean_is_that_of_the_smaller_of_y_and_the_cap(part, laws, cap):
    def of(law):
        reached = law.support()[0] <= cap
        below = law.expect(ub=np.floor(cap) if hasattr(law, "pmf") else cap) if reached else 0
        return below + cap * law.sf(cap)

    expected = sum(share * of(law) for share, law in laws)
    assert capped_mean(part, cap).item() == pytest.approx(expected, rel=1e-6)


def test_a_capped_mean_is_finite_where_the_whole_mean_overflows():
    assert capped_mean(LogNormal(0, 40), 1).item() == pytest.approx(0.51, abs=0.001)


def test_a_law_with_no_mean_is_refused():
    with pytest.raises(PosterityError, match="above="):
        capped_mean(StudentT(0, 1, 1), 1)
