"""A private copy of a PyTorch module, run as a function of named weights."""

import copy
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode

from posterity._errors import PosterityError
from posterity._laplace.inputs import Tree, count, each, to_numpy
from posterity._model.frameworks import inference_call, main_output

# `functional_call` swaps a module's weights while it runs.
_ONE_AT_A_TIME = threading.RLock()


class Watch(TorchFunctionMode):
    """Notes the largest activation. Any mode also turns off the fused paths of transformers,
    which have no gradients and treat padding otherwise than training did."""

    largest = 0

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = function(*args, **kwargs or {})
        if isinstance(result, Tensor) and result._base is None:
            self.largest = max(self.largest, result.numel())
        return result


@dataclass(frozen=True, eq=False)
class Module:
    """The user's own may go on training, and is never touched."""

    own: nn.Module
    trainable: tuple[str, ...]

    @classmethod
    def copying(cls, module: Any) -> "Module":
        while isinstance(module, nn.DataParallel | nn.parallel.DistributedDataParallel):
            module = module.module
        module = getattr(module, "_orig_mod", module)  # from torch.compile
        if not isinstance(module, nn.Module) or isinstance(module, torch.jit.ScriptModule):
            raise PosterityError(
                f"Expected a torch.nn.Module, not a {type(module).__name__}. Pass the module "
                "itself, and not its TorchScript."
            )
        held = (value for part in module.modules() for value in vars(part).values())
        computed = {id(v): v.detach() for v in held if isinstance(v, Tensor) and not v.is_leaf}
        with torch.inference_mode(False):
            own = copy.deepcopy(module, computed).eval()
            if any(weight.itemsize < 4 for weight in own.parameters()):
                own.float()
        for part in own.modules():
            if isinstance(part, nn.Embedding | nn.EmbeddingBag):  # They alter only the gradient.
                part.sparse = part.scale_grad_by_freq = False
        trainable = tuple(path for path, weight in own.named_parameters() if weight.requires_grad)
        return cls(own.requires_grad_(False), trainable)

    @cached_property
    def tensors(self) -> dict[str, Tensor]:
        return {**dict(self.own.named_parameters()), **dict(self.own.named_buffers())}

    @property
    def like(self) -> Tensor:
        """A weight, for its device and type."""
        return next(self.own.parameters())

    def tensor(self, values: Any) -> Tensor:
        """On the module's device; floats in its type. A tensor keeps its gradient."""
        values = values if isinstance(values, Tensor) else torch.from_numpy(np.array(values))
        values = values.clone() if values.is_inference() else values
        return values.to(self.like.device, self.like.dtype if values.is_floating_point() else None)

    def leaves(self, paths: Any) -> dict[str, Tensor]:
        """These weights, to be differentiated in."""
        return {path: self.tensors[path].detach().requires_grad_() for path in paths}

    @contextmanager
    def running(self, *, twice: bool = False) -> Iterator[None]:
        """With gradients and full precision; `twice` also admits vmap and second derivatives."""
        with ExitStack() as stack:
            for context in (_ONE_AT_A_TIME, torch.inference_mode(False), torch.enable_grad()):
                stack.enter_context(context)
            stack.enter_context(torch.autocast(self.like.device.type, enabled=False))
            if self.like.is_cuda:  # cuDNN rounds to ten bits, and has no gradient of an idle RNN.
                stack.enter_context(torch.backends.cudnn.flags(enabled=False))
            if twice:
                stack.enter_context(sdpa_kernel(SDPBackend.MATH))
            yield

    def __call__(
        self, X: Tree, weights: Mapping[str, Tensor], watch: Watch | None = None
    ) -> Tensor:
        args, kwargs = inference_call(self.own.forward, X)
        with watch or Watch():
            result = torch.func.functional_call(self.own, dict(weights), args, kwargs)
        result = getattr(result, "logits", main_output(result))
        if not isinstance(result, Tensor):
            raise PosterityError(
                f"The module returns a {type(result).__name__}. Wrap it in one that returns a "
                'single tensor, or a dict with "logits".'
            )
        return result

    def measure(self, inputs: Tree) -> tuple[tuple[int, ...], int]:
        """The shape of one example's outputs, and its largest activation."""
        X, watch = each(lambda leaf: self.tensor(leaf[[0, 0]]), inputs), Watch()
        try:
            with self.running():
                shape = tuple(self(X, {}, watch).shape)
        except PosterityError:
            raise
        except Exception as error:  # the user's code may raise anything
            shapes = each(lambda leaf: f"{leaf.shape[1:]} of {leaf.dtype}", inputs)
            raise PosterityError(
                f"The module fails on examples of shape {shapes} ({type(error).__name__}: "
                f"{error}). Check the shape and type of X, and that examples lie on its first axis."
            ) from error
        if shape[:1] != (2,):
            raise PosterityError(
                f"The module gives outputs shaped {shape} for two examples. Put the examples on "
                "the first axis of its inputs and outputs."
            )
        return shape[1:], watch.largest // 2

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
