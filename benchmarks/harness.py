"""What the benchmarks share: peers' environments, fresh processes, and tables for the manual.

A benchmark starts a worker script with `run_worker`. The script reads `settings()` and ends with
`report(...)`. It may import this module in any environment, so only the standard library is used.

    laplax = Peer("laplax", ("laplax",))
    runs = [run_worker("benchmarks/workers/x.py", {"seed": s}, peer=laplax) for s in range(3)]
    rows = [["laplax", mean_se([run["wall"] for run in runs])]]
    write_table("x", ["", "seconds"], rows, peers=[laplax])
"""

import json
import math
import os
import platform
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
PEERS = ROOT / ".peers"
RESULTS = ROOT / "build" / "benchmarks"

_SETTINGS, _RESULT = "BENCHMARK_SETTINGS", "BENCHMARK_RESULT"
_VERSIONS = """
import importlib.metadata, sys
print(*(f"{name} {importlib.metadata.version(name)}" for name in sys.argv[1:]), sep=", ")
"""


@dataclass(frozen=True)
class Peer:
    """Another library, installed from PyPI under .peers/NAME. Never a dependency of ours."""

    name: str
    requirements: tuple[str, ...]
    python: str | None = None
    """Such as "3.12". By default, the version that runs the benchmark."""

    def interpreter(self) -> Path:
        """The environment's Python. The environment is made if it is missing or out of date."""
        folder = PEERS / self.name
        python, stamp = folder / "bin" / "python", folder / "requirements.json"
        wanted = json.dumps([self.python, self.requirements])
        if python.exists() and stamp.exists() and stamp.read_text() == wanted:
            return python
        print(f"Installing {' '.join(self.requirements)} in {folder}", file=sys.stderr)
        base = _find_python(self.python) if self.python else sys.executable
        shutil.rmtree(folder, ignore_errors=True)
        # Byte-compiling now keeps it out of the peer's first timed run.
        if uv := shutil.which("uv"):
            create = [uv, "venv", "--quiet", "--python", base, str(folder)]
            install = [uv, "pip", "install", "--quiet", "--compile-bytecode", "-p", str(python)]
        else:
            create = [base, "-m", "venv", str(folder)]
            install = [str(python), "-m", "pip", "install", "--quiet"]
        subprocess.run(create, check=True)
        subprocess.run([*install, *self.requirements], check=True)
        stamp.write_text(wanted)
        return python

    def versions(self) -> str:
        names = [_package_name(requirement) for requirement in self.requirements]
        return versions(names, self.interpreter())


def _package_name(requirement: str) -> str:
    return requirement.translate(str.maketrans(dict.fromkeys("[<>=!~@;", " "))).split()[0]


def _find_python(version: str) -> str:
    candidates = [shutil.which(f"python{version}")]
    if pyenv := shutil.which("pyenv"):
        root = subprocess.run([pyenv, "root"], capture_output=True, text=True).stdout.strip()
        candidates += map(str, sorted(Path(root).glob(f"versions/{version}.*/bin/python")))
    for candidate in filter(None, candidates):
        # A pyenv shim is on PATH even where its version is not active, and then fails.
        ask = [candidate, "-c", "import sys; print(sys.executable)"]
        if (answer := subprocess.run(ask, capture_output=True, text=True)).returncode == 0:
            return answer.stdout.strip()
    raise SystemExit(f"This peer needs Python {version}. Put python{version} on PATH.")


def run_worker(
    script: str | Path,
    settings: Mapping[str, Any] | None = None,
    *,
    peer: Peer | None = None,
    cores: int | None = None,
    env: Mapping[str, str] | None = None,
) -> dict[str, Any]:
    """Run a script in a fresh process with empty compilation caches, on the first `cores` cores.

    Returns what the script reported, and for the whole process, imports included: `wall` and
    `cpu` in seconds, and `peak_mb` of resident memory.
    """
    python = peer.interpreter() if peer else sys.executable
    inherited = None if peer else os.environ.get("PYTHONPATH")
    with tempfile.TemporaryDirectory() as scratch:
        result, log = Path(scratch, "result.json"), Path(scratch, "log.txt")
        variables = {k: v for k, v in os.environ.items() if not k.startswith(("JAX_", "XLA_"))}
        variables |= {
            "JAX_ENABLE_COMPILATION_CACHE": "false",
            "NUMBA_CACHE_DIR": f"{scratch}/numba",
            "PYTENSOR_FLAGS": f"base_compiledir={scratch}/pytensor",
            "PYTHONPATH": os.pathsep.join(filter(None, [str(ROOT), inherited])),
            _SETTINGS: json.dumps(dict(settings or {}), default=str),
            _RESULT: str(result),
            **(env or {}),
        }
        started = time.perf_counter()
        with open(log, "wb") as output:
            process = subprocess.Popen(
                [str(python), "-P", str(ROOT / script)],
                env=variables,
                stdout=output,
                stderr=subprocess.STDOUT,
                preexec_fn=None if cores is None else lambda: _pin(cores),
            )
            _, status, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode or not result.exists():
            tail = log.read_text(errors="replace")[-4000:]
            raise RuntimeError(f"{script} gave no result (status {process.returncode}):\n{tail}")
        return {
            "wall": wall,
            "cpu": usage.ru_utime + usage.ru_stime,
            "peak_mb": usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10),
            **json.loads(result.read_text()),
        }


def kept(name: str, run: Callable[[], dict[str, Any]], *, reuse: bool) -> dict[str, Any]:
    """The result of one part of a long benchmark, saved under build/benchmarks as it finishes."""
    path = RESULTS / f"{name}.json"
    if not (reuse and path.exists()):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(run()))
    result = json.loads(path.read_text())
    figures = (f"{k} {v:.4g}" for k, v in result.items() if isinstance(v, float))
    print(f"{name}: {', '.join(figures)}", file=sys.stderr, flush=True)
    return result


def _pin(cores: int) -> None:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])


def settings() -> dict[str, Any]:
    """In a worker: what `run_worker` was given."""
    return json.loads(os.environ[_SETTINGS])


def report(**values: Any) -> None:
    """In a worker: hand numbers, lists and arrays back to `run_worker`."""
    # Linux counts the parent's memory at the fork in ru_maxrss, but not in VmHWM.
    status = Path("/proc/self/status")
    for line in status.read_text().splitlines() if status.exists() else ():
        if line.startswith("VmHWM"):
            values.setdefault("peak_mb", int(line.split()[1]) / 2**10)
    Path(os.environ[_RESULT]).write_text(json.dumps(values, default=lambda x: x.tolist()))


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def hardware() -> str:
    processor, info = platform.processor() or platform.machine(), Path("/proc/cpuinfo")
    for line in info.read_text().splitlines() if info.exists() else ():
        if line.startswith("model name"):
            processor = line.split(":", 1)[1].strip()
            break
    return f"{available_cores()} cores of {processor}"


def versions(packages: Sequence[str], python: str | Path = sys.executable) -> str:
    ask = [str(python), "-c", _VERSIONS, *packages]
    return subprocess.run(ask, capture_output=True, text=True, check=True).stdout.strip()


def mean_se(values: Iterable[float], digits: int = 2) -> str:
    """The mean ± its standard error, or the value alone if there is only one."""
    values = [float(value) for value in values]
    mean = f"{statistics.fmean(values):,.{digits}f}"
    if len(values) == 1 or not all(map(math.isfinite, values)):
        return mean
    return f"{mean} ± {statistics.stdev(values) / math.sqrt(len(values)):,.{digits}f}"


def command() -> str:
    """The command that is running, with DIR in place of the data's folder."""
    spec, words = sys.modules["__main__"].__spec__, [w for w in sys.argv[1:] if w != "--resume"]
    words = [
        "DIR" if previous == "--data" else "--data=DIR" if word.startswith("--data=") else word
        for previous, word in zip(["", *words], words, strict=False)
    ]
    module = spec.name if spec else f"benchmarks.{Path(sys.argv[0]).stem}"
    return shlex.join(["python", "-m", module, *words])


def write_results(name: str, text: str, *, publish: bool = True, root: Path = ROOT) -> None:
    """Print `text`, and put it between `<!-- results: NAME -->` and `<!-- end -->` in the manual.

    A trial run, which must not replace the manual's figures, passes `publish=False`.
    """
    print(f"\n{name}\n\n{text}", flush=True)
    if not publish:
        return
    start, end = f"<!-- results: {name} -->", "<!-- end -->"
    for page in [root / "README.md", *sorted(root.glob("docs/**/*.md"))]:
        before, found, rest = page.read_text(encoding="utf-8").partition(start)
        old, closed, after = rest.partition(end)
        # Without this check a forgotten end would swallow the page up to the next table's.
        if found and closed and "<!-- results:" not in old:
            page.write_text(f"{before}{start}\n\n{text}\n\n{end}{after}", encoding="utf-8")
            return
    raise SystemExit(f"No page of the manual has the line {start} followed by {end}.")


def write_table(
    name: str,
    header: Sequence[str],
    rows: Iterable[Sequence[Any]],
    *,
    note: str = "",
    peers: Iterable[Peer] = (),
    packages: Sequence[str] = ("jax",),
    run_by: str | None = None,
    publish: bool = True,
) -> None:
    """`write_results` for a Markdown table.

    Under it go `note`, the command (`run_by`, or else this one), the hardware and the versions.
    """
    lines = [header, ["---"] * len(header), *rows]
    table = "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)
    used = filter(None, [hardware(), versions(packages), *(peer.versions() for peer in peers)])
    footer = f"`{run_by or command()}` on {'; '.join(used)}."
    text = "\n\n".join(filter(None, [table, note, footer]))
    write_results(name, text, publish=publish)
