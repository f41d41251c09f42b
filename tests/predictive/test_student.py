import numpy as np
from scipy import special

from posterity._predictive import student


def test_the_fast_cdf_matches_scipy_to_seven_digits_far_into_the_tail():
    df = 2 + np.concatenate([[0], np.logspace(-3, 6, 40)])[:, None, None]
    sizes = np.concatenate([[0, np.inf, 1e200], np.logspace(-4, 4, 500)])
    t = np.broadcast_to(np.concatenate([-sizes, sizes])[:, None], (len(df), 2 * len(sizes), 1))
    np.testing.assert_allclose(student.cdf(df, t), special.stdtr(df, t), rtol=1e-7)
