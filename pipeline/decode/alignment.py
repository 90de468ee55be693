"""Forced alignment of a transcript, with optional pauses, pronunciation variants and unknown words."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from pipeline.base.arrays import Bools, Floats, Ints
from pipeline.base.phones import IGNORED, STATES_PER_PHONE, FrameLabels, Inventory, PhoneSpans
from pipeline.decode.viterbi import END, START, best_path, build_graph

NO_WORD = -1

_PAUSE_COST = 2.0
_UNKNOWN_WORD_FRAMES = 9
_UNKNOWN_WORD_FRAME_COST = 1.5
_UNTRANSCRIBED_COST = 30.0
_UNTRANSCRIBED_FRAME_COST = 3.0
_BEAMS = ((150.0, 1000), (600.0, 4000), (2400.0, 16000))
"""Beam and most paths alive, tried in turn until a path reaches the end of the transcript."""


class Pronounceable(Protocol):
    """A word with its pronunciations, as indices of the inventory."""

    @property
    def pronunciations(self) -> Sequence[Sequence[int]]: ...


class Alignment(NamedTuple):
    """Where a transcript lies in the frames.

    Attributes:
        labels: The states and phones. An unknown word and a stretch of untranscribed speech are each one IGNORED phone.
        word_of_phone: The number of each phone's word, (phones,); NO_WORD for pauses and untranscribed speech.
        confidences: Each phone's mean posterior, (phones,). It is 0 for an IGNORED one, and until a model fills it in.
    """

    labels: FrameLabels
    word_of_phone: Ints
    confidences: Floats


class _Node(NamedTuple):
    column: int
    phone: int
    word: int
    opens_phone: bool
    frames_after: int


class AlignmentGraph:
    """The graph of a word sequence. A word without pronunciations matches any speech."""

    def __init__(
        self, words: Sequence[Pronounceable], inventory: Inventory, *, allow_untranscribed: bool = True
    ) -> None:
        self.silence = inventory.silence
        self._any_silence, self._unknown, self._untranscribed = range(inventory.state_count, inventory.state_count + 3)
        self._allow_untranscribed = allow_untranscribed
        self._nodes: list[_Node] = []
        self._arcs: list[tuple[int, int, float]] = []

        variants = [word.pronunciations for word in words]
        shortest = [STATES_PER_PHONE * min(map(len, v)) if v else _UNKNOWN_WORD_FRAMES for v in variants]
        self.fewest_frames = remaining = sum(shortest)
        exits = self._add_gap([START], remaining, pause_cost=0)
        for number, word in enumerate(variants):
            remaining -= shortest[number]
            exits = self._add_word(exits, word, number, remaining)
            exits = self._add_gap(exits, remaining, pause_cost=_PAUSE_COST if remaining else 0)
        self._arcs += [(node, END, 0) for node in exits]

        columns, self._phone, self._word, self._opens_phone, self._frames_after = map(
            np.array, zip(*self._nodes, strict=True)
        )
        self._graph = build_graph(columns, *zip(*self._arcs, strict=True))
        self._nodes, self._arcs = [], []

    def align(self, score_blocks: Callable[[], Iterable[Floats]], frame_count: int) -> Alignment | None:
        """Find the best path through blocks (frames, states) of log likelihoods; None if there are too few frames."""
        if frame_count < max(self.fewest_frames, 1):
            return None
        # On the last try, paths that are too far behind to finish must not crowd out the others.
        hurried = self._graph.within(latest=frame_count - 1 - self._frames_after)
        for beam, max_active in _BEAMS:
            graph = hurried if (beam, max_active) == _BEAMS[-1] else self._graph
            path = best_path(graph, map(self._with_fillers, score_blocks()), beam=beam, max_active=max_active)
            if path is not None:
                break
        else:
            return None
        opens = self._opens_phone[path.nodes]
        edges = np.append(path.edges[:-1][opens], frame_count)
        spans = PhoneSpans(edges[:-1], edges[1:], self._phone[path.nodes[opens]])
        nodes = np.repeat(path.nodes, np.diff(path.edges))
        is_speech = ~np.isin(self._phone[nodes], (self.silence, IGNORED))
        states = np.where(is_speech, self._graph.column[nodes], spans.even_states(frame_count))
        return Alignment(
            FrameLabels(states.astype(np.int16), spans), self._word[path.nodes[opens]], np.zeros(opens.sum())
        )

    def _with_fillers(self, scores: Floats) -> Floats:
        first = STATES_PER_PHONE * self.silence
        silence = scores[:, first : first + STATES_PER_PHONE].max(axis=1)
        speech = np.maximum(
            scores[:, :first].max(axis=1, initial=-np.inf),
            scores[:, first + STATES_PER_PHONE :].max(axis=1, initial=-np.inf),
        )
        fillers = (silence, speech - _UNKNOWN_WORD_FRAME_COST, speech - _UNTRANSCRIBED_FRAME_COST)
        return np.column_stack([scores, *fillers])

    def _add_word(self, entries: list[int], word: Sequence[Sequence[int]], number: int, remaining: int) -> list[int]:
        if not word:
            chain = [(self._unknown, IGNORED, frame == 0) for frame in range(_UNKNOWN_WORD_FRAMES)]
            return [self._add_chain(entries, chain, number, remaining)]
        return [
            self._add_chain(
                entries,
                [(STATES_PER_PHONE * p + s, p, s == 0) for p in phones for s in range(STATES_PER_PHONE)],
                number,
                remaining,
            )
            for phones in word
        ]

    def _add_gap(self, entries: list[int], remaining: int, pause_cost: float) -> list[int]:
        """Add what may lie between words: nothing, or pauses and untranscribed speech in turn. Return its exits."""
        first = STATES_PER_PHONE * self.silence
        columns = (first, self._any_silence, first + STATES_PER_PHONE - 1)
        pause_start = len(self._nodes)
        chain = [(column, self.silence, column == first) for column in columns]
        exits = [*entries, self._add_chain(entries, chain, NO_WORD, remaining, pause_cost)]
        if self._allow_untranscribed:
            chain = [(self._untranscribed, IGNORED, True)]
            exits.append(self._add_chain(exits, chain, NO_WORD, remaining, _UNTRANSCRIBED_COST))
            self._arcs.append((exits[-1], pause_start, 0))
        return exits

    def _add_chain(
        self,
        entries: list[int],
        chain: list[tuple[int, int, bool]],
        word: int,
        remaining: int,
        cost: float = 0,
    ) -> int:
        """Add (column, phone, opens the phone) nodes in a row, and return the last."""
        first, last = len(self._nodes), len(self._nodes) + len(chain) - 1
        self._nodes += [
            _Node(column, phone, word, opens, remaining + last - node)
            for node, (column, phone, opens) in enumerate(chain, first)
        ]
        self._arcs += [(entry, first, -cost) for entry in entries]
        self._arcs += [(node, node + 1, 0) for node in range(first, last)]
        return last


def refine_states(labels: FrameLabels, score_blocks: Iterable[Floats], silence: int) -> FrameLabels:
    """Place the states within given phones, by blocks (frames, states) of log likelihoods.

    Phone edges stay where they are, and so do the states of silence and of phones too short to choose.
    """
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


TOO_LONG = "the transcript has more phones than fit into the audio"

_STRETCH_PHONES = 30
_FRAMES_PER_PHONE = 8
LOWEST_CONFIDENCE = 0.2


def doubtful_spans(aligned: Alignment, lowest: float = LOWEST_CONFIDENCE) -> Bools:
    """Tell which of the alignment's spans lie in a stretch of phones whose mean confidence is below `lowest`.

    Untranscribed speech counts as the phones that it has room for, each with no confidence.
    """
    start, end, phone = aligned.labels.phones
    in_word = aligned.word_of_phone != NO_WORD
    votes = np.where(phone == IGNORED, ~in_word * ((end - start) // _FRAMES_PER_PHONE), in_word)
    voters = np.repeat(np.arange(len(phone)), votes)
    doubtful = np.zeros(len(phone), bool)
    if len(voters):
        stretch = np.ones(min(len(voters), _STRETCH_PHONES))
        is_low = np.convolve(aligned.confidences[voters], stretch, "valid") < lowest * len(stretch)
        doubtful[voters[np.convolve(is_low, stretch) > 0]] = True
    return doubtful


def misfit(
    aligned: Alignment, frames_per_second: float, start_s: float = 0.0, lowest: float = LOWEST_CONFIDENCE
) -> str | None:
    """Say where the transcript does not fit its audio; None if it does. Times count from `start_s`."""
    start, end, _ = aligned.labels.phones
    doubtful = np.flatnonzero(doubtful_spans(aligned, lowest))
    if not len(doubtful):
        return None
    stretches = np.split(doubtful, np.flatnonzero(np.diff(doubtful) > _STRETCH_PHONES) + 1)
    times = (start_s + np.array([start[spans[0]], end[spans[-1]]]) / frames_per_second for spans in stretches)
    return f"the text does not fit the audio from {', '.join(f'{first:.1f} to {last:.1f} s' for first, last in times)}"
