import numpy as np
import pytest
from numpy.testing import assert_array_equal

from pipeline.base.phones import IGNORED, FrameLabels
from pipeline.decode.alignment import NO_WORD, AlignmentGraph, refine_states
from pipeline.text.transcripts import Word
from pipeline.training.flat_start import fit_gaussians, with_squares
from tests.builders import ABC, normal, planted, rows_of, spans

A, B, C, SIL = range(4)
AB, CA, UNKNOWN = Word("ab", ((A, B),)), Word("ca", ((C, A),)), Word("?", ())


def align(words, scores, **options):
    return AlignmentGraph(words, ABC, **options).align(lambda: np.array_split(scores, 3), len(scores))


def phones(alignment):
    return alignment.labels.phones.phone.tolist()


def test_planted_states_come_back():
    scores = planted("a b c a")
    alignment = align([AB, CA], scores)
    assert_array_equal(alignment.labels.states, scores.argmax(axis=1))
    assert rows_of(alignment.labels.phones) == [(0, 6, A), (6, 12, B), (12, 18, C), (18, 24, A)]
    assert alignment.word_of_phone.tolist() == [0, 0, 1, 1]


def test_pauses_of_any_length_may_surround_words():
    alignment = align([AB, CA], planted("sil a b sil sil c a sil"))
    assert phones(alignment) == [SIL, A, B, SIL, C, A, SIL]
    assert alignment.word_of_phone.tolist() == [NO_WORD, 0, 0, NO_WORD, 1, 1, NO_WORD]


@pytest.mark.parametrize(("spoken", "expected"), [("a b", [A, B]), ("c", [C])])
def test_the_variant_that_was_spoken_is_chosen(spoken, expected):
    assert phones(align([Word("either", ((A, B), (C,)))], planted(spoken))) == expected


def test_an_unknown_word_costs_only_its_own_frames():
    alignment = align([AB, UNKNOWN, AB], planted("a b c b c a b"))
    assert rows_of(alignment.labels.phones)[2] == (12, 30, IGNORED)
    assert alignment.word_of_phone.tolist() == [0, 0, 1, 2, 2]
    assert np.flatnonzero(alignment.labels.states == IGNORED).tolist() == list(range(12, 30))


def test_untranscribed_speech_belongs_to_no_word_unless_it_must():
    scores = planted("a b sil c c c c c c sil a b")
    alignment = align([AB, AB], scores)
    assert phones(alignment) == [A, B, SIL, IGNORED, SIL, A, B]
    assert alignment.word_of_phone[3] == NO_WORD
    assert IGNORED not in phones(align([AB, AB], scores, allow_untranscribed=False))


def test_a_transcript_needs_a_frame_for_each_state():
    scores = planted("a b", frames_per_state=1)
    assert phones(align([AB], scores)) == [A, B]
    assert align([AB], scores[:-1]) is None
    assert align([AB], scores[:0]) is None


@pytest.mark.parametrize(("words", "frames"), [(4, 60), (60, 400), (60, 360)])
def test_the_beam_widens_until_even_a_wrong_transcript_ends(words, frames):
    silence = planted("sil", frames_per_state=frames)[:frames] * 0.8
    assert [phone for phone in phones(align([AB] * words, silence)) if phone != SIL] == [A, B] * words


def test_refinement_moves_states_but_not_phones_silence_or_ignored_frames():
    given = spans((0, 6, SIL), (6, 12, A), (12, 14, C), (14, 16, IGNORED), (16, 22, B))
    labels = FrameLabels(given.even_states(24), given)
    heard = [0] * 6 + [0, 1, 1, 1, 1, 2] + [2] * 4 + [3, 3, 3, 3, 4, 4] + [5] * 2
    refined = refine_states(labels, np.array_split(np.eye(12)[heard], 3), SIL)
    expected = labels.states.copy()
    expected[6:12], expected[16:22] = [0, 1, 1, 1, 1, 2], [3, 3, 3, 3, 4, 5]
    assert_array_equal(refined.states, expected)
    assert rows_of(refined.phones) == rows_of(given)


def test_gaussians_tell_states_apart_and_stay_finite_for_one_without_frames():
    states = np.repeat([0, 1], 300)
    rows = with_squares(normal(600, 3) + 5 * states[:, None])
    densities = rows @ fit_gaussians(rows, states, 3)
    assert np.isfinite(densities).all()
    assert_array_equal(densities[:, :2].argmax(axis=1), states)
