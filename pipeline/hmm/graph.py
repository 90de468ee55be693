"""Search graphs, in which every node takes at least one frame."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pipeline.arrays import Floats, Ints

START, END = -1, -2
"""The source of the arcs that begin a path and the target of those that finish it."""


class Graph(NamedTuple):
    """Weights are log probabilities.

    A node is scored by `column[node]` of the frame's scores, and may only be visited in the frames
    `earliest[node]` to `latest[node]`. Its arcs are `first_arc[node]` up to `first_arc[node + 1]`, best
    first; the arcs from START follow as those of one more node.
    """

    column: Ints
    earliest: Ints
    latest: Ints
    first_arc: Ints
    arc_target: Ints
    arc_weight: Floats
    end_weight: Floats

    def within(self, *, earliest: ArrayLike | None = None, latest: ArrayLike) -> "Graph":
        earliest = self.earliest if earliest is None else earliest
        return self._replace(earliest=np.asarray(earliest, np.int32), latest=np.asarray(latest, np.int32))


def build_graph(columns: ArrayLike, sources: ArrayLike, targets: ArrayLike, weights: ArrayLike) -> Graph:
    """A graph from its nodes' columns and its arcs. Every node also gets a loop of weight 0."""
    column = np.asarray(columns, np.int32)
    nodes = np.arange(len(column))
    source = np.concatenate([nodes, np.asarray(sources, np.intp)])
    target = np.concatenate([nodes, np.asarray(targets, np.intp)])
    weight = np.concatenate([np.zeros(len(nodes)), np.asarray(weights, np.float64)])
    source[source == START] = len(nodes)

    ends = target == END
    end_weight = np.full(len(nodes) + 1, -np.inf)
    np.maximum.at(end_weight, source[ends], weight[ends])

    arcs = np.flatnonzero(~ends & (weight > -np.inf))
    arcs = arcs[np.lexsort((-weight[arcs], source[arcs]))]
    return Graph(
        column=column,
        earliest=np.zeros_like(column),
        latest=np.full_like(column, np.iinfo(np.int32).max),
        first_arc=np.searchsorted(source[arcs], np.arange(len(nodes) + 2)).astype(np.int32),
        arc_target=target[arcs].astype(np.int32),
        arc_weight=weight[arcs].astype(np.float32),
        end_weight=end_weight.astype(np.float32),
    )
