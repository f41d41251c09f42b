"""What a new process imports, and what it finds in the compilation cache."""

from scale.scale_cases import python

TWO_COMMANDS_AND_A_FIT = """
import jax
from posterity._cli.running import guarded

def command():
    jax.clear_caches()
    jax.jit(lambda x: x + 1)(1.0)

sys.stderr = sys.stdout
guarded(command)()
[entry] = Path(os.environ["JAX_COMPILATION_CACHE_DIR"]).glob("*lambda*")
cut = entry.read_bytes()[:100]
entry.write_bytes(cut)
guarded(command)()
assert len(entry.read_bytes()) > len(cut)

fit()
print(sorted({"optax", "blackjax", "scipy.stats", "sklearn", "matplotlib"} & set(sys.modules)))
"""


def test_a_cut_cache_entry_is_mended_quietly_and_a_fit_imports_nothing_heavy(tmp_path):
    cache = {
        "JAX_COMPILATION_CACHE_DIR": str(tmp_path),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }
    with python(TWO_COMMANDS_AND_A_FIT, **cache) as process:
        assert process.stdout.read() == "[]\n"
    assert process.returncode == 0
