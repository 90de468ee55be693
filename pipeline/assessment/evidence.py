"""What the posteriors say about each aligned phone of a text: the features that a scorer weighs."""

from functools import cache
from typing import NamedTuple

import numpy as np

from pipeline.assessment.alternatives import likelihood_ratios
from pipeline.base.arrays import Floats, Ints
from pipeline.base.phones import ENGLISH, IGNORED, SILENCE, STATES_PER_PHONE
from pipeline.decode.alignment import NO_WORD, Alignment
from pipeline.text.ipa import state_likeness

_SAME_AS = {"ax": "ah", "axr": "er", "dx": "t", "el": "l", "en": "n"}
PHONES = tuple(phone for phone in ENGLISH.phones if phone not in (*_SAME_AS, SILENCE))
"""CMUdict's 39 phones, which are those that the raters judged. Stress is no part of them."""
_PAUSE, _ANY_SPEECH = len(PHONES), len(PHONES) + 1
_DELETED, _ADDED = len(PHONES) + 1, len(PHONES) + 2
UNIT_OF_PHONE = np.array([(*PHONES, SILENCE).index(_SAME_AS.get(phone, phone)) for phone in ENGLISH.phones])
NOTHING = -1
"""In place of the phone that was heard."""

_SUMMING = np.kron(np.eye(_PAUSE + 1)[UNIT_OF_PHONE], np.eye(STATES_PER_PHONE)).astype(np.float32)
_LEAST_POSTERIOR = 1e-6
_ANY_SPEECH_COST = 1.5
_DELETION_BONUS = 3.0
_SPANS_AT_ONCE, _MARGIN = 500, 2


class Evidence(NamedTuple):
    """The evidence on the phones that an alignment has placed.

    Attributes:
        spans: The number of each phone's span in the alignment, (phones,).
        expected: Each phone of the text, as an index of PHONES, (phones,).
        rivals: The phone that fits best in its place, likewise, or NOTHING, (phones,).
        words: The number of its word, (phones,).
        features: Shape (phones, features).
    """

    spans: Ints
    expected: Ints
    rivals: Ints
    words: Ints
    features: Floats


def with_variants_tied(log_posteriors: Floats) -> Floats:
    """Give variants such as `ah` and `ax` the sum of their posteriors, so that a text need not mark stress."""
    tied = np.exp(log_posteriors, dtype=np.float32) @ (_SUMMING @ _SUMMING.T)
    logs: Floats = np.log(np.maximum(tied, np.finfo(np.float32).tiny)).astype(np.float16)
    return logs


def gather(alignment: Alignment, log_posteriors: Floats) -> Evidence:
    """Describe each phone of an alignment's words, given the English log posteriors (frames, states)."""
    start, end, phone = alignment.labels.phones
    units = np.where(phone == IGNORED, _ANY_SPEECH, UNIT_OF_PHONE[phone])
    edges = np.append(start, end[-1]).astype(np.int64)
    spans = np.flatnonzero((alignment.word_of_phone != NO_WORD) & (units < _PAUSE))
    parts = []
    for judged in np.array_split(spans, 1 + len(spans) // _SPANS_AT_ONCE):
        first, last = (max(judged[0] - _MARGIN, 0), judged[-1] + _MARGIN + 1) if len(judged) else (0, 1)
        own_edges = edges[first : last + 1]
        posteriors = np.exp(log_posteriors[own_edges[0] : own_edges[-1]], dtype=np.float32) @ _SUMMING
        states = posteriors.reshape(len(posteriors), -1, STATES_PER_PHONE)
        arguments = (own_edges - own_edges[0], units[first:last], judged - first)
        parts.append((likelihood_ratios(_scores(states), *arguments, len(PHONES)), _in_spans(states, *arguments)))
    ratios, in_spans = map(np.concatenate, zip(*parts, strict=True))
    expected, lengths, words = units[spans], (end - start)[spans], alignment.word_of_phone[spans]
    features = [_of_ratios(ratios, expected, lengths), in_spans, _of_timing(units, end - start, spans, words)]
    gains = np.column_stack([ratios[:, :_PAUSE], ratios[:, _PAUSE:_ADDED].max(axis=1) + _DELETION_BONUS])
    rivals = np.append(np.arange(len(PHONES)), NOTHING)[gains.argmax(axis=1)]
    return Evidence(spans, expected, rivals, words, np.hstack(features, dtype=np.float32))


def _scores(states: Floats) -> Floats:
    """Turn posteriors (frames, phones and pause, 3) into the scores (frames, 3, units) of the search."""
    scores = np.empty((len(states), STATES_PER_PHONE, _ANY_SPEECH + 1), np.float32)
    scores[:, :, :_PAUSE] = _log(states[:, :_PAUSE]).transpose(0, 2, 1)
    scores[:, :, _PAUSE] = _log(states[:, _PAUSE].sum(axis=1, keepdims=True))
    scores[:, :, _ANY_SPEECH] = scores[:, :, :_PAUSE].max(axis=(1, 2))[:, None] - _ANY_SPEECH_COST
    return scores


def _of_ratios(ratios: Floats, expected: Ints, lengths: Ints) -> Floats:
    """Sum up the likelihood ratios: the best of each kind, and the phone's share at three temperatures."""
    is_own = np.arange(_ADDED) == expected[:, None]
    rival = np.where(is_own, -np.inf, ratios[:, :_ADDED])[:, :_PAUSE].max(axis=1)
    columns = [_squashed(each) for each in (rival, 5 * rival / lengths, *ratios[:, _PAUSE:].T)]
    for temperature in (2.0, 6.0, lengths[:, None] / 2):
        odds = ratios[:, :_ADDED] / temperature
        shares = np.exp(odds - odds.max(axis=1, keepdims=True))
        shares /= shares.sum(axis=1, keepdims=True)
        alike = (shares[:, :_PAUSE] * _likeness()[expected]).sum(axis=1)
        columns += [shares[is_own], np.log(shares[is_own] + 1e-3), alike, np.log(alike + 1e-2)]
    return np.column_stack(columns)


def _in_spans(states: Floats, edges: Ints, units: Ints, judged: Ints) -> Floats:
    """Describe the posteriors within the aligned spans, whose log mean is the classic goodness of pronunciation."""
    lengths, posteriors = np.diff(edges), states.sum(axis=2)
    frames, unit = np.arange(len(states)), np.repeat(np.where(units < _PAUSE, units, 0), lengths)
    own, best = posteriors[frames, unit], posteriors.max(axis=1)
    alike = (posteriors[:, :_PAUSE] * _likeness()[unit]).sum(axis=1)
    entropy = -(posteriors * _log(posteriors)).sum(axis=1)
    per_frame = np.column_stack([own, _log(own), alike, _log(alike), best, entropy, posteriors[:, _PAUSE]])
    means = np.add.reduceat(per_frame, edges[:-1]) / lengths[:, None]
    peaks = np.maximum.reduceat(np.column_stack([own, states[frames, unit]]), edges[:-1])
    described: Floats = np.column_stack([means, _log(means[:, 0]), peaks[:, 0], _log(peaks)])[judged]
    return described


def _of_timing(units: Ints, lengths: Ints, spans: Ints, words: Ints) -> Floats:
    """Give each phone's length, the pauses and untranscribed speech on either side, and its place in its word."""
    columns = [np.log(np.minimum(lengths[spans], 100)), lengths[spans] <= STATES_PER_PHONE]
    is_inner = (np.arange(len(units)) > spans.min(initial=len(units))) & (np.arange(len(units)) < spans.max(initial=0))
    for kind in (units == _PAUSE, (units == _PAUSE) & is_inner, units == _ANY_SPEECH):
        # Running sums give the frames of this kind between one phone and the next.
        running = np.cumsum(lengths * kind)
        between = np.log1p(np.minimum(np.diff(np.concatenate([[0], running[spans], running[-1:]])), 50) / 10)
        columns += [between[:-1], between[1:]]
    is_edge = np.diff(words, prepend=NO_WORD, append=NO_WORD) != 0
    return np.column_stack([*columns, is_edge[:-1], is_edge[1:], is_edge[:-1] & is_edge[1:]])


def _log(posteriors: Floats) -> Floats:
    logs: Floats = np.log(posteriors + _LEAST_POSTERIOR)
    return logs


def _squashed(ratios: Floats) -> Floats:
    squashed: Floats = np.arcsinh(np.clip(ratios, -200, 200) / 4)
    return squashed


@cache
def _likeness() -> Floats:
    """How alike each two of PHONES are, from 0 to 1."""
    states = STATES_PER_PHONE * np.array([ENGLISH.index[phone] for phone in PHONES])
    return state_likeness(ENGLISH)[np.ix_(states, states)]
