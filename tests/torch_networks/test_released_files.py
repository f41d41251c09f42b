"""Released model files of PyTorch modules open with the predictions that they were saved with."""

import pytest
from release.test_saved_models import FILES, WITHOUT_TORCH, assert_opens_as_recorded, name_of


@pytest.mark.parametrize("path", [path for path in FILES if path not in WITHOUT_TORCH], ids=name_of)
def test_a_released_file_predicts_as_it_did(path, tmp_path):
    assert_opens_as_recorded(path, tmp_path)
