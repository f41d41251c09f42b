import numpy as np
from numpy.testing import assert_allclose
from scipy import special, stats

from posterity._predictive import student


def test_the_fast_cdf_matches_scipy_to_seven_digits_far_into_the_tail():
    df = 2 + np.concatenate([[0], np.logspace(-3, 6, 40)])[:, None, None]
    sizes = np.concatenate([[0, np.inf, 1e200], np.logspace(-4, 4, 500)])
    t = np.broadcast_to(np.concatenate([-sizes, sizes])[:, None], (len(df), 2 * len(sizes), 1))
    cdf, density = student.cdf_and_density(df, t)
    assert_allclose(cdf, special.stdtr(df, t), rtol=1e-7, atol=1e-300)
    assert_allclose(density[:, -500:], stats.t.pdf(t[:, -500:], df), rtol=1e-7, atol=1e-300)
