"""Which of a network's outputs belong to one position, such as a pixel or a token."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from posterity._codec import saved_as
from posterity._errors import PosterityError
from posterity._families import Family
from posterity._families.categorical import CategoricalFamily
from posterity._findings import Finding
from posterity._findings.laplace import AxisGuessed

Shape = tuple[int, ...]


@saved_as("laplace.Layout")
@dataclass(frozen=True)
class Layout:
    """Axes count from that of the examples. Without any, numbers are read in their flat order."""

    axes: tuple[int, ...] = ()
    """The outputs' axes that hold one position's numbers: that of a pair (mean, log sd) if there
    is one, and then that of the channels."""
    target_axis: int | None = None
    """The channels' axis in y, if it has one."""
    shifted: bool = False
    """Whether each position predicts the next one's label, as in a causal language model."""

    def by_position(self, outputs: Any, width: int, xp: Any) -> Any:
        """A batch's outputs as (rows, width), with the array functions of its framework."""
        last = tuple(range(outputs.ndim - len(self.axes), outputs.ndim))
        if self.axes != last:
            outputs = xp.moveaxis(outputs, self.axes, last)
        return outputs.reshape(-1, width)

    def unflatten(self, values: np.ndarray, outputs: Shape, width: int) -> np.ndarray:
        """(..., examples, positions, columns), for examples whose outputs have this shape."""
        *lead, positions, columns = values.shape
        axes = self.axes or ((len(outputs),) if outputs[-1:] == (width,) else ())
        grid = tuple(size for axis, size in enumerate(outputs, 1) if axis not in axes)
        if math.prod(grid) != positions:
            grid = (positions,) * (positions > 1)
        if columns == 1 and self.target_axis is None and (width > 1 or not axes):
            return values.reshape(*lead, *grid)
        values = values.reshape(*lead, *grid, columns)
        axis = self.target_axis or (axes[0] if len(axes) == 1 else len(grid) + 1)
        return np.moveaxis(values, -1, len(lead) - 1 + min(axis, len(grid) + 1))


class LastLayer(NamedTuple):
    """What the network itself tells of its channels."""

    widths: frozenset[int] = frozenset()
    """The numbers of outputs of its last layers."""
    channels_first: bool = False
    paired: bool = False
    """Whether it returns two arrays, which are then stacked on axis 1."""


class Reading(NamedTuple):
    layout: Layout
    channels: int
    """The number of targets, or of classes."""


def read(
    likelihood: Family, outputs: Shape, y: Shape, last: LastLayer, channel_axis: Any
) -> tuple[Reading | None, list[Finding]]:
    """From the shapes of one example's outputs and targets. None if no axis fits them."""
    categorical = isinstance(likelihood, CategoricalFamily)
    each = 1 if likelihood.classifies else likelihood.heads(1).width
    # A leading axis of (mean, log sd) is set aside, and the rest is read like plain means.
    paired = each > 1 and outputs == (each, *y)
    if paired and not last.paired and outputs == (*y, each):
        return _either_end(y, each, last, channel_axis)
    if paired:
        last = last._replace(widths=last.widths | {width // each for width in last.widths})
        outputs, each = y, 1
    found = dict(_of_classes(outputs, y) if categorical else _of_targets(outputs, y, each))
    guessed: list[Finding] = []
    if channel_axis is not None:
        stacked = paired and not last.paired
        axis = _checked(channel_axis, len(outputs) + stacked)
        axis -= stacked
        if stacked and axis == 0:
            return Reading(Layout((1,)), 1), []
        if axis not in found:
            raise PosterityError(
                f"With channel_axis={channel_axis}, outputs shaped {outputs} do not fit targets "
                f"shaped {y} (both without the examples' axis). Give y the outputs' order of axes."
            )
    elif not found:
        return None, []
    else:
        likely = [axis for axis in found if outputs[axis - 1] in last.widths]
        if not (likely or categorical) and outputs == y and len(y) > 1 and 1 in last.widths:
            return Reading(Layout((1,) * paired), 1), []  # Its one channel was squeezed out.
        # A convolution says where its channels are only while the outputs still look like its own.
        first, likely = last.channels_first and bool(likely or len(outputs) > 2), likely or [*found]
        axis = likely[0 if first else -1]
        if len(likely) > 1 and outputs[axis - 1] > 1:
            guessed = [AxisGuessed(shape=list(outputs), axis=axis, options=likely)]
    layout, channels = found[axis]
    return Reading(replace(layout, axes=(1, axis + 1)) if paired else layout, channels), guessed


def _either_end(
    y: Shape, each: int, last: LastLayer, channel_axis: Any
) -> tuple[Reading, list[Finding]]:
    """For outputs such as (2, 2), where the first axis and the last could each hold the pair."""
    axes = len(y) + 1
    if channel_axis is not None:
        return Reading(Layout((_checked(channel_axis, axes),)), 1), []
    axis = 1 if last.channels_first or each not in last.widths else axes
    guessed = AxisGuessed(shape=[each, *y], axis=axis, options=[1, axes])
    return Reading(Layout((axis,)), 1), [guessed]


def _checked(channel_axis: Any, axes: int) -> int:
    whole = isinstance(channel_axis, Integral) and not isinstance(channel_axis, bool)
    if not (whole and 1 <= abs(channel_axis) <= axes):
        raise PosterityError(
            f"channel_axis must be an axis of the outputs after the examples', from 1 to {axes} "
            f"or counted from the end; got {channel_axis!r}."
        )
    return int(channel_axis) % (axes + 1)


def _squeezed(shape: Shape) -> Shape:
    return tuple(size for size in shape if size != 1)


def _of_classes(outputs: Shape, y: Shape) -> Iterator[tuple[int, Reading]]:
    for axis, size in enumerate(outputs, 1):
        if size > 1 and y == outputs:  # one-hot or soft labels
            yield axis, Reading(Layout((axis,), axis), size)
        elif size > 1 and _squeezed(y) == _squeezed(outputs[: axis - 1] + outputs[axis:]):
            yield axis, Reading(Layout((axis,)), size)


def _of_targets(outputs: Shape, y: Shape, each: int) -> Iterator[tuple[int, Reading]]:
    """Each target takes `each` outputs."""
    for axis, size in enumerate(outputs, 1):
        before, after, (targets, extra) = outputs[: axis - 1], outputs[axis:], divmod(size, each)
        if not extra and y == (*before, targets, *after):
            yield axis, Reading(Layout((axis,), axis), targets)
        elif size == each and _squeezed(y) == _squeezed(before + after):
            yield axis, Reading(Layout((axis,)), 1)
