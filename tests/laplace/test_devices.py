import os
import subprocess
import sys
from pathlib import Path

SCRIPT = """
import jax
import numpy as np
from laplace import laplace_cases as cases

import posterity as po

assert jax.local_device_count() == 2
options = {"params": cases.PARAMS, "noise_sd": cases.NOISE}
operator = po.curvature.operator(cases.net, cases.X, cases.Y, **options)
np.testing.assert_allclose(operator @ cases.THETA, cases.GGN @ cases.THETA, 1e-3)
expected = cases.kernel(cases.GGN + 2 * np.eye(27))
np.testing.assert_allclose(cases.on_net().kernel(cases.X_NEW), expected, atol=1e-4)
with jax.enable_x64():
    np.testing.assert_allclose(cases.on_net().kernel(cases.X_NEW), expected, atol=1e-10)
"""


def test_rows_on_two_devices_give_the_dense_answer_in_float32_and_float64():
    env = os.environ | {"JAX_NUM_CPU_DEVICES": "2", "JAX_PLATFORMS": "cpu"}
    tests = Path(__file__).parent.parent
    done = subprocess.run([sys.executable, "-c", SCRIPT], env=env, cwd=tests, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
