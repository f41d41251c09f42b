"""A PyTorch module at fixed weights. Passes run on its device, and return NumPy arrays."""

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from posterity._codec import OwnCode, Tagged, fields_of, loads, saved_as
from posterity._errors import PosterityError
from posterity._families import Heads
from posterity._laplace import fingerprints
from posterity._laplace.batches import Batches
from posterity._laplace.inputs import Form, Tree, count, each, leaves, signature, take, to_numpy
from posterity._laplace.jacobian import Factors
from posterity._laplace.layout import LastLayer, Layout
from posterity._laplace.linearised import Linearised, tile_of
from posterity._laplace.memory import WORKING_NUMBERS
from posterity._laplace.on_torch.bridges import Symmetric, ThroughJax
from posterity._laplace.on_torch.copying import unwrapped
from posterity._laplace.on_torch.graph import Graph
from posterity._laplace.on_torch.module import Measured, Module
from posterity._laplace.on_torch.stored import restore, stored
from posterity._laplace.subset import choose_subset
from posterity._model.adapters import check_answers, nudged

Array = np.ndarray

_MOST_ROWS = 512


@saved_as("torch.Point", without=["module", "heads", "memory_gb", "saves_frozen", "_measured"])
@dataclass(frozen=True, eq=False)
class OnTorch(Linearised):
    module: Module
    factored: frozenset[str] = frozenset()
    """The weights that are layers or biases. It is settled once, so that all tiles agree."""
    _measured: dict[Any, Measured] = field(default_factory=dict, repr=False)

    xp = torch

    @classmethod
    def of(cls, network: Any, params: Any, inputs: Tree, ragged: bool, y: Array) -> Self:
        """A lone array becomes floats, or a column, if that is all that the module takes. A dict
        gains the labels if the module needs them, as one with a decoder does."""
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
        elif isinstance(inputs, dict) and np.isfinite(y[:3]).all():
            trials.append(trials[0] | {"labels": y[:3].astype(np.int64)})
        errors = []
        for trial in trials:
            try:
                measured = {signature(trial): module.measure(trial, unwrapped(network))}
            except PosterityError as error:
                errors.append(error)
            else:
                return cls(module, form=Form.like(trial, ragged), _measured=measured)
        raise errors[0]

    @cached_property
    def weights(self) -> dict[str, Array]:
        return {path: to_numpy(self.module.tensors[path]) for path in self.module.trainable}

    @property
    def fixed_rows(self) -> dict[str, int]:
        paths = {id(tensor): path for path, tensor in self.module.tensors.items()}
        return {
            paths[id(part.weight)]: part.padding_idx
            for part in self.module.own.modules()
            if getattr(part, "padding_idx", None) is not None
            and id(getattr(part, "weight", None)) in paths
        }

    def output_shape(self, inputs: Tree) -> tuple[int, ...]:
        return self._measure(inputs).shape

    def last_layer(self, inputs: Tree) -> LastLayer:
        module, measured = self.module, self._measure(inputs)
        with module.running():
            weights = module.leaves(p for p, t in module.tensors.items() if _is_weight(t))
            graph = Graph(
                module(each(module.tensor, take(inputs, np.array([0, 0]))), weights), weights
            )
        widths, windows = graph.channels()
        return LastLayer(
            widths, windows or (not widths and len(measured.shape) > 2), measured.paired
        )

    def own_loss(self, inputs: Tree, y: Array) -> float | None:
        return self.module.loss(inputs, y)

    def reading(self, heads: Heads, layout: Layout, subset: Any, batches: Batches) -> Self:
        first = next(iter(batches)).inputs
        probe = take(first, np.arange(3) % count(first))
        point = replace(self, heads=heads, layout=layout)
        shapes = {path: weight.shape for path, weight in self.weights.items()}
        self.module.check_rows_apart(probe)
        with self.module.running():
            chosen = choose_subset(subset, shapes, lambda: point._graph(probe, shapes).last_layer())
            graph = point._graph(probe, chosen.shapes)
            last = {path for path in graph.layers if graph.gives_outputs(path, heads.width)}
            seed = torch.randn(3, 1, graph.outputs.numel() // 3, generator=torch.Generator())
            inner = graph.factors([path for path in graph.layers if path not in last], seed)
        return replace(point, subset=chosen, factored=frozenset([*last, *inner]))

    def check(self, inputs: Tree) -> None:
        self._measure(inputs)

    def footprint(self, inputs: Tree, paths: Sequence[str], seeds: int) -> int:
        (shape, largest, _), width = self._measure(inputs), self.heads.width
        with self.module.running():
            graph = self._graph(take(inputs, np.array([0, 0])), paths)
        numbers = 4 * largest + math.prod(shape) * width * (not self.sketched)
        for path, weight in graph.weights.items():
            if path not in self.factored or path not in graph.layers or path in self.subset.indices:
                numbers += seeds * weight.numel()
            elif self.sketched or not graph.gives_outputs(path, width):
                results = sum(use.shape.numel() for use in graph.layers[path]) // 2
                numbers += results * (seeds + 4 + 9 * (weight.ndim > 2))
        return numbers

    def _tile(self, numbers: int) -> int:
        return tile_of(numbers, 2 * WORKING_NUMBERS, _MOST_ROWS)

    def outputs(self, inputs: Tree, shifts: Array) -> Array:
        module, found = self.module, []
        with module.running():
            moves = self._arrays(shifts)
            for i in range(len(shifts)):
                weights = {path: module.tensors[path] + move[i] for path, move in moves.items()}
                found.append(self._rows(each(module.tensor, inputs), weights))
        return to_numpy(torch.stack(found)).astype(float)

    def factors(
        self, inputs: Tree, paths: Sequence[str], seeds: Array, tile: int
    ) -> tuple[Array, dict[str, Factors]]:
        module, width, examples = self.module, self.heads.width, count(inputs)
        with module.running():
            given = module.tensor(seeds).expand(examples, -1, -1)
            graph = self._graph(inputs, [path for path in paths if path in self.factored])
            found = {
                path: use.factors(given.unflatten(2, (-1, width)), examples)
                for path, (use, *_) in graph.layers.items()
                if graph.gives_outputs(path, width)
            }
            found |= graph.factors([path for path in graph.layers if path not in found], given)
            if rest := [path for path in paths if path not in found]:
                for path, plain in self._pulled(each(module.tensor, inputs), rest, given).items():
                    found[path] = Factors(to_numpy(plain).reshape(*given.shape[:2], 1, -1))
        return to_numpy(graph.outputs).astype(float), found

    def tangents(self, inputs: Tree, moves: Mapping[str, Array], tile: int) -> tuple[Array, Array]:
        outputs, tangents = self._own_tangents(each(self.module.tensor, inputs), moves)
        return to_numpy(outputs).astype(float), to_numpy(tangents)

    def product(self, inputs: Tree, vectors: Array, middle: Array, slope: Array | None) -> Array:
        module, found = self.module, []
        with module.running(twice=True):
            weights, moves = module.leaves(self.subset.shapes), self._arrays(vectors)
            outputs = self._rows(each(module.tensor, inputs), weights)
            at = torch.zeros_like(outputs) if slope is None else module.tensor(slope)
            push, curvature = _pushing(outputs, weights, at), module.tensor(middle)
            for move in zip(*moves.values(), strict=True):
                moved, along = push(move)
                total = (outputs * (curvature @ moved[..., None])[..., 0]).sum()
                parts = _grad(total if slope is None else total + along, [*weights.values()])
                found.append(dict(zip(weights, map(to_numpy, parts), strict=True)))
        return np.array([self.subset.flatten(one) for one in found])

    def _own_array(self, like: Array, values: Any) -> Tensor:
        tensor = self.module.tensor(values)
        return tensor.to(self.module.like.dtype) if like.dtype.kind == "f" else tensor

    def _own_weights(self, network: Any) -> Mapping[str, Any]:
        return (
            network if isinstance(network, Mapping) else dict(unwrapped(network).named_parameters())
        )

    def _less(self, weight: Tensor, other: Array) -> Tensor:
        return weight - torch.from_numpy(other).to(weight.device)

    def _own_tangents(self, X: Tree, moves: Mapping[str, Array]) -> tuple[Tensor, Tensor]:
        module, wanted = self.module, _wants_gradient(X)
        with module.running(twice=True):
            weights = module.leaves(moves)
            outputs = self._rows(each(module.tensor, X), weights)
            push = _pushing(outputs, weights, torch.zeros_like(outputs), wanted)
            each_move = zip(*map(module.tensor, moves.values()), strict=True)
            tangents = torch.stack([push(move)[0] for move in each_move])
        return outputs if wanted else outputs.detach(), tangents

    def _gradients(self, X: Tree) -> tuple[Tensor, dict[str, Tensor]]:
        wanted = _wants_gradient(X)
        with self.module.running():
            outputs = self._rows(X := each(self.module.tensor, X), {})
            seeds = torch.eye(outputs.numel() // count(X)).to(outputs).expand(count(X), -1, -1)
            found = outputs, self._pulled(X, [*self.subset.shapes], seeds, wanted)
        return found if wanted else each(Tensor.detach, found)

    def _quadratic(self, rows: Tensor, times: Callable[[Array], Array]) -> Tensor:
        precise = rows.cpu().double()
        return (precise * Symmetric.apply(precise, times)).sum(1).to(rows)

    def _through_jax(self, function: Callable[[Any], Any], values: Tensor) -> Tensor:
        return ThroughJax.apply(values, function)

    def _saved_form(self) -> Tagged:
        tensors = {path: stored(tensor) for path, tensor in self.module.tensors.items()}
        frozen = {p for p, tensor in self.module.tensors.items() if _is_weight(tensor)}
        frozen = set() if self.saves_frozen else frozen - set(self.subset.shapes)
        tensors, left_out = fingerprints.split(tensors, tensors.keys() - frozen)
        return fields_of(
            self,
            tensors=tensors,
            left_out=left_out,
            trainable=self.module.trainable,
            factored=sorted(self.factored),
            answers=self._answers(),
        )

    def _answers(self, original: Any = None) -> Array:
        """Outputs by which the module's code is recognised; none if it refuses made-up inputs."""
        module = self.module
        try:
            module.measure(self.form.example, original)
        except PosterityError:
            return np.empty(0)
        with module.running():
            weights = {
                path: module.tensor(nudged(self.weights[path])) for path in self.subset.shapes
            }
            return to_numpy(module(each(module.tensor, self.form.example), weights))

    def _measure(self, inputs: Tree) -> Measured:
        if (key := signature(inputs)) not in self._measured:
            self._measured[key] = self.module.measure(inputs)
        return self._measured[key]

    def _rows(self, X: Tree, weights: Mapping[str, Tensor]) -> Tensor:
        """(rows, width)"""
        return self.layout.by_position(self.module(X, weights), self.heads.width, torch)

    def _graph(self, inputs: Tree, paths: Any) -> Graph:
        weights = self.module.leaves(paths)
        return Graph(self._rows(each(self.module.tensor, inputs), weights), weights)

    def _arrays(self, flat: Array) -> dict[str, Tensor]:
        return {path: self.module.tensor(v) for path, v in self.subset.unflatten(flat).items()}

    def _pulled(
        self, X: Tree, paths: list[str], seeds: Tensor, in_inputs: bool = False
    ) -> dict[str, Tensor]:
        """(examples, seeds, *a weight's shape); one example at a time where `vmap` fails."""

        def one(weights: dict[str, Tensor], x: Tree) -> Tensor:
            return self._rows(each(lambda leaf: leaf[None], x), weights).ravel()

        def pulled(x: Tree, seeds: Tensor) -> dict[str, Tensor]:
            return torch.func.vmap(torch.func.vjp(lambda w: one(w, x), weights)[1])(seeds)[0]

        with self.module.running(twice=True), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "There is a performance drop")
            weights = {path: self.module.tensors[path].detach() for path in paths}
            try:
                return torch.func.vmap(pulled)(X, seeds)
            except RuntimeError:
                weights, rows = self.module.leaves(paths), []
            for i in range(count(X)):
                outputs = one(weights, take(X, i))
                rows += [
                    _grad(outputs, [*weights.values()], seed, create_graph=in_inputs)
                    for seed in seeds[i]
                ]
        stacked = (
            torch.stack(part).unflatten(0, (count(X), -1)) for part in zip(*rows, strict=True)
        )
        return dict(zip(paths, stacked, strict=True))


def _pushing(
    outputs: Tensor, weights: Mapping[str, Tensor], u: Tensor, in_inputs: bool = False
) -> Callable[[Sequence[Tensor]], tuple[Tensor, Any]]:
    """A function from v to J v and u · J v.

    Jᵀu is linear in u, so the gradient of v · Jᵀu in u is J v. Unlike forward mode, this runs only
    the layers after the chosen weights again, and nearly every operation supports it.
    """
    pulled = _grad(outputs, [*weights.values()], u.requires_grad_(), create_graph=True)

    def push(move: Sequence[Tensor]) -> tuple[Tensor, Any]:
        along = sum((part * v).sum() for part, v in zip(pulled, move, strict=True))
        return _grad(along, [u], create_graph=in_inputs)[0], along

    return push


def _grad(value: Any, of: list[Tensor], seed: Tensor | None = None, **options: bool) -> Any:
    """With zeros for what the value does not depend on."""
    if not value.requires_grad:
        return [torch.zeros_like(one) for one in of]
    return torch.autograd.grad(value, of, seed, True, materialize_grads=True, **options)


def _is_weight(tensor: Tensor) -> bool:
    return isinstance(tensor, torch.nn.Parameter) and tensor.is_floating_point()


def _wants_gradient(X: Tree) -> bool:
    return torch.is_grad_enabled() and any(leaf.requires_grad for leaf in leaves(X))


@loads("torch.Point")
def _load(
    own: OwnCode,
    tensors: dict[str, Array],
    trainable: list[str],
    factored: list[str],
    answers: Array,
    left_out: Mapping[str, str] | None = None,
    **fields: Any,
) -> OnTorch:
    network, left_out = unwrapped(own.need("network")), left_out or {}
    copied = Module.copying(network)
    first = next(tensors[path] for path in trainable if path in tensors)
    with torch.inference_mode(False):
        copied.own.double() if first.dtype == np.float64 else copied.own.float()
        held = copied.tensors
        fingerprints.check(
            left_out, {path: stored(held[path]) for path in left_out if path in held}
        )
        restore(copied.own, {path: t for path, t in held.items() if path not in left_out}, tensors)
    point = OnTorch(Module(copied.own, tuple(trainable)), factored=frozenset(factored), **fields)
    check_answers(answers, point._answers(network))
    return point
