import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

import posterity as po

pytestmark = pytest.mark.sweep

EXCEPTIONS = {
    "check_sample_weight_equivalence_on_dense_data": (
        "Weights and repeated rows give the same likelihood, but other Monte Carlo draws."
    ),
}


@pytest.mark.filterwarnings("ignore::posterity.PosterityWarning")
@parametrize_with_checks(
    [po.BayesianRegressor(effort="quick"), po.BayesianClassifier(effort="quick")],
    expected_failed_checks=lambda estimator: EXCEPTIONS,
)
def test_scikit_learn_check(estimator, check):
    check(estimator)
