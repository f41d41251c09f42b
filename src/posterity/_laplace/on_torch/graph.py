"""What a module did with its weights, read from the autograd graph of one batch.

Unlike hooks on modules, the graph shows the layers inside attention and in functional code, and
shows when a weight is also used in some other way.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd.graph import GradientEdge

from posterity._laplace.inputs import to_numpy
from posterity._laplace.jacobian import Factors

Node = Any

_WEIGHT_SLOTS = {"MmBackward0": 1, "AddmmBackward0": 2, "ConvolutionBackward0": 1}
_BIAS_SLOTS = {"AddmmBackward0": (0,), "ConvolutionBackward0": (2,), "AddBackward0": (0, 1)}
_RESHAPES = ("View", "UnsafeView", "ReshapeAlias", "Squeeze", "Unsqueeze", "Alias", "Clone")


class LayerUse(NamedTuple):
    kind: str
    """A "product", "window" (a convolution), "lookup" or "bias"."""
    node: Node
    result: Node
    """Where its gradient is read: the node, or the sum that spreads it over the batch."""
    input_axis: int = 0

    @property
    def shape(self) -> torch.Size:
        return torch.Size(self.result._input_metadata[0].shape)

    def by_place(self, gradients: Tensor) -> Tensor:
        """(outputs, *the result's shape) as (outputs, places of all examples, its outputs)."""
        if self.node.name() == "ConvolutionBackward0":
            gradients = gradients.movedim(2, -1)
        gradients = gradients.reshape(len(gradients), -1, gradients.shape[-1])
        if self.kind == "lookup" and 0 <= (padding := self.node._saved_padding_idx) < 2**62:
            gradients = gradients * (self.inputs() != padding)[:, None]  # That row is fixed.
        return gradients

    def factors(self, gradients: Tensor, examples: int) -> Factors:
        """Of the layer that gives the outputs, whose gradients are the seeds themselves."""
        inputs = None if self.kind == "bias" else self.inputs().unflatten(0, (examples, -1))
        return Factors(to_numpy(gradients), to_numpy(inputs), self.kind, self.input_axis)

    def inputs(self) -> Tensor:
        """(places of all examples, its inputs), or the rows looked up."""
        node = self.node
        if self.kind == "lookup":
            return node._saved_indices.expand(self.shape[:-1]).reshape(-1)
        if self.kind == "product":
            return (node._saved_self if node.name() == "MmBackward0" else node._saved_mat1).detach()
        sizes = node._saved_weight.shape[2:]
        strides, padding, gaps = (
            (values * len(sizes))[: len(sizes)]
            for values in (node._saved_stride, node._saved_padding, node._saved_dilation)
        )
        ends = [amount for amount in reversed(padding) for _ in range(2)]
        windows = torch.nn.functional.pad(node._saved_input.detach(), ends)
        for axis, (size, stride, gap) in enumerate(zip(sizes, strides, gaps, strict=True), 2):
            windows = windows.unfold(axis, gap * (size - 1) + 1, stride)[..., ::gap]
        return windows.movedim(1, len(sizes) + 1).flatten(len(sizes) + 1).flatten(0, -2)


class Graph:
    def __init__(self, outputs: Tensor, weights: Mapping[str, Tensor]) -> None:
        self.outputs, self.weights = outputs, weights
        self._paths = {id(weight): path for path, weight in weights.items()}
        self._readers: dict[Node, list[tuple[Node, int]]] = defaultdict(list)
        pending = [outputs.grad_fn] if outputs.grad_fn else []
        while pending:
            node = pending.pop()
            for slot, source in _sources(node):
                if source not in self._readers:
                    pending.append(source)
                self._readers[source].append((node, slot))
        self.layers: dict[str, list[LayerUse]] = {}
        """The weights that are used as layers or biases, and in no other way."""
        for node in self._readers:
            if path := self._path(node):
                found = list(self._uses(node, weights[path], False))
                uses = [use for use in found if use]
                if uses == found and len({(use.kind, use.input_axis) for use in uses}) == 1:
                    self.layers[path] = uses

    def last_layer(self) -> frozenset[str]:
        """The weights that reach the output without passing through another layer."""
        return frozenset(filter(None, map(self._path, self._last_nodes())))

    def _last_nodes(self) -> set[Node]:
        found, pending = set(), [self.outputs.grad_fn] if self.outputs.grad_fn else []
        while pending:
            if (node := pending.pop()) in found:
                continue
            found.add(node)
            sources = dict(_sources(node))
            slot = _WEIGHT_SLOTS.get(node.name(), -1)
            if slot in sources and self._is_weight(sources[slot]):
                sources.pop(slot - 1, None)  # the layer's input
            pending += sources.values()
        return found

    def channels(self) -> tuple[frozenset[int], bool]:
        """The widths of the last layers, and whether they are convolutions."""
        layers = {node for node in self._last_nodes() if node.name() in _WEIGHT_SLOTS}
        windows = {node for node in layers if node.name() == "ConvolutionBackward0"}
        widths = (node._input_metadata[0].shape[1 if node in windows else -1] for node in layers)
        return frozenset(widths), bool(windows)

    def gives_outputs(self, path: str, width: int) -> bool:
        """Whether this layer's result is the network's, so that no gradient need be taken."""
        (use, *others), node = self.layers[path], self.outputs.grad_fn
        if others or use.shape[-1] != width or use.shape.numel() != self.outputs.numel():
            return False
        while node is not None and node is not use.result:
            sources = [source for _, source in _sources(node)]
            if node.name() == "AddBackward0" and node._saved_alpha == 1:
                sources = [source for source in sources if not self._path(source)]
            elif not node.name().startswith(_RESHAPES):
                return False
            node = sources[0] if len(sources) == 1 else None
        alone = len(self._readers.get(node, ())) <= 1
        return node is not None and alone and use.node.name() in ("MmBackward0", *_PLAIN_SUMS)

    def factors(self, paths: list[str], seeds: Tensor) -> dict[str, Factors]:
        """From a backward pass for each of the `seeds` (examples, count, an example's outputs).

        A layer is left out unless its places can be shown to belong to one example each.
        """
        results = list(dict.fromkeys(use.result for path in paths for use in self.layers[path]))
        if not results:
            return {}
        flat, edges = self.outputs.reshape(len(seeds), -1), [GradientEdge(n, 0) for n in results]
        seeds = seeds.to(flat)
        mixing = torch.randn(seeds.shape[:2], generator=torch.Generator().manual_seed(0)).to(flat)
        every = (mixing[:, None] @ seeds)[:, 0], *seeds.unbind(1)
        passes = [torch.autograd.grad(flat, edges, seed, retain_graph=True) for seed in every]
        stacked = dict(zip(results, map(torch.stack, zip(*passes, strict=True)), strict=True))
        found = {}
        for path in paths:
            uses = self.layers[path]
            parts = [_by_example(use, stacked[use.result], mixing) for use in uses]
            if None not in parts:
                gradients, inputs = zip(*parts, strict=True)
                joined = None if inputs[0] is None else _joined(inputs, 1)
                found[path] = Factors(
                    _joined(gradients, 2), joined, uses[0].kind, uses[0].input_axis
                )
        return found

    def _path(self, node: Node) -> str | None:
        return self._paths.get(id(getattr(node, "variable", None)))

    def _is_weight(self, node: Node) -> bool:
        """Whether it is computed from weights with no layer between, as under weight norm."""
        if node.name() in _WEIGHT_SLOTS:
            return False
        return all(self._is_weight(source) for _, source in _sources(node))

    def _uses(self, source: Node, weight: Tensor, flipped: bool) -> Iterator[LayerUse | None]:
        for node, slot in self._readers[source]:
            name = node.name()
            unscaled = all(getattr(node, f"_saved_{k}", 1) == 1 for k in ("alpha", "beta"))
            if weight.ndim == 2 and _transposes(node):
                yield from self._uses(node, weight, not flipped)
            elif weight.ndim == 1 and slot in _BIAS_SLOTS.get(name, ()) and unscaled:
                use = LayerUse("bias", node, node)
                own = use.shape[1 if name == "ConvolutionBackward0" else -1]
                yield use if own == len(weight) else None
            elif name == "EmbeddingBackward0" and not flipped:
                readers = [reader for reader, _ in self._readers.get(node, ())]
                summed = len(readers) == 1 and readers[0].name() == "AddBackward0"
                summed = summed and readers[0]._saved_alpha == 1 and weight.shape[1] > 1
                yield LayerUse("lookup", node, readers[0] if summed else node)
            elif slot != _WEIGHT_SLOTS.get(name) or not unscaled:
                yield None
            elif name != "ConvolutionBackward0":
                yield LayerUse("product", node, node, int(flipped))
            else:
                plain = node._saved_groups == 1 and not node._saved_transposed
                yield LayerUse("window", node, node, 1) if plain else None


_PLAIN_SUMS = "AddmmBackward0", "AddBackward0"


def _sources(node: Node) -> Iterator[tuple[int, Node]]:
    return ((slot, one) for slot, (one, _) in enumerate(node.next_functions) if one is not None)


def _transposes(node: Node) -> bool:
    flips = node.name() == "PermuteBackward0" and tuple(node._saved_dims) == (1, 0)
    return flips or node.name() == "TBackward0"


def _joined(parts: Any, axis: int) -> Any:
    return to_numpy(parts[0].contiguous() if len(parts) == 1 else torch.cat(parts, axis))


def _by_example(use: LayerUse, gradients: Tensor, mixing: Tensor) -> Any:
    """Places run by example and then by position, or the reverse. The first of `gradients` is of
    outputs mixed in each example's own way, which only the true order reproduces."""
    gradients, examples = use.by_place(gradients), len(mixing)
    if gradients.shape[1] % examples:
        return None

    def by_example(values: Tensor, axis: int) -> Tensor:
        return values.unflatten(axis, (examples, -1))

    def by_position(values: Tensor, axis: int) -> Tensor:
        return values.unflatten(axis, (-1, examples)).swapaxes(axis, axis + 1)

    for split in (by_example, by_position):
        ordered = split(gradients, 1).swapaxes(0, 1).contiguous()
        mixed, each = ordered[:, 0].flatten(1), ordered[:, 1:]
        if not (mixed - (mixing[:, None] @ each.flatten(2))[:, 0]).norm() > 1e-3 * mixed.norm():
            return each, None if use.kind == "bias" else split(use.inputs(), 0)
    return None
