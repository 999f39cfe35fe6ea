"""An architecture as tables: where each node's values and each layer's weights lie.

Nodes are ordered: inputs, lower hidden layers, P, the stacks' last layers Z, the output. So every layer,
the top one on [P, Z] included, reads one run of nodes and writes another. A convolution is one such layer
for each window, all on the same weights.
"""

import math
from collections.abc import Sequence
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mcstudy.random.philox import fill_normal, fill_uniform
from mcstudy.stats.arrays import Floats, as_floats, one_of, require
from mcstudy.stats.panel.activations import ACTIVATIONS
from mcstudy.stats.panel.options import Convolution, Penalty

MAX_WEIGHTS = 50_000_000

# A layer's (inputs, outputs) matrix starts at `weights`, and a hidden layer's biases follow it.
# Its first `data` inputs are data, which take no gradient.
_LAYER = np.dtype([(name, np.int64) for name in ("source", "inputs", "target", "outputs", "weights", "data")])
_NORMAL_STREAM = 2**32 - 1  # stream 0 gives uniform starting weights, and stream e shuffles epoch e


class Network(NamedTuple):
    """What the kernels know of an architecture."""

    layers: NDArray[Any]  # lowest first, the top layer last
    activation: int
    column_nodes: NDArray[np.int64]  # the node of each column of [X..., P]
    input_runs: NDArray[np.int64]  # (first node, count) for each stack: one dropout mask each
    hidden_runs: NDArray[np.int64]  # the same for each hidden layer
    penalties: Floats  # λD


def _windows(convolution: Convolution, columns: int) -> tuple[NDArray[np.int64], list[int], int, int]:
    """The columns' order, each window's first column in it, a window's size, and the count with positions."""
    positions = as_floats("Convolution.positions", convolution.positions)
    if positions.shape != (columns,):
        raise ValueError(f"Convolution.positions has shape {positions.shape}, but X has {columns} columns")
    placed = ~np.isnan(positions)
    whole = np.isfinite(positions) & (positions == np.round(positions))
    require("Convolution.positions", positions, whole | ~placed, "integers or None")
    order = np.argsort(positions, kind="stable")
    positions = positions[order][: placed.sum()]
    span, last = convolution.span, int(positions[-1] - positions[0]) + 1 if len(positions) else 0
    if last < 2 * span + 1:
        raise ValueError(f"a window with span={span} needs {2 * span + 1} positions, but X covers {last}")
    positions = positions - positions[0] + 1
    firsts, pattern = {}, positions[positions <= 2 * span + 1] - 1
    for centre in range(span + 1, last, convolution.step):
        low = min(centre, last - span) - span
        first, stop = np.searchsorted(positions, [low, low + 2 * span + 1])
        if not np.array_equal(positions[first:stop] - low, pattern):
            raise ValueError(
                "windows share their weights, so each needs the same number of columns at each position; "
                f"the window from position {low} differs from the first (counting positions from 1)"
            )
        firsts[low] = int(first)
    return order, list(firsts.values()), len(pattern), len(positions)


class Layout:
    """The `network` tables of stacks with `columns` inputs and `widths`, under `parametric` linear terms."""

    def __init__(
        self,
        columns: Sequence[int],
        widths: Sequence[Sequence[int]],
        parametric: int,
        activation: str,
        penalty: Penalty,
        convolutions: Sequence[Convolution | None],
    ) -> None:
        for stack in widths:
            if len(stack) == 0 or not all(isinstance(width, Integral) and width > 0 for width in stack):
                raise ValueError(f"hidden needs one or more positive integer widths, not {stack!r}")
        self.columns, self.parametric = tuple(columns), parametric
        self.size = 0
        self.matrices: list[list[tuple[int, int, int]]] = []  # by stack: (offset, inputs, outputs)
        self._convolved = [each is not None for each in convolutions]
        self._layers: list[list[int]] = []
        self.nodes = 0
        self._column_nodes: list[int] = []
        self._input_runs: list[tuple[int, int]] = []
        below = [self._add_lower_layers(*stack) for stack in zip(columns, widths, convolutions, strict=True)]
        first = self._new_nodes(parametric)
        self._column_nodes += range(first, first + parametric)
        self.runs = [
            [*runs, self._add_dense(stack, *reads, widths[stack][-1])]
            for stack, (reads, runs) in enumerate(below)
        ]
        features, self.top = self.nodes - first, self.size
        self._layers.append([first, features, self._new_nodes(1), 1, self.top, parametric])
        self.size += features
        self.linear = slice(self.top, self.top + parametric)
        if self.size > MAX_WEIGHTS:
            raise ValueError(f"the network has {self.size:,} weights; the limit is {MAX_WEIGHTS:,}")
        self.network = Network(
            np.array([tuple(layer) for layer in self._layers], _LAYER),
            ACTIVATIONS.index(one_of("activation", activation, ACTIVATIONS)),
            np.array(self._column_nodes, np.int64),
            np.array(self._input_runs, np.int64),
            np.array([run for runs in self.runs for run in runs], np.int64),
            self._penalties(penalty),
        )

    def _new_nodes(self, count: int) -> int:
        self.nodes += count
        return self.nodes - count

    def _new_matrix(self, stack: int, inputs: int, outputs: int) -> int:
        self.matrices[stack].append((self.size, inputs, outputs))
        self.size += (inputs + 1) * outputs
        return self.matrices[stack][-1][0]

    def _add_dense(self, stack: int, source: int, inputs: int, data: int, outputs: int) -> tuple[int, int]:
        target = self._new_nodes(outputs)
        self._layers.append([source, inputs, target, outputs, self._new_matrix(stack, inputs, outputs), data])
        return target, outputs

    def _add_lower_layers(
        self, columns: int, widths: Sequence[int], convolution: Convolution | None
    ) -> tuple[tuple[int, int, int], list[tuple[int, int]]]:
        """Returns the (source, inputs, data) of the stack's last layer, and the runs of the layers added."""
        stack, first, runs = len(self.matrices), self._new_nodes(columns), []
        self.matrices.append([])
        self._input_runs.append((first, columns))
        reads = (first, columns, columns)
        if convolution is None:
            self._column_nodes += range(first, first + columns)
        else:
            order, starts, size, placed = _windows(convolution, columns)
            self._column_nodes += list(first + np.argsort(order))
            filters = convolution.filters
            weights = self._new_matrix(stack, size, filters)
            for start in starts:
                self._layers.append([first + start, size, self._new_nodes(filters), filters, weights, size])
            runs.append((first + columns, len(starts) * filters))
            reads = (first + placed, columns - placed + len(starts) * filters, columns - placed)
        for width in widths[:-1]:
            runs.append(self._add_dense(stack, *reads, width))
            reads = (*runs[-1], 0)
        return reads, runs

    def _penalties(self, penalty: Penalty) -> Floats:
        linear = as_floats("Penalty.parametric", penalty.parametric)
        require("Penalty.parametric", linear, np.isfinite(linear) & (linear >= 0), "finite and ≥ 0")
        if linear.shape not in ((), (self.parametric,)):
            raise ValueError(f"Penalty.parametric has shape {linear.shape} for {self.parametric} columns")
        diagonal = np.ones(self.size)
        diagonal[self.top :] = bool(penalty.top_layer)
        diagonal[self.linear] = linear
        return float(penalty.strength) * diagonal

    def starting_weights(self, initialization: str, key: np.uint64) -> Floats:
        """U(−b, b), where b follows `initialization`; a convolution's weights are normal."""
        weights, top = np.empty(self.size), self.linear.stop
        fill_uniform(key, 0, weights)
        weights = 2 * weights - 1
        for index, stack in enumerate(self.matrices):
            for depth, (offset, inputs, outputs) in enumerate(stack):
                own = weights[offset : offset + (inputs + 1) * outputs]
                glorot = math.sqrt(6 / (inputs + outputs + 2))
                bound = {"xg": glorot, "hzrs": 2 * glorot, "uniform": 0.7}[initialization]
                if depth == 0 and self._convolved[index]:
                    fill_normal(key, _NORMAL_STREAM - index, own)
                    bound = 2 / math.sqrt(inputs)
                own *= bound
            weights[top : top + outputs] *= bound
            top += outputs
        weights[self.linear] *= bound
        return weights
