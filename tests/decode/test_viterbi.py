from itertools import pairwise, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from pipeline.decode.viterbi import END, START, best_path, build_graph
from tests.builders import normal, peak_bytes


def search(arcs, columns, blocks, beam=np.inf, max_active=1000):
    """The node of each frame, or None. `arcs` maps a source and a target to a weight."""
    graph = build_graph(columns, [s for s, _ in arcs], [t for _, t in arcs], list(arcs.values()))
    path = best_path(graph, blocks, beam=beam, max_active=max_active)
    return path and np.repeat(path.nodes, np.diff(path.edges))


def free_loop(size):
    return dict.fromkeys([*product([START, *range(size)], range(size)), *product(range(size), [END])], 0)


@given(st.integers(1, 4), st.integers(1, 5), st.integers(0, 5), st.integers(0, 10**6))
def test_the_path_is_as_good_as_the_best_of_all_paths(size, frames, cut, seed):
    random = np.random.default_rng(seed)
    arcs = {(s, t): random.normal() for s, t in free_loop(size) if s != t and random.random() < 0.7}
    columns, scores = random.integers(3, size=size), random.normal(size=(frames, 3))

    def total(nodes):
        moves = sum(arcs.get((s, t), -np.inf) for s, t in pairwise([START, *nodes, END]) if s != t)
        return moves + scores[range(frames), columns[list(nodes)]].sum()

    found = search(arcs, columns, np.split(scores, [cut]))
    best = max(map(total, product(range(size), repeat=frames)))
    assert found is None if best == -np.inf else total(found) == pytest.approx(best, abs=1e-4)


def test_a_long_search_keeps_the_links_of_the_best_path():
    scores = normal(40_000, 8, dtype=np.float32)
    assert_array_equal(search(free_loop(8), range(8), np.array_split(scores, 7)), scores.argmax(axis=1))


def test_memory_follows_the_path_and_not_the_frames():
    block = np.tile(np.arange(20, dtype=np.float32), (1000, 1))
    search(free_loop(20), range(20), [block])
    all_links_bytes = 100 * block.size * 12
    assert peak_bytes(lambda: search(free_loop(20), range(20), [block] * 100)) < all_links_bytes / 5


@pytest.mark.parametrize(("beam", "max_active", "node"), [(20, 9, 1), (4, 9, 0), (20, 1, 0)])
def test_pruning_drops_a_path_that_starts_badly(beam, max_active, node):
    arcs = dict.fromkeys([(START, 0), (START, 1), (0, END), (1, END)], 0)
    assert search(arcs, [0, 1], [np.array([[0, -5], [-9, 0]])], beam, max_active).tolist() == [node] * 2
