"""Functions from outside PyTorch, with their gradients."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import torch
from torch import Tensor

from posterity._laplace.inputs import to_numpy


class Symmetric(torch.autograd.Function):
    """Rows times a symmetric matrix, which a NumPy function applies."""

    @staticmethod
    def forward(context: Any, rows: Tensor, times: Callable[[np.ndarray], np.ndarray]) -> Tensor:
        context.times = times
        return torch.from_numpy(times(to_numpy(rows)))

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:  # type: ignore[override]
        return Symmetric.apply(gradient, context.times), None


class ThroughJax(torch.autograd.Function):
    """A likelihood's mean, which is written in JAX alone."""

    @staticmethod
    def forward(context: Any, values: Tensor, function: Callable[[Any], Any]) -> Tensor:
        with jax.enable_x64(values.dtype == torch.float64):
            result, context.pull = jax.vjp(function, jax.numpy.asarray(to_numpy(values)))
        context.dtype = result.dtype
        return torch.from_numpy(np.array(result)).to(values)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        with jax.enable_x64(gradient.dtype == torch.float64):
            (pulled,) = context.pull(to_numpy(gradient).astype(context.dtype))
        return torch.from_numpy(np.array(pulled)).to(gradient), None
