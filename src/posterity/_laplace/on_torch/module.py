"""A private copy of a PyTorch module, run as a function of named weights."""

import copy
import inspect
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from posterity._errors import PosterityError, warn
from posterity._laplace.inputs import Tree, count, each, to_numpy
from posterity._laplace.on_torch.copying import private_copy, unwrapped
from posterity._laplace.on_torch.running import running
from posterity._model.frameworks import inference_call, main_output


class Measured(NamedTuple):
    shape: tuple[int, ...]
    """Of one example's outputs."""
    largest: int
    """The size of one example's largest activation."""
    paired: bool
    """Whether the outputs are two tensors, which are stacked on axis 1."""


class Watch(TorchFunctionMode):
    """Notes the largest activation, and overrules any autocast within the module.

    Any mode also turns off the fused paths of transformers, which have no gradients and treat
    padding otherwise than training did.
    """

    def __init__(self, device: str, original: nn.Module | None = None) -> None:
        super().__init__()
        self.device, self.largest = device, 0
        held = [*original.named_parameters(), *original.named_buffers()] if original else []
        self.foreign = {id(tensor): path for path, tensor in held}

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if self.foreign:
            self._refuse_foreign([*args, *kwargs.values()])
        if torch.is_autocast_enabled(self.device):
            with torch.autocast(self.device, enabled=False):
                result = function(*args, **kwargs)
        else:
            result = function(*args, **kwargs)
        if isinstance(result, Tensor) and result._base is None and not result.is_sparse:
            self.largest = max(self.largest, result.numel())
        return result

    def _refuse_foreign(self, values: Any) -> None:
        """Before the operation runs, since it may be one that updates batch statistics."""
        for value in values:
            if isinstance(value, list | tuple):
                self._refuse_foreign(value)
            elif path := self.foreign.get(id(value)):
                raise PosterityError(
                    f"The module reaches {path} through a global variable or a wrapped function, "
                    "so a copy of it would still use the original. Call each layer through self."
                )


@dataclass(frozen=True, eq=False)
class Module:
    """The user's own may go on training, and is never touched."""

    own: nn.Module
    trainable: tuple[str, ...]

    @classmethod
    def copying(cls, module: Any) -> "Module":
        own = private_copy(unwrapped(module))
        if any(w.is_floating_point() and w.itemsize < 4 for w in own.parameters()):
            with torch.inference_mode(False):
                own.float()
        for part in own.modules():
            if isinstance(part, nn.Embedding | nn.EmbeddingBag):  # They alter only the gradient.
                part.sparse = part.scale_grad_by_freq = False
        free = {path: weight for path, weight in own.named_parameters() if weight.requires_grad}
        if others := [path for path, weight in free.items() if weight.is_complex()]:
            warn(f"Complex weights get no posterior, so {', '.join(others)} stay as trained.")
        return cls(own.requires_grad_(False), tuple(path for path in free if path not in others))

    @cached_property
    def tensors(self) -> dict[str, Tensor]:
        return {**dict(self.own.named_parameters()), **dict(self.own.named_buffers())}

    @property
    def like(self) -> Tensor:
        """A weight, for its device and type."""
        return self.tensors[self.trainable[0]]

    def tensor(self, values: Any) -> Tensor:
        """On the module's device; floats in its type. A tensor keeps its gradient."""
        values = values if isinstance(values, Tensor) else torch.from_numpy(np.array(values))
        values = values.clone() if values.is_inference() else values
        return values.to(self.like.device, self.like.dtype if values.is_floating_point() else None)

    def leaves(self, paths: Any) -> dict[str, Tensor]:
        """These weights, to be differentiated in."""
        return {path: self.tensors[path].detach().requires_grad_() for path in paths}

    def running(self, *, twice: bool = False) -> AbstractContextManager[None]:
        return running(self.like.device, twice=twice)

    def __call__(self, X: Tree, weights: Mapping[str, Tensor]) -> Tensor:
        return _outputs(self._result(X, weights))[0]

    def _result(self, X: Tree, weights: Mapping[str, Tensor], watch: Watch | None = None) -> Any:
        """What the module returns. Anything that it keeps on itself is dropped again."""
        args, kwargs = inference_call(self.own.forward, X)
        held = [vars(part) for part in self.own.modules()]
        held += [
            value
            for attributes in held
            for name, value in attributes.items()
            if type(value) in (list, dict) and name not in ("_parameters", "_modules")
        ]
        before = [copy.copy(container) for container in held]
        try:
            with watch or Watch(self.like.device.type):
                return torch.func.functional_call(self.own, dict(weights), args, kwargs)
        finally:
            for container, contents in zip(held, before, strict=True):
                container.clear()
                (container.extend if isinstance(container, list) else container.update)(contents)

    def loss(self, inputs: Tree, y: np.ndarray) -> float | None:
        """What a Hugging Face model returns as its loss, given these labels."""
        arguments = inspect.signature(self.own.forward).parameters
        if isinstance(inputs, np.ndarray):
            inputs = {next(iter(arguments), ""): inputs}
        if "labels" not in arguments or not isinstance(inputs, dict):
            return None
        try:
            with self.running():
                result = self._result(each(self.tensor, inputs | {"labels": y}), {})
        except (RuntimeError, ValueError, TypeError, IndexError):
            return None  # It wants other labels than these, so its loss says nothing about ours.
        loss = result.get("loss") if isinstance(result, Mapping) else getattr(result, "loss", None)
        return float(loss.detach()) if isinstance(loss, Tensor) and loss.numel() == 1 else None

    def measure(self, inputs: Tree, original: nn.Module | None = None) -> Measured:
        """Given the `original` of this copy, it also checks that the two share no tensor."""
        X = each(lambda leaf: self.tensor(leaf[[0, 0]]), inputs)
        watch = Watch(self.like.device.type, original)
        try:
            with self.running():
                outputs, paired = _outputs(self._result(X, {}, watch))
        except PosterityError:
            raise
        except Exception as error:  # the user's code may raise anything
            shapes = each(lambda leaf: f"{leaf.shape[1:]} of {leaf.dtype}", inputs)
            raise PosterityError(
                f"The module fails on examples of shape {shapes} ({type(error).__name__}: "
                f"{error}). Check the shape and type of X, and that examples lie on its first axis."
            ) from error
        if (shape := tuple(outputs.shape))[:1] != (2,):
            raise PosterityError(
                f"The module gives outputs shaped {shape} for two examples. Put the examples on "
                "the first axis of its inputs and outputs."
            )
        return Measured(shape[1:], watch.largest // 2, paired)

    def check_rows_apart(self, inputs: Tree) -> None:
        with self.running():
            X = each(self.tensor, inputs)
            together = to_numpy(self(X, {})).reshape(count(X), -1)[0]
            alone = to_numpy(self(each(lambda leaf: leaf[[0, 0]], X), {})).reshape(2, -1)[0]
        if not np.allclose(alone, together, 0, 1e-3 * np.abs(together).max() + 1e-6, True):
            raise PosterityError(
                "The module's outputs for one example change from one batch to the next. In eval "
                "mode it must be deterministic and keep examples apart: look for F.dropout without "
                "training=self.training, batch norm without running statistics, or batch_first."
            )


def _outputs(result: Any) -> tuple[Tensor, bool]:
    """One tensor, and whether it was made of a pair (mean, log sd)."""
    result = getattr(result, "logits", main_output(result))
    if isinstance(result, Tensor):
        return result, False
    tensors = isinstance(result, tuple | list) and all(isinstance(r, Tensor) for r in result)
    if tensors and len(result) == 2 and result[0].shape == result[1].shape and result[0].ndim:
        return torch.stack(list(result), 1), True
    raise PosterityError(
        f"The module returns a {type(result).__name__}. Wrap it in one that returns a single "
        'tensor, a pair (mean, log_sd) of one shape, or a dict with "logits".'
    )
