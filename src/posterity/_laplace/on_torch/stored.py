"""A module's tensors as the plain arrays that a model file holds."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from posterity._laplace.inputs import to_numpy
from posterity._model.adapters import check_arrays


def stored(tensor: Tensor) -> Any:
    """A complex tensor gets an axis for its two parts. A sparse one is (indices, values)."""
    if tensor.layout != torch.strided:
        sparse = tensor.to_sparse_coo().coalesce()
        return to_numpy(sparse.indices()), stored(sparse.values())
    return to_numpy(torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor)


def restore(module: nn.Module, tensors: Mapping[str, Tensor], saved: Mapping[str, Any]) -> None:
    """Put the saved values in place of the module's `tensors`."""
    sparse = {p for p, tensor in tensors.items() if tensor.layout != torch.strided}
    sparse &= {path for path, values in saved.items() if isinstance(values, tuple)}
    check_arrays(
        {path: _dense(values) for path, values in saved.items() if path not in sparse},
        {path: _dense(stored(tensor)) for path, tensor in tensors.items() if path not in sparse},
    )
    for path, tensor in tensors.items():
        values = torch.tensor(saved[path][1] if path in sparse else saved[path])
        values = torch.view_as_complex(values) if tensor.is_complex() else values
        values = values.to(tensor.device, tensor.dtype)
        if path in sparse:
            indices = torch.tensor(saved[path][0], device=tensor.device)
            values = torch.sparse_coo_tensor(indices, values, tensor.shape, check_invariants=True)
            owner, _, name = path.rpartition(".")
            values = values.coalesce().to_sparse(layout=tensor.layout)
            setattr(module.get_submodule(owner), name, values)
        else:  # Not `copy_`, since the entries of an expanded tensor share their memory.
            tensor.data = values


def _dense(values: Any) -> np.ndarray:
    """An empty stand-in for a sparse tensor, which then matches no dense one."""
    return np.empty(0) if isinstance(values, tuple) else values
