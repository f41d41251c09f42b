import os
import shutil
import tempfile

import jax
from hypothesis import settings

jax.config.update("jax_numpy_rank_promotion", "raise")

settings.register_profile("quick", derandomize=True, max_examples=30, deadline=None, database=None)
settings.load_profile("quick")


def pytest_configure(config):
    """Compiling is most of the suite's time, so the processes of one run share their programs."""
    if "JAX_COMPILATION_CACHE_DIR" in os.environ:
        return
    folder = tempfile.mkdtemp(prefix="posterity-tests-")
    config.add_cleanup(lambda: shutil.rmtree(folder, ignore_errors=True))
    options = {"jax_compilation_cache_dir": folder, "jax_persistent_cache_min_compile_time_secs": 0}
    for name, value in options.items():
        os.environ[name.upper()] = str(value)
        jax.config.update(name, value)
