"""Search graphs and the one Viterbi search: beam-pruned, fed in blocks, in memory that follows the path."""

import heapq
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pipeline.base.arrays import Floats, Ints
from pipeline.base.compiled import compiled

START, END = -1, -2
"""The source of the arcs that begin a path and the target of those that finish it."""
JUNCTION = -1
"""The column of a node that takes no frame. An arc between two junctions must lead to the higher number."""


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

    def within(self, *, earliest: ArrayLike | None = None, latest: ArrayLike) -> Graph:
        earliest = self.earliest if earliest is None else earliest
        return self._replace(earliest=np.asarray(earliest, np.int32), latest=np.asarray(latest, np.int32))


def build_graph(columns: ArrayLike, sources: ArrayLike, targets: ArrayLike, weights: ArrayLike) -> Graph:
    """A graph from its nodes' columns and its arcs. Every node but a junction also gets a loop of weight 0."""
    column = np.asarray(columns, np.int32)
    nodes = np.arange(len(column))
    source = np.concatenate([nodes, np.asarray(sources, np.intp)])
    target = np.concatenate([nodes, np.asarray(targets, np.intp)])
    weight = np.concatenate([np.where(column == JUNCTION, -np.inf, 0), np.asarray(weights, np.float64)])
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


_NONE = -1
_PREVIOUS, _NODE, _FRAME = range(3)


class StatePath(NamedTuple):
    """Visit `i` is to `nodes[i]` and lasts from frame `edges[i]` up to `edges[i + 1]`."""

    nodes: Ints
    edges: Ints


class _Tokens(NamedTuple):
    """The paths alive, each with its node, its score and the last link of its history."""

    node: Ints
    score: Floats
    link: Ints


def best_path(
    graph: Graph, score_blocks: Iterable[Floats], *, beam: float, max_active: int, after: int = START
) -> StatePath | None:
    """The best path through blocks of (frames, columns) scores, or None if no path in the beam can end.

    It carries on a path whose last frame was in the node `after`, and has the visits from its own first frame on.
    """
    size = len(graph.column) + 1
    tokens = _Tokens(np.zeros(size, np.int32), np.zeros(size, np.float32), np.full(size, _NONE, np.int32))
    tokens.node[0] = size - 1 if after == START else after
    links = np.empty((max(4 * size, 1 << 16), 3), np.int32)
    active, used, frame = 1, 0, 0
    for scores in score_blocks:
        block = np.ascontiguousarray(scores, np.float32)
        links, active, used = _advance(graph, block, frame, tokens, active, links, used, beam, max_active)
        frame += len(block)
    totals = tokens.score[:active] + graph.end_weight[tokens.node[:active]]
    if not np.isfinite(totals).any():
        return None
    visits = links[_history(links, tokens.link[totals.argmax()])]
    return StatePath(visits[:, _NODE], np.append(visits[:, _FRAME], frame))


@compiled()
def _advance(
    graph: Any,
    scores: Any,
    first_frame: int,
    tokens: Any,
    active: int,
    links: Any,
    used: int,
    beam: float,
    max_active: int,
) -> tuple[Any, int, int]:
    column, earliest, latest, first_arc, arc_target, arc_weight, _ = graph
    token_node, token_score, token_link = tokens
    size = len(token_node)
    slot_of_node = np.full(size, _NONE, np.int32)
    next_node = np.empty(size, np.int32)
    next_score = np.empty(size, np.float32)
    next_link = np.empty(size, np.int32)
    has_moved = np.empty(size, np.bool_)
    junctions = [np.int32(node) for node in range(0)]
    for row in range(len(scores)):
        frame = first_frame + row
        reached = token = 0
        while token < active or junctions:
            if token < active:
                node, so_far, link = token_node[token], token_score[token], token_link[token]
                token += 1
            else:
                # The lowest junction comes first, so all paths into it are known by then.
                node = heapq.heappop(junctions)
                so_far, link = next_score[slot_of_node[node]], next_link[slot_of_node[node]]
            for arc in range(first_arc[node], first_arc[node + 1]):
                score = so_far + arc_weight[arc]
                if score < -beam:
                    break
                target = arc_target[arc]
                slot = slot_of_node[target]
                if slot == _NONE:
                    if frame < earliest[target] or frame > latest[target]:
                        continue
                    slot = slot_of_node[target] = reached
                    next_node[slot] = target
                    reached += 1
                    if column[target] == JUNCTION:
                        heapq.heappush(junctions, target)
                elif score <= next_score[slot]:
                    continue
                next_score[slot] = score
                next_link[slot] = link
                has_moved[slot] = target != node or link == _NONE

        best = -np.inf
        for slot in range(reached):
            slot_of_node[next_node[slot]] = _NONE
            scored_by = column[next_node[slot]]
            next_score[slot] += -np.inf if scored_by == JUNCTION else scores[row, scored_by]
            best = max(best, next_score[slot])
        cutoff = _cutoff(next_score[:reached], best, beam, max_active)

        if used + reached > len(links):
            links, used = _drop_dead_links(links, used, next_link[:reached])
        active = 0
        for slot in range(reached):
            if next_score[slot] > cutoff:
                link = next_link[slot]
                if has_moved[slot]:
                    links[used, _PREVIOUS] = link
                    links[used, _NODE] = next_node[slot]
                    links[used, _FRAME] = frame
                    link = used
                    used += 1
                token_node[active] = next_node[slot]
                token_score[active] = next_score[slot] - best
                token_link[active] = link
                active += 1
    return links, active, used


@compiled()
def _cutoff(scores: Any, best: float, beam: float, max_active: int) -> float:
    """The lower edge of the beam, raised in steps until about `max_active` scores are left."""
    if len(scores) <= max_active:
        return best - beam
    steps = 64
    counts = np.zeros(steps, np.int32)
    for score in scores:
        if score > best - beam:
            counts[min(int((best - score) / beam * steps), steps - 1)] += 1
    kept = 0
    for step in range(steps):
        kept += counts[step]
        if kept >= max_active:
            return best - beam * (step + 1) / steps
    return best - beam


@compiled()
def _drop_dead_links(links: Any, used: int, alive: Any) -> tuple[Any, int]:
    """Keep the links that `alive` leads back to, in an array with room to spare, and renumber `alive`."""
    renumbered = np.full(used, _NONE, np.int32)
    count = 0
    for link in alive:
        while link != _NONE and renumbered[link] == _NONE:
            renumbered[link] = 0
            count += 1
            link = links[link, _PREVIOUS]
    room = 3 * (count + len(alive))
    kept = links if room <= len(links) else np.empty((2 * room, 3), np.int32)
    count = 0
    for link in range(used):
        if renumbered[link] != _NONE:
            previous = links[link, _PREVIOUS]
            kept[count, _PREVIOUS] = _NONE if previous == _NONE else renumbered[previous]
            kept[count, _NODE] = links[link, _NODE]
            kept[count, _FRAME] = links[link, _FRAME]
            renumbered[link] = count
            count += 1
    for token in range(len(alive)):
        if alive[token] != _NONE:
            alive[token] = renumbered[alive[token]]
    return kept, count


@compiled()
def _history(links: Any, last: int) -> Any:
    chain = np.empty(last + 1, np.int32)
    first = len(chain)
    while last != _NONE:
        first -= 1
        chain[first] = last
        last = links[last, _PREVIOUS]
    return chain[first:]
