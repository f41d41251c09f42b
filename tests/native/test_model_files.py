"""A doctored model file predicts or gets a clear error. `test_builds` repeats it under ASan."""

import pytest
from native.doctored import ROWS, SAVED, doctored_trees, predicts

import posterity as po
from posterity._io import storage


def test_any_one_change_predicts_or_is_refused(tmp_path):
    assert po.load(SAVED).posterior_._belief._predictor is not None
    refused = {what[:-1] for what, tree in doctored_trees() if not predicts(tree, tmp_path / "m")}
    network = ("model", "network")
    assert {("positions",), (*network, "width"), (*network, "columns", 2, "count")} <= refused


@pytest.mark.parametrize("field", ["width", "layers"])
@pytest.mark.parametrize("value", [2, 32, 2**31])
def test_a_network_that_does_not_fit_its_draws_is_refused_on_opening(tmp_path, field, value):
    tree = storage.read(SAVED)
    tree["posterior"]["belief"]["model"]["network"][field] = value
    storage.write(tmp_path / "m", tree)
    with pytest.raises(po.PosterityError):
        po.load(tmp_path / "m")


def test_more_levels_in_the_encoder_than_in_the_network_look_up_the_spare_row(tmp_path):
    tree = storage.read(SAVED)
    levels = tree["encoder"]["coders"]["colour"]["levels"]
    levels += [f"z{number:03}" for number in range(500)]
    storage.write(tmp_path / "m", tree)
    near, far = po.load(tmp_path / "m").predict(ROWS.iloc[[0, 0]].assign(colour=["z000", "z499"]))
    assert near == far
