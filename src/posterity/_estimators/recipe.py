"""The default fit: the network and the method's settings, from the table's size and the effort."""

from dataclasses import dataclass
from typing import Any

from posterity._inference.base import Method
from posterity._inference.mclmc import MCLMC
from posterity._inference.registry import as_method
from posterity._model.networks import MLP, Linear
from posterity._model.specs import choose


@dataclass(frozen=True)
class Effort:
    chains: int
    steps: int
    draws: int


EFFORTS = {
    "quick": Effort(chains=4, steps=3000, draws=50),
    "default": Effort(chains=8, steps=10_000, draws=50),
    "thorough": Effort(chains=16, steps=40_000, draws=50),
}


def default_network(rows: int, outputs: int) -> MLP:
    return MLP((16, 16))


def default_method(method: Method | str, effort: str, rows: int) -> Method:
    level = choose("effort", effort, EFFORTS)
    if method not in ("auto", "mclmc"):
        return as_method(method)
    return MCLMC(
        chains=level.chains,
        steps=level.steps,
        draws=level.draws,
        energy_error=0.002,
        warm_start=3000,
        explore=True,
    )


def noise_may_vary(method: Method | str, network: Any) -> bool:
    """Whether the noise gets a head of its own. Around a single optimum it would overfit."""
    name = method if isinstance(method, str) else method._name
    return name not in ("map", "map_ensemble", "laplace") and not isinstance(network, Linear)
