import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

import posterity as po

pytestmark = pytest.mark.sweep

# The checks fit some thirty shapes, each compiled anew, so they get the smallest model there is.
SMALL = {
    "method": po.methods.MCLMC(chains=1, steps=400, draws=10),
    "network": po.Linear(),
}
EXCEPTIONS = {
    "check_sample_weight_equivalence_on_dense_data": (
        "Weights and repeated rows give the same likelihood, but other Monte Carlo draws."
    ),
}


@pytest.mark.filterwarnings("ignore::posterity.PosterityWarning")
@parametrize_with_checks(
    [po.BayesianRegressor(**SMALL), po.BayesianClassifier(**SMALL)],
    expected_failed_checks=lambda estimator: EXCEPTIONS,
)
def test_scikit_learn_check(estimator, check):
    check(estimator)
