"""First labels from transcripts alone: spread the phones evenly, then realign with Gaussians.

Gaussians on single frames cannot learn a shifted boundary, as a network with 31 frames of context could.
"""

from dataclasses import replace
from functools import partial

import numpy as np
import scipy.sparse

from pipeline.base.arrays import Floats, Ints
from pipeline.base.messages import Progress
from pipeline.base.parallel import threads
from pipeline.base.phones import IGNORED, STATES_PER_PHONE, FrameLabels
from pipeline.decode.alignment import AlignmentGraph
from pipeline.features.context import context_features, with_mean_removal
from pipeline.features.front_end import FrontEnd
from pipeline.features.logmel import band_cosines
from pipeline.store.store import Store, StoredUtterance

_FRAMES = 300_000
_PASSES = 12
_CEPSTRA = 13
_FEATURES = 3 * _CEPSTRA
_LITTLE_FRAMES = 120_000
_TIED_FEATURES = (*range(4, 12), *[_FEATURES] * 4)
"""On little speech, full Gaussians learn the even spread by heart. So tied ones go first, on this many features."""
_DENSITY_SCALE = 0.3
"""Neighbouring frames are far from independent; this brings densities to the scale of the graph's costs."""
_PHONES_IN_UNKNOWN_WORD = 6


def flat_start(store: Store, front_end: FrontEnd, progress: Progress) -> Store:
    """Label some of the transcribed utterances without any trained model, and return those."""
    utterances, state_count = _easiest(store), store.inventory.state_count
    front_end = FrontEnd(front_end.config.log_mel_only(), front_end.training_mean)
    bases = with_mean_removal(_differences(front_end.config.context)), band_cosines(store.bands, _CEPSTRA)

    def features(utterance: StoredUtterance) -> Floats:
        windows = front_end.windows(utterance.frames)
        blocks = np.array_split(np.arange(len(windows)), len(windows) // 1024 + 1)
        return with_squares(np.concatenate([context_features(windows[block], *bases) for block in blocks]))

    edges = np.cumsum([len(utterance.frames) for utterance in utterances])[:-1]
    transcripts = [AlignmentGraph(u.words or (), store.inventory, allow_untranscribed=False) for u in utterances]
    states = [_even_states(utterance, store.inventory.silence) for utterance in utterances]
    with threads() as pool:
        rows = np.concatenate(pool.map(features, utterances))
        jobs = list(zip(transcripts, np.split(rows, edges), strict=True))
        passes = [(count, True) for count in _TIED_FEATURES if len(rows) < _LITTLE_FRAMES]
        passes += [(_FEATURES, False)] * _PASSES
        for done, (count, tied) in enumerate(passes, 1):
            used = np.r_[:count, _FEATURES : _FEATURES + count, -1] if count < _FEATURES else slice(None)
            gaussians = np.zeros((rows.shape[1], state_count), np.float32)
            gaussians[used] = _DENSITY_SCALE * fit_gaussians(
                rows[:, used], np.concatenate(states), state_count, tied=tied
            )
            labels = pool.map(partial(_align, gaussians), jobs)
            states = [
                new.states if new else np.full_like(old, IGNORED) for new, old in zip(labels, states, strict=True)
            ]
            progress.advance("Flat start", done, len(passes))
    return store.only(replace(u, labels=new) for u, new in zip(utterances, labels, strict=True) if new)


def _align(gaussians: Floats, job: tuple[AlignmentGraph, Floats]) -> FrameLabels | None:
    transcript, rows = job
    alignment = transcript.align(lambda: [rows @ gaussians], len(rows))
    return alignment and alignment.labels


def _easiest(store: Store) -> list[StoredUtterance]:
    """Choose short utterances without unknown words, in which even spacing is least wrong."""

    def difficulty(utterance: StoredUtterance) -> int:
        return len(utterance.frames) * (1 + sum(not word.pronunciations for word in utterance.words or ()))

    ranked = sorted((utterance for utterance in store.utterances if utterance.words), key=difficulty)
    before = np.cumsum([0, *(len(utterance.frames) for utterance in ranked[:-1])])
    return ranked[: np.searchsorted(before, _FRAMES)]


def _differences(context: int) -> Floats:
    """Return the basis (3, context) that gives the centre frame, and its first and second differences."""
    slope = np.arange(-2, 3) / 10
    kernels = (np.ones(1), slope, np.convolve(slope, slope))
    return np.array([np.pad(kernel, (context - len(kernel)) // 2) for kernel in kernels], np.float32)


def _even_states(utterance: StoredUtterance, silence: int) -> Ints:
    """Label quiet stretches as silence, and share the other frames equally among the transcript's states."""
    phones = [
        phone
        for word in [word for word in utterance.words or () if not word.is_optional] or utterance.words or ()
        for phone in (word.pronunciations[0] if word.pronunciations else [IGNORED] * _PHONES_IN_UNKNOWN_WORD)
    ]
    sequence = STATES_PER_PHONE * np.array(phones)[:, None] + np.arange(STATES_PER_PHONE)
    sequence[np.array(phones) == IGNORED] = IGNORED
    level = np.log(np.exp(utterance.frames).mean(axis=1))
    loudest_near = np.lib.stride_tricks.sliding_window_view(np.pad(level, 5, mode="edge"), 11).max(axis=1)
    quiet, loud = np.percentile(level, [3, 90])
    is_speech = loudest_near >= quiet + 0.35 * (loud - quiet)
    states = STATES_PER_PHONE * silence + np.arange(len(level)) % STATES_PER_PHONE
    states[is_speech] = sequence.ravel()[np.arange(is_speech.sum()) * sequence.size // is_speech.sum()]
    return states


_PRIOR_FRAMES = 10


def with_squares(features: Floats) -> Floats:
    """Turn rows of `x` into rows of `x`, `x²` and 1, in which a diagonal Gaussian's log density is linear."""
    return np.hstack([features, features * features, np.ones_like(features[:, :1])])


def fit_gaussians(rows: Floats, states: Ints, state_count: int, *, tied: bool = False) -> Floats:
    """Fit a Gaussian per state, as the matrix (columns, states) that takes `with_squares` rows to log densities.

    A rare state stays near the overall Gaussian. With `tied`, the states of a phone share their mean, and all
    states share their variances.
    """
    frames = np.flatnonzero(states != IGNORED)
    ones = np.ones(len(frames), rows.dtype)
    membership = scipy.sparse.csr_array((ones, (states[frames], frames)), shape=(state_count, len(rows)))
    sums = (membership @ rows).astype(np.float64)
    overall = sums.sum(axis=0) / max(len(frames), 1)
    if tied:
        sums = sums.reshape(-1, STATES_PER_PHONE, sums.shape[1]).sum(axis=1).repeat(STATES_PER_PHONE, axis=0)
    sums += _PRIOR_FRAMES * overall
    means, squares = np.split(sums[:, :-1] / sums[:, -1:], 2, axis=1)
    variances = np.maximum(squares - means * means, 1e-4)
    if tied:
        variances[:] = np.average(variances, axis=0, weights=sums[:, -1] + 1e-9)
    constants = -0.5 * (np.log(variances) + means * means / variances).sum(axis=1, keepdims=True)
    return np.hstack([means / variances, -0.5 / variances, constants]).T.astype(np.float32)
