"""Placing the three states inside phones whose times are given."""

from collections.abc import Iterable

import numpy as np

from pipeline.arrays import Floats
from pipeline.hmm.graph import END, START, build_graph
from pipeline.hmm.viterbi import best_path
from pipeline.labels import Labels
from pipeline.phones import IGNORED, STATES_PER_PHONE


def refine_states(labels: Labels, score_blocks: Iterable[Floats], silence: int) -> Labels:
    """Phone edges stay where they are, and so do the states of silence and of phones too short to choose."""
    frame_count = len(labels.states)
    start, end, phone = labels.phones
    is_free = (end - start > STATES_PER_PHONE) & (phone != IGNORED) & (phone != silence)
    start, end, phone = start[is_free], end[is_free], phone[is_free]

    # One chain: each free phone's states, and a single node for whatever lies between two free phones.
    gap_start, gap_end = np.append(0, end), np.append(start, frame_count)
    has_gap = gap_start < gap_end
    first_frames = np.concatenate([np.repeat(start, STATES_PER_PHONE), gap_start[has_gap]])
    end_frames = np.concatenate([np.repeat(end, STATES_PER_PHONE), gap_end[has_gap]])
    states = (STATES_PER_PHONE * phone[:, None] + np.arange(STATES_PER_PHONE)).ravel()
    states = np.concatenate([states, np.full(has_gap.sum(), IGNORED)])
    order = np.argsort(first_frames, kind="stable")
    states = states[order]

    nodes = np.arange(len(states))
    graph = build_graph(np.maximum(states, 0), [START, *nodes], [*nodes, END], np.zeros(len(nodes) + 1))
    graph = graph.within(earliest=first_frames[order], latest=end_frames[order] - 1)
    path = best_path(graph, score_blocks, beam=np.inf, max_active=STATES_PER_PHONE)
    assert path is not None, "nothing is pruned, and every free phone has a frame for each state"
    chosen = np.repeat(states[path.nodes], np.diff(path.edges))
    return labels._replace(states=np.where(chosen == IGNORED, labels.states, chosen).astype(np.int16))
