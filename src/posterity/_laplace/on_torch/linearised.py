"""A PyTorch module at fixed weights. Passes run on its device, and return NumPy arrays."""

import math
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from posterity._codec import OwnCode, Tagged, fields_of, loads, saved_as
from posterity._errors import PosterityError
from posterity._families import Heads
from posterity._laplace.batches import Batches
from posterity._laplace.inputs import Form, Tree, count, each, leaves, signature, take, to_numpy
from posterity._laplace.jacobian import (
    Jacobian,
    JacobianBlock,
    layer_block,
    output_block,
    plain_block,
)
from posterity._laplace.linearised import Cost, squeezed
from posterity._laplace.memory import WORKING_NUMBERS
from posterity._laplace.on_torch.bridges import Symmetric, ThroughJax
from posterity._laplace.on_torch.graph import Graph
from posterity._laplace.on_torch.module import Module
from posterity._laplace.subset import Subset, choose_subset
from posterity._model.adapters import check_answers, check_arrays, nudged

Array = np.ndarray

_MOST_ROWS = 512


@saved_as("torch.Point", without=["module", "heads", "_measured"])
@dataclass(frozen=True, eq=False)
class OnTorch:
    """A `Linearised`."""

    module: Module
    form: Form
    heads: Heads = field(default_factory=Heads)
    subset: Subset = field(default_factory=lambda: Subset({}, {}))
    channels_first: bool = False
    factored: frozenset[str] = frozenset()
    """The weights that are layers or biases. It is settled once, so that all tiles agree."""
    _measured: dict[Any, tuple[tuple[int, ...], int]] = field(default_factory=dict, repr=False)
    _costs: dict[Any, Cost] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def of(cls, network: Any, params: Any, inputs: Tree, ragged: bool) -> Self:
        """A lone array becomes floats, or a column, if that is all that the module takes."""
        if params is not None:
            raise PosterityError("A PyTorch module holds its own weights. Leave params= out.")
        module = Module.copying(network)
        if not module.trainable:
            raise PosterityError(
                "Every weight of the module has requires_grad=False, which means frozen. Call "
                "requires_grad_() on the layers that should get a posterior."
            )
        dtype = to_numpy(module.like.new_zeros(0)).dtype
        trials = [
            each(lambda a: a.astype(dtype) if a.dtype.kind == "f" else a, take(inputs, slice(3)))
        ]
        if isinstance(inputs, np.ndarray):
            floats = inputs[:3].astype(dtype)
            trials += [floats, floats[:, None]][: 1 + (inputs.ndim == 1)]
        errors = []
        for trial in trials:
            try:
                measured = {signature(trial): module.measure(trial)}
            except PosterityError as error:
                errors.append(error)
            else:
                return cls(module, Form.like(trial, ragged), _measured=measured)
        raise errors[0]

    @cached_property
    def weights(self) -> dict[str, Array]:
        return {path: to_numpy(self.module.tensors[path]) for path in self.module.trainable}

    def output_shape(self, inputs: Tree) -> tuple[int, ...]:
        return self._measure(inputs)[0]

    def reading(self, heads: Heads, channels_first: bool, subset: Any, batches: Batches) -> Self:
        first = next(iter(batches)).inputs
        probe = take(first, np.arange(3) % count(first))
        point = replace(self, heads=heads, channels_first=channels_first)
        shapes = {path: weight.shape for path, weight in self.weights.items()}
        self.module.check_rows_apart(probe)
        with self.module.running():
            chosen = choose_subset(subset, shapes, lambda: point._graph(probe, shapes).last_layer())
            graph = point._graph(probe, chosen.shapes)
            last = {path for path in graph.layers if graph.gives_outputs(path, heads.width)}
            inner = graph.factors([path for path in graph.layers if path not in last], 3)
        return replace(point, subset=chosen, factored=frozenset([*last, *inner]))

    def check(self, inputs: Tree) -> None:
        self._measure(inputs)

    def cost(self, inputs: Tree) -> Cost:
        if (key := signature(inputs)) not in self._costs:
            (shape, largest), width = self._measure(inputs), self.heads.width
            with self.module.running():
                graph = self._graph(take(inputs, np.array([0, 0])), self.subset.shapes)
            numbers, outputs = 4 * largest + math.prod(shape) * width, math.prod(shape)
            for path, weight in graph.weights.items():
                if (
                    path not in self.factored
                    or path not in graph.layers
                    or path in self.subset.indices
                ):
                    numbers += outputs * weight.numel()
                elif not graph.gives_outputs(path, width):
                    results = sum(use.shape.numel() for use in graph.layers[path]) // 2
                    numbers += results * (outputs + 4 + 9 * (weight.ndim > 2))
            self._costs[key] = Cost.of(numbers, 2 * WORKING_NUMBERS, _MOST_ROWS)
        return self._costs[key]

    def outputs(self, inputs: Tree, shifts: Array) -> Array:
        module, found = self.module, []
        with module.running():
            moves = self._arrays(shifts)
            for i in range(len(shifts)):
                weights = {path: module.tensors[path] + move[i] for path, move in moves.items()}
                found.append(self._rows(each(module.tensor, inputs), weights))
        return to_numpy(torch.stack(found)).astype(float)

    def jacobian(self, inputs: Tree) -> tuple[Array, Jacobian]:
        width, blocks = self.heads.width, dict[str, JacobianBlock]()
        with self.module.running():
            graph = self._graph(inputs, self.factored)
            outputs = to_numpy(graph.outputs).astype(float)
            for path, (use, *_) in graph.layers.items():
                if graph.gives_outputs(path, width):
                    given = None if use.kind == "bias" else to_numpy(use.inputs())
                    blocks[path] = output_block(len(outputs), width, given, use.input_axis)
            inner = [path for path in graph.layers if path not in blocks]
            for path, (gradients, given) in graph.factors(inner, count(inputs)).items():
                use, size = graph.layers[path][0], self.weights[path].size
                if given is None:
                    blocks[path] = plain_block(to_numpy(gradients.sum(2)), width)
                else:
                    factors = to_numpy(gradients.contiguous()), to_numpy(given.contiguous())
                    blocks[path] = layer_block(*factors, width, use.kind, use.input_axis, size)
        if rest := [path for path in self.subset.shapes if path not in blocks]:
            for path, gradients in self._gradients(each(self.module.tensor, inputs), rest).items():
                blocks[path] = plain_block(to_numpy(gradients), width)
        return outputs, Jacobian.of([blocks[path] for path in self.subset.shapes], self.subset)

    def product(self, inputs: Tree, vectors: Array, middle: Array, slope: Array | None) -> Array:
        module, found = self.module, []
        with module.running(twice=True):
            weights, moves = module.leaves(self.subset.shapes), self._arrays(vectors)
            outputs = self._rows(each(module.tensor, inputs), weights)
            # Jᵀu is linear in u, so its gradient in u gives J v without forward mode.
            u = torch.zeros_like(outputs) if slope is None else module.tensor(slope)
            pulled = _grad(outputs, [*weights.values()], u.requires_grad_(), create_graph=True)
            curvature = module.tensor(middle)
            for i in range(len(vectors)):
                along = sum((p * v[i]).sum() for p, v in zip(pulled, moves.values(), strict=True))
                (moved,) = _grad(along, [u])
                total = (outputs * (curvature @ moved[..., None])[..., 0]).sum()
                parts = _grad(total if slope is None else total + along, [*weights.values()])
                found.append(dict(zip(weights, map(to_numpy, parts), strict=True)))
        return np.array([self.subset.flatten(one) for one in found])

    def function(self, shift: Array, mean: Callable[[Any], Any]) -> Callable[[Any], Tensor]:
        def drawn(X: Any) -> Tensor:
            (X, one), moves = self._given(X), self._arrays(shift)
            wanted = _wants_gradient(X)
            with self.module.running(twice=True):
                weights = self.module.leaves(moves)
                u = torch.zeros_like(outputs := self._rows(X, weights), requires_grad=True)
                pulled = _grad(outputs, [*weights.values()], u, create_graph=True)
                along = sum((p * v).sum() for p, v in zip(pulled, moves.values(), strict=True))
                moved = outputs + _grad(along, [u], create_graph=wanted)[0]
                values = squeezed(ThroughJax.apply(moved, mean), one)
            return values if wanted else values.detach()

        return drawn

    def mean_and_variance(self, X: Any, times: Callable[[Array], Array]) -> tuple[Tensor, Tensor]:
        (X, one), subset = self._given(X), self.subset
        wanted = _wants_gradient(X)
        with self.module.running(twice=True):
            mean, found = self._rows(X, {}), self._gradients(X, [*subset.shapes], wanted)
            flat = {path: values.reshape(mean.numel(), -1).cpu() for path, values in found.items()}
            rows = torch.hstack([v[:, subset.indices.get(p, slice(None))] for p, v in flat.items()])
            variance = (rows * Symmetric.apply(rows.double(), times)).sum(1).to(mean).view_as(mean)
        mean, variance = (squeezed(v if wanted else v.detach(), one) for v in (mean, variance))
        return mean, variance

    def _saved_form(self) -> Tagged:
        return fields_of(
            self,
            tensors={path: to_numpy(tensor) for path, tensor in self.module.tensors.items()},
            trainable=self.module.trainable,
            factored=sorted(self.factored),
            answers=self._answers(),
        )

    def _answers(self) -> Array:
        """Outputs by which the module's code is recognised; none if it refuses made-up inputs."""
        module = self.module
        try:
            module.measure(self.form.example)
        except PosterityError:
            return np.empty(0)
        with module.running():
            weights = {
                path: module.tensor(nudged(self.weights[path])) for path in self.subset.shapes
            }
            return to_numpy(module(each(module.tensor, self.form.example), weights))

    def _measure(self, inputs: Tree) -> tuple[tuple[int, ...], int]:
        if (key := signature(inputs)) not in self._measured:
            self._measured[key] = self.module.measure(inputs)
        return self._measured[key]

    def _rows(self, X: Tree, weights: Mapping[str, Tensor]) -> Tensor:
        """(rows, width)"""
        outputs, width = self.module(X, weights), self.heads.width
        if self.channels_first:
            outputs = outputs.reshape(count(X), width, -1).swapaxes(1, 2)
        return outputs.reshape(-1, width)

    def _graph(self, inputs: Tree, paths: Any) -> Graph:
        weights = self.module.leaves(paths)
        return Graph(self._rows(each(self.module.tensor, inputs), weights), weights)

    def _arrays(self, flat: Array) -> dict[str, Tensor]:
        return {path: self.module.tensor(v) for path, v in self.subset.unflatten(flat).items()}

    def _given(self, X: Any) -> tuple[Tree, bool]:
        def converted(like: Array, leaf: Any) -> Tensor:
            tensor = self.module.tensor(leaf)
            return tensor.to(self.module.like.dtype) if like.dtype.kind == "f" else tensor

        return self.form.as_rows(X, converted)

    def _gradients(self, X: Tree, paths: list[str], in_inputs: bool = False) -> dict[str, Tensor]:
        """(examples, outputs, *a weight's shape); one example at a time where `vmap` fails."""

        def one(weights: dict[str, Tensor], x: Tree) -> Tensor:
            return self._rows(each(lambda leaf: leaf[None], x), weights).ravel()

        with self.module.running(twice=True), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "There is a performance drop")
            weights = {path: self.module.tensors[path].detach() for path in paths}
            try:
                found = torch.func.vmap(torch.func.jacrev(one), (None, 0))(weights, X)
                return {path: found[path] for path in paths}
            except RuntimeError:
                weights = self.module.leaves(paths)
            rows = [
                _grad(output, [*weights.values()], create_graph=in_inputs)
                for i in range(count(X))
                for output in one(weights, each(lambda leaf: leaf[i], X))  # noqa: B023
            ]
        stacked = (
            torch.stack(part).unflatten(0, (count(X), -1)) for part in zip(*rows, strict=True)
        )
        return dict(zip(paths, stacked, strict=True))


def _grad(value: Any, of: list[Tensor], seed: Tensor | None = None, **options: bool) -> Any:
    """With zeros for what the value does not depend on."""
    if not value.requires_grad:
        return [torch.zeros_like(one) for one in of]
    return torch.autograd.grad(value, of, seed, True, materialize_grads=True, **options)


def _wants_gradient(X: Tree) -> bool:
    return torch.is_grad_enabled() and any(leaf.requires_grad for leaf in leaves(X))


@loads("torch.Point")
def _load(
    own: OwnCode,
    tensors: dict[str, Array],
    trainable: list[str],
    factored: list[str],
    answers: Array,
    **fields: Any,
) -> OnTorch:
    module = Module.copying(own.need("network")).own
    module = Module(module.to(torch.tensor(tensors[trainable[0]]).dtype), tuple(trainable))
    check_arrays(tensors, module.tensors)
    with torch.inference_mode(False):
        for path, tensor in module.tensors.items():
            tensor.copy_(torch.tensor(tensors[path]))
    point = OnTorch(module, factored=frozenset(factored), **fields)
    check_answers(answers, point._answers())
    return point
