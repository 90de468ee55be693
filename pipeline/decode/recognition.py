"""Phone recognition: a loop of three-state phones under a bigram or trigram."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pipeline.base.arrays import Floats, Ints
from pipeline.base.phones import IGNORED, STATES_PER_PHONE, Inventory, PhoneSpans
from pipeline.decode.confidence import Calibration
from pipeline.decode.viterbi import END, START, Graph, StatePath, best_path, build_graph

_BEAM = 7.0
_BEAM_PER_LANGUAGE_WEIGHT = 5.0
_MAX_ACTIVE = 2000
_CLICK_FRAMES, _PAUSE_FRAMES = 8, 20


class DecoderWeights(NamedTuple):
    """The weights of the search.

    A path scores `log posterior - prior_scale log prior` per frame and `language log P + bonus` per phone.
    """

    language: float = 2.0
    prior_scale: float = 0.4
    phone_bonus: float = 2.0


@dataclass(frozen=True)
class Recognizer:
    """Finds the best string of phones. `language_model` is (phones,) * order, and `log_priors` is (states,)."""

    language_model: Floats
    log_priors: Floats
    weights: DecoderWeights
    silence: int
    calibration: Calibration

    def recognize(self, log_posteriors: Iterable[Floats]) -> PhoneSpans:
        """Search blocks (frames, states) of log posteriors for the best phones."""
        return self.without_opening_click(self.phones_of(self.search(log_posteriors)))

    def search(self, log_posteriors: Iterable[Floats], after: int = START) -> StatePath:
        """Find the best path through the loop. It carries on from the node `after` of an earlier one."""
        offsets = self.weights.prior_scale * self.log_priors
        beam = _BEAM + _BEAM_PER_LANGUAGE_WEIGHT * self.weights.language
        blocks = (block - offsets for block in log_posteriors)
        path = best_path(self._graph, blocks, beam=beam, max_active=_MAX_ACTIVE, after=after)
        assert path is not None, "every node of the loop may end a path"
        return path

    def phones_of(self, path: StatePath) -> PhoneSpans:
        """Return the phones of a path, which may begin within one."""
        phones, states = np.divmod(self._graph.column[path.nodes], STATES_PER_PHONE)
        begins = (states == 0) | (np.arange(len(states)) == 0)
        edges = np.append(path.edges[:-1][begins], path.edges[-1])
        return PhoneSpans(edges[:-1], edges[1:], phones[begins])

    def without_opening_click(self, spans: PhoneSpans) -> PhoneSpans:
        """Give a first phone that is too short for a word to the pause after it, as a click passes for a stop."""
        start, end, phone = spans
        spoken = start[1:][phone[1:] != self.silence]
        if len(phone) < 2 or end[0] > _CLICK_FRAMES or np.append(spoken, end[-1])[0] - end[0] < _PAUSE_FRAMES:
            return spans
        return PhoneSpans(np.delete(start, 1), end[1:], phone[1:])

    @property
    def in_silence(self) -> int:
        """The node in which a long pause ends."""
        history = (self.silence,) * (self.language_model.ndim - 1)
        return STATES_PER_PHONE * (int(np.ravel_multi_index(history, self.language_model.shape[:-1])) + 1) - 1

    def __str__(self) -> str:
        table, (language, prior_scale, bonus) = self.language_model, self.weights
        is_uniform = len(np.unique(table[np.isfinite(table)])) == 1
        ngram = "no phone n-gram" if is_uniform else f"a phone {'bigram' if table.ndim == 2 else 'trigram'}"
        return f"{ngram}, language weight {language:g}, prior scale {prior_scale:g} and phone bonus {bonus:g}"

    def without_ngram(self) -> Recognizer:
        """Return the same recognizer with all phones that it knows equally likely after any other."""
        phone_count = len(self.language_model)
        is_known = np.isfinite(self.language_model.reshape(-1, phone_count)).any(axis=0)
        uniform = np.where(is_known, -np.log(is_known.sum()), -np.inf).astype(np.float32)
        return replace(self, language_model=np.tile(uniform, (phone_count, 1)))

    @cached_property
    def _graph(self) -> Graph:
        """Three nodes for each history of phones, the last of which is the one being spoken."""
        phone_count = len(self.language_model)
        table = self.language_model.reshape(-1, phone_count)
        with np.errstate(invalid="ignore"):  # A weight of 0 meets the -inf of a phone that never occurs.
            weights = np.where(table > -np.inf, self.weights.language * table + self.weights.phone_bonus, -np.inf)
        histories = np.arange(len(table))
        successors = (histories[:, None] * phone_count + np.arange(phone_count)) % len(table)
        after_silence = self.in_silence // STATES_PER_PHONE
        # An utterance opens with silence freely, although silence seldom follows silence.
        opening = np.where(np.arange(phone_count) == self.silence, 0, weights[after_silence])

        nodes = np.arange(STATES_PER_PHONE * len(table)).reshape(-1, STATES_PER_PHONE)
        arcs: list[tuple[ArrayLike, ArrayLike, ArrayLike]] = [
            (START, nodes[successors[after_silence], 0], opening),
            (nodes[:, :-1], nodes[:, 1:], 0),
            (nodes[:, -1:], nodes[successors, 0], weights),
            (np.append(nodes, START), END, 0),
        ]
        flat = [[part.ravel() for part in np.broadcast_arrays(*arc)] for arc in arcs]
        sources, targets, arc_weights = map(np.concatenate, zip(*flat, strict=True))
        return build_graph(nodes.ravel() % (STATES_PER_PHONE * phone_count), sources, targets, arc_weights)


_DISCOUNT = 0.8
MAX_TRIGRAM_PHONES = 100
"""The table and the search graph grow with the cube of the inventory."""


def estimate(sequences: Iterable[Ints], inventory: Inventory, order: int) -> Floats:
    """Estimate Kneser-Ney log probabilities, (phones,) * order, with the next phone on the last axis.

    Sequences start after silence, whether or not they open with one. A phone that never occurs gets
    probability 0, so it is never decoded.
    """
    size = len(inventory.phones)
    opening = [IGNORED, *[inventory.silence] * (order - 1)]
    spoken = (sequence[np.argmax(sequence != inventory.silence) :] for sequence in sequences if len(sequence))
    stream = np.concatenate([opening, *(part for sequence in spoken for part in (sequence, opening))]).astype(np.intp)
    grams = np.lib.stride_tricks.sliding_window_view(stream, order)
    grams = grams[(grams != IGNORED).all(axis=1)]
    shape = (size,) * order
    counts = np.bincount(np.ravel_multi_index(tuple(grams.T), shape), minlength=size**order).reshape(shape)
    occurs = np.bincount(stream[stream != IGNORED], minlength=size) > 0
    with np.errstate(divide="ignore"):
        return np.log(_smoothed(counts, occurs / occurs.sum()), dtype=np.float32)


def _smoothed(counts: Ints, uniform: Floats) -> Floats:
    lower = _smoothed((counts > 0).sum(axis=0), uniform) if counts.ndim > 1 else uniform
    totals = np.maximum(counts.sum(axis=-1, keepdims=True), 1)
    seen = np.maximum(counts - _DISCOUNT, 0) / totals
    probabilities: Floats = seen + (1 - seen.sum(axis=-1, keepdims=True)) * lower
    return probabilities
