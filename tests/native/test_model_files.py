"""A doctored model file predicts or gets a clear error. `make sanitize` watches it too."""

import pytest
from native.doctored import ROWS, SAVED, at, changed, doctored_trees, predicts, saved_tree, write

import posterity as po

NETWORKS = {2: ("model", "network"), 3: ("bound", "model", "network")}


@pytest.mark.parametrize("version", [pytest.param(2, marks=pytest.mark.sweep), 3])
def test_any_one_change_predicts_or_is_refused(tmp_path, version):
    assert po.load(SAVED).posterior_._belief._predictor is not None
    trees, network = doctored_trees(version), NETWORKS[version]
    refused = {what[:-1] for what, tree in trees if not predicts(tree, tmp_path / "m")}
    assert {("positions",), (*network, "width"), (*network, "columns", 2, "count")} <= refused


@pytest.mark.parametrize("version", NETWORKS)
@pytest.mark.parametrize("field", ["width", "layers"])
@pytest.mark.parametrize("value", [2, 32, 2**31])
def test_a_network_that_does_not_fit_its_draws_is_refused(tmp_path, version, field, value):
    tree = changed(saved_tree(version), ("posterior", "belief", *NETWORKS[version], field), value)
    with pytest.raises(po.PosterityError):
        po.load(write(tree, tmp_path / "m"))


def test_more_levels_in_the_encoder_than_in_the_network_look_up_the_spare_row(tmp_path):
    tree = saved_tree()
    at(tree, ("encoder", "coders", "colour", "levels")).extend(f"z{n:03}" for n in range(500))
    rows = ROWS.iloc[[0, 0]].assign(colour=["z000", "z499"])
    near, far = po.load(write(tree, tmp_path / "m")).predict(rows)
    assert near == far
