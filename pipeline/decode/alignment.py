"""Forced alignment of a transcript that may hold words which were not said, and lack some that were."""

import re
from array import array
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np

from pipeline.base.arrays import Floats, Ints
from pipeline.base.phones import ENGLISH, IGNORED, STATES_PER_PHONE, FrameLabels, Inventory, PhoneSpans
from pipeline.decode.anchors import WordWindows, heard_phones, word_windows
from pipeline.decode.viterbi import END, JUNCTION, START, best_path, build_graph
from pipeline.text.transcripts import Word

NO_WORD = -1

# Costs are in the units of the scores, which are natural logarithms. Those per frame count from its best speech state.
_PAUSE_COST = 2.0
_PRONUNCIATION_WEIGHT = 2.0
_UNKNOWN_WORD_FRAMES = 9
_UNKNOWN_WORD_FRAME_COST = 1.5
_FILLER_FRAME_COST = 2.0
_UNTRANSCRIBED_COST = 30.0
_INTERRUPTION_COST = 100.0
"""Untranscribed speech costs more between words, or a partial text's first words would scatter to chance matches."""
_RESUMING_COST = 10.0
_UNTRANSCRIBED_FRAME_COST = 3.0
_OPTIONAL_COST = 10.0
_SKIP_COST = 150.0
_SKIPPED_WORD_COST = 3.0
"""It only keeps a skip within the beam, so it is waived for the last `_FREE_WORDS` before an anchor."""
_FREE_WORDS = 40
_MISHEARD_PHONES = 90
_MISHEARD_SHARE = 0.7
"""Up to `_MISHEARD_PHONES` were said after all, if speech without text in their place fills this much of their need."""
_BEAMS = ((320.0, 2000), (800.0, 4000), (2400.0, 16000))
"""Beam and most paths alive, tried in turn until a path reaches the end of the transcript."""
_FILLER = re.compile(r"\W*(u+[hm]+|h+m+|m+h*m+|e+r+m*|[ae]+h+m*)\W*", re.IGNORECASE)
_NODE_FIELDS = 8

ScoreBlocks = Callable[[], Iterable[Floats]]


class Alignment(NamedTuple):
    """Where a transcript lies in the frames.

    Attributes:
        labels: The states and phones. An unknown word and a stretch of untranscribed speech are each one IGNORED phone.
        word_of_phone: The number of each phone's word, (phones,); NO_WORD for pauses and untranscribed speech.
        variant_of_phone: The number of the pronunciation that each phone of a word belongs to, (phones,).
        unspoken: The numbers of the words that have no phones, other than optional ones.
        confidences: Each phone's mean posterior, (phones,). It is 0 for an IGNORED one, and until a model fills it in.
    """

    labels: FrameLabels
    word_of_phone: Ints
    variant_of_phone: Ints
    unspoken: Ints
    confidences: Floats


class AlignmentGraph:
    """The search for a sequence of words. A word without pronunciations matches any speech.

    Args:
        words: The transcript.
        inventory: The phones that the pronunciations and the scores refer to.
        allow_untranscribed: Let the search pass over speech that has no text, and over text that is not spoken.
    """

    def __init__(self, words: Sequence[Word], inventory: Inventory, *, allow_untranscribed: bool = True) -> None:
        self.words, self.inventory, self._is_open = words, inventory, allow_untranscribed
        self._needs = np.array([_fewest_frames(word) for word in words], np.int64)
        self.fewest_frames = int(self._needs.sum())

    def align(self, score_blocks: ScoreBlocks, frame_count: int) -> Alignment | None:
        """Find the best path through blocks (frames, states) of log likelihoods.

        Returns None if the words cannot fit into the frames, unless a part of them is found there.
        """
        is_too_long = frame_count < max(self.fewest_frames, 1)
        if not frame_count or not self._is_open:
            return None if is_too_long else self._closed.search(score_blocks, frame_count)
        phones = [word.pronunciations[0] if word.pronunciations else () for word in self.words]
        windows = word_windows(phones, self._needs, *heard_phones(score_blocks(), self.inventory.silence), frame_count)
        found = self._paths(windows.in_reach, windows, may_skip=True).search(score_blocks, frame_count)
        if found and (misheard := self._misheard(found)):
            kept = np.setdiff1d(np.arange(len(self.words)), np.setdiff1d(found.unspoken, misheard))
            found = self._paths(kept, windows).search(score_blocks, frame_count) or found
        return None if not found or (is_too_long and (found.word_of_phone == NO_WORD).all()) else found

    @cached_property
    def _closed(self) -> _Paths:
        return self._paths(np.arange(len(self.words)), None)

    def _paths(self, numbers: Ints, windows: WordWindows | None, *, may_skip: bool = False) -> _Paths:
        return _Paths(self.words, numbers, self._needs, self.inventory, windows, may_skip=may_skip)

    def _misheard(self, found: Alignment) -> list[int]:
        """Return the skipped words that have speech in their place. They are said badly or wrongly, not unspoken."""
        start, end, phone = found.labels.phones
        in_word = found.word_of_phone != NO_WORD
        spoken = np.unique(found.word_of_phone[in_word])
        gap_of_phone = np.searchsorted(spoken, np.maximum.accumulate(found.word_of_phone), "right")
        in_gap = np.bincount(gap_of_phone, (end - start) * (~in_word & (phone == IGNORED)), len(spoken) + 1)
        spare = np.convolve(in_gap, np.ones(3))[1:-1]  # A neighbour may have been misplaced too.
        places = np.searchsorted(spoken, found.unspoken)
        needs = np.bincount(places, self._needs[found.unspoken], len(spare))
        is_said = (needs <= STATES_PER_PHONE * _MISHEARD_PHONES) & (spare >= _MISHEARD_SHARE * needs)
        return list(found.unspoken[is_said[places]])


def _fewest_frames(word: Word) -> int:
    if word.is_optional:
        return 0
    return STATES_PER_PHONE * min(map(len, word.pronunciations)) if word.pronunciations else _UNKNOWN_WORD_FRAMES


def is_filler(word: Word, inventory: Inventory) -> bool:
    """Tell whether this is an English "um" or "uh", and not the phone or a foreign word of that spelling."""
    is_phone = not word.symbols or word.symbols[0] == (word.spelling,)
    is_english = inventory == ENGLISH and not word.is_mapped
    return is_english and not (is_phone or word.is_optional) and bool(_FILLER.fullmatch(word.spelling))


class _Paths:
    """The graph of those of the `words` that have the given `numbers`.

    Before each word and after the last lies a gap, which may hold pauses and, if there are `windows`, untranscribed
    speech. With `may_skip`, a lane of junctions runs beside the words, and any gap may be left by it for a later one.
    """

    def __init__(
        self,
        words: Sequence[Word],
        numbers: Ints,
        needs: Ints,
        inventory: Inventory,
        windows: WordWindows | None,
        *,
        may_skip: bool,
    ) -> None:
        self._silence, self._is_open, self._may_skip = inventory.silence, windows is not None, may_skip
        self._inventory = inventory
        self._required = np.flatnonzero(needs)
        states = inventory.state_count
        self._any_silence, self._unknown, self._untranscribed = range(states, states + 3)
        self._filler_columns: dict[int, int] = {}
        # Plain arrays take a tenth of the memory of tuples, which counts for a book.
        self._nodes, self._arcs, self._costs = array("i"), array("i"), array("f")
        self._context = (0, 0, 0)
        """For the nodes being added: their earliest and latest frame, and the frames that later words need."""

        count, never = len(numbers), np.iinfo(np.int32).max
        earliest = [0, *(windows.earliest[numbers].tolist() if windows else [0] * count)]
        latest = [*(windows.latest[numbers].tolist() if windows else [never] * count), never]
        remaining = [*np.cumsum(needs[numbers][::-1])[::-1].tolist(), 0]
        exits, lane, turnoffs, before_optional = [START], [], [], None
        for place, number in enumerate([*numbers.tolist(), NO_WORD]):
            word = None if number == NO_WORD else words[number]
            is_tied = word is not None and word.is_tied and before_optional is not None
            if may_skip:
                self._context = (earliest[place], never, 0)
                lane.append(self._junction([]))
                exits += [] if is_tied else lane[-1:]
            self._context = (earliest[place], latest[place], remaining[place])
            ready = self._add_gap(exits, is_inner=0 < place < count)
            if not is_tied:
                if before_optional is not None:
                    self._arc(before_optional, ready)
                before_optional = ready if word and word.is_optional else None
                turnoffs.append((place, ready))
            if word:
                self._context = (earliest[place + 1], latest[place], remaining[place + 1])
                exits = self._add_word(ready, word, number, _OPTIONAL_COST if word.is_optional and not is_tied else 0)
        if windows and may_skip:
            self._join_lane(lane, turnoffs[:-1], np.searchsorted(numbers, windows.anchored))
        # Junctions are passed on the way to a frame, so a last node takes one more frame than there are.
        self._context = (0, never, 0)
        self._arc(self._add_chain([ready], [(self._any_silence, IGNORED, False)]), END)

        table = np.frombuffer(self._nodes, np.int32).reshape(-1, _NODE_FIELDS).T
        columns, self._phone, self._opens_phone, self._word, self._variant, first, last, self._frames_after = table
        sources, targets = np.frombuffer(self._arcs, np.int32).reshape(-1, 2).T
        graph = build_graph(columns, sources, targets, -np.frombuffer(self._costs, np.float32))
        self._graph = graph.within(earliest=first, latest=last)

    def search(self, score_blocks: ScoreBlocks, frame_count: int) -> Alignment | None:
        """Return the best path that reaches the end of the words, if there is one."""
        earliest, last_frame = self._graph.earliest.copy(), frame_count - (self._graph.column != JUNCTION)
        earliest[-1] = last_frame[-1] = frame_count
        latest = np.minimum(self._graph.latest, last_frame)
        one_more = np.zeros((1, self._untranscribed + 1 + len(self._filler_columns)))
        for beam, max_active in _BEAMS:
            if (beam, max_active) == _BEAMS[-1] and not self._may_skip:
                # On the last try, paths that are too far behind to finish must not crowd out the others.
                latest = np.minimum(latest, last_frame - self._frames_after)
            graph = self._graph.within(earliest=earliest, latest=latest)
            blocks = chain(map(self._with_fillers, score_blocks()), [one_more])
            if path := best_path(graph, blocks, beam=beam, max_active=max_active):
                return self._alignment(path.nodes[:-1], path.edges[:-1])
        return None

    def _alignment(self, visits: Ints, edges: Ints) -> Alignment:
        opens = np.flatnonzero(self._opens_phone[visits])
        phone, word = self._phone[visits[opens]], self._word[visits[opens]]
        # A skip may join two pauses, or two stretches of untranscribed speech.
        opens = opens[np.append(True, (np.diff(phone) != 0) | (np.diff(word) != 0) | (word[1:] != NO_WORD))]
        firsts = visits[opens]
        spans = PhoneSpans(edges[opens], np.append(edges[opens[1:]], edges[-1]), self._phone[firsts].astype(np.intp))
        nodes = np.repeat(visits, np.diff(edges))
        state_of_column = np.array([*range(self._untranscribed + 1), *self._filler_columns])
        is_speech = ~np.isin(self._phone[nodes], (self._silence, IGNORED))
        states = np.where(is_speech, state_of_column[self._graph.column[nodes]], spans.even_states(len(nodes)))
        labels, word = FrameLabels(states.astype(np.int16), spans), self._word[firsts]
        return Alignment(labels, word, self._variant[firsts], np.setdiff1d(self._required, word), np.zeros(len(word)))

    def _with_fillers(self, scores: Floats) -> Floats:
        first = STATES_PER_PHONE * self._silence
        silence = scores[:, first : first + STATES_PER_PHONE].max(axis=1)
        speech = np.maximum(
            scores[:, :first].max(axis=1, initial=-np.inf),
            scores[:, first + STATES_PER_PHONE :].max(axis=1, initial=-np.inf),
        )
        any_sound = (silence, speech - _UNKNOWN_WORD_FRAME_COST, speech - _UNTRANSCRIBED_FRAME_COST)
        drawn_out = np.maximum(scores[:, list(self._filler_columns)], speech[:, None] - _FILLER_FRAME_COST)
        return np.column_stack([scores, *any_sound, drawn_out])

    def _add_word(self, entry: int, word: Word, number: int, cost: float) -> list[int]:
        """Add each pronunciation, and return their last nodes."""
        if not word.pronunciations:
            # A noise that may be absent gets only what would otherwise be untranscribed.
            column = self._untranscribed if word.is_optional else self._unknown
            frames = [(column, IGNORED, frame == 0) for frame in range(_UNKNOWN_WORD_FRAMES)]
            return [self._add_chain([entry], frames, cost, number)]
        may_be_long = self._is_open and is_filler(word, self._inventory)
        exits = []
        for variant, phones in enumerate(word.pronunciations):
            states = [(STATES_PER_PHONE * p + s, p, s == 0) for p in phones for s in range(STATES_PER_PHONE)]
            if may_be_long:
                states[1::STATES_PER_PHONE] = [
                    (self._filler_column(c), p, o) for c, p, o in states[1::STATES_PER_PHONE]
                ]
            rarity = -word.log_probabilities[variant] if word.log_probabilities else 0
            exits.append(self._add_chain([entry], states, cost + _PRONUNCIATION_WEIGHT * rarity, number, variant))
        return exits

    def _filler_column(self, state: int) -> int:
        """Return a column in which `state` also matches other speech, since a long "um" sounds like no read phone."""
        return self._filler_columns.setdefault(state, self._untranscribed + 1 + len(self._filler_columns))

    def _add_gap(self, entries: list[int], *, is_inner: bool) -> int:
        """Add what may lie between words: nothing, a pause, or untranscribed speech with pauses. Return its exit."""
        first = STATES_PER_PHONE * self._silence
        columns = (first, self._any_silence, first + STATES_PER_PHONE - 1)
        pause = [(column, self._silence, column == first) for column in columns]
        exits = [*entries, self._add_chain(entries, pause, _PAUSE_COST * is_inner)]
        if self._is_open:
            cost = _INTERRUPTION_COST if is_inner else _UNTRANSCRIBED_COST
            speech = self._add_chain(exits, [(self._untranscribed, IGNORED, True)], cost)
            exits += [speech, self._add_chain([speech], pause)]
            self._arc(exits[-1], speech, _RESUMING_COST)
        return self._junction(exits)

    def _join_lane(self, lane: list[int], turnoffs: list[tuple[int, int]], anchored: Ints) -> None:
        """Join the lane, which has a junction per gap, and let the exits of gaps at the given places turn into it."""
        stops = np.append(anchored, len(lane) - 1)
        free_from = (stops[np.searchsorted(stops, np.arange(len(lane) - 1), "right")] - _FREE_WORDS).tolist()
        for place, free in enumerate(free_from):
            self._arc(lane[place], lane[place + 1], _SKIPPED_WORD_COST if place < free else 0)
            if place + 1 < free:
                self._arc(lane[place], lane[free])
        for place, ready in turnoffs:
            self._arc(ready, lane[place + 1], _SKIP_COST)

    def _junction(self, entries: list[int]) -> int:
        return self._add_chain(entries, [(JUNCTION, IGNORED, False)])

    def _add_chain(
        self,
        entries: list[int],
        states: list[tuple[int, int, bool]],
        cost: float = 0,
        word: int = NO_WORD,
        variant: int = 0,
    ) -> int:
        """Add (column, phone, opens the phone) nodes in a row, and return the last."""
        earliest, latest, remaining = self._context
        first = len(self._nodes) // _NODE_FIELDS
        last = first + len(states) - 1
        for node, state in enumerate(states, first):
            self._nodes.extend((*state, word, variant, earliest, latest, remaining + last - node))
        for entry in entries:
            self._arc(entry, first, cost)
        for node in range(first, last):
            self._arc(node, node + 1)
        return last

    def _arc(self, source: int, target: int, cost: float = 0) -> None:
        self._arcs.extend((source, target))
        self._costs.append(cost)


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
