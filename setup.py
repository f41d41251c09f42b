"""The one compiled part. Everything else about the package is in pyproject.toml."""

import sysconfig
from glob import glob

from setuptools import Extension, setup

# The kernel is opened by ctypes and calls nothing of Python's, so one build serves every version.
# Free-threaded Pythons have no stable ABI under which to say so.
one_build = not sysconfig.get_config_var("Py_GIL_DISABLED")

kernel = Extension(
    "posterity._native._kernel",
    sources=sorted(glob("src/posterity/_native/c/*.c")),
    depends=sorted(glob("src/posterity/_native/c/*.h")),
    # The last two undo flags that Python was built with. The instruction set is chosen at run time.
    extra_compile_args=[
        *("-O3", "-std=gnu11", "-fno-math-errno", "-ffp-contract=fast", "-pthread", "-Wno-psabi"),
        *("-fstrict-overflow", "-g0"),
    ],
    extra_link_args=["-pthread"],
    libraries=["m"],
    py_limited_api=one_build,
    # Without a compiler the install goes on, and fits run on JAX.
    optional=True,
)

setup(
    ext_modules=[kernel], options={"bdist_wheel": {"py_limited_api": "cp311"}} if one_build else {}
)
