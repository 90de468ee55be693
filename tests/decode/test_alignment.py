import numpy as np
import pytest
from numpy.testing import assert_array_equal

from pipeline.base.phones import ENGLISH, IGNORED, FrameLabels
from pipeline.decode.alignment import NO_WORD, AlignmentGraph, refine_states
from pipeline.decode.mismatches import misfit
from pipeline.text.transcripts import Word
from pipeline.training.flat_start import fit_gaussians, with_squares
from tests.builders import ABC, normal, peak_bytes, planted, rows_of, spans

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
    assert [phone for phone in phones(align([AB] * words, silence, allow_untranscribed=False)) if phone != SIL] == [
        A,
        B,
    ] * words


def random_words(count, seed):
    rng = np.random.default_rng(seed)
    return [Word("w", (tuple(rng.choice(ENGLISH.silence, 4, replace=False).tolist()),)) for _ in range(count)]


def said(words, pause_every=5):
    """English scores of the words, with six frames per phone and some pauses."""
    pause = [(ENGLISH.silence,)]
    spoken = [p for n, w in enumerate(words) for each in pause * (n % pause_every == 0) + [w[1][0]] for p in each]
    states = np.repeat((3 * np.array(spoken)[:, None] + np.arange(3)).ravel(), 2)
    return 12 * (np.eye(ENGLISH.state_count, dtype=np.float32)[states] - 1)


def in_english(words, scores):
    found = AlignmentGraph(words, ENGLISH).align(lambda: [scores], len(scores))
    return found._replace(confidences=np.ones(len(found.word_of_phone)) * (found.labels.phones.phone != IGNORED))


def starts(alignment):
    numbers, firsts = np.unique(alignment.word_of_phone, return_index=True)
    return alignment.labels.phones.start[firsts[numbers != NO_WORD]].tolist()


@pytest.mark.parametrize("count", [3, 30, 2000])
@pytest.mark.parametrize("place", [0, 57, 120])
def test_unspoken_words_move_no_others(place, count):
    words = random_words(120, seed=0)
    scores = said(words)
    found = in_english([*words[:place], *random_words(count, seed=1), *words[place:]], scores)
    assert found.unspoken.tolist() == list(range(place, place + count))
    assert starts(found) == starts(in_english(words, scores))
    assert misfit(found, 100).startswith("text not spoken at")


@pytest.mark.parametrize("part", [slice(0, 50), slice(73, 121), slice(150, 200), slice(100, 104)])
def test_a_part_of_the_text_is_found_in_its_place(part):
    words = random_words(200, seed=2)
    found = in_english(words[part], said(words))
    assert starts(found) == starts(in_english(words, said(words)))[part]
    assert all(each.startswith("speech without text") for each in misfit(found, 100).split("; "))


def test_a_book_for_a_sentence_takes_little_memory():
    book = random_words(2000, seed=3) * 10 + random_words(10, seed=4) + random_words(2000, seed=5) * 10
    scores, found = said(book[20000:20010]), []
    in_english(book[20000:20010], scores)
    assert peak_bytes(lambda: found.append(in_english(book, scores))) < 500 * len(book)
    assert set(found[0].word_of_phone) == {NO_WORD, *range(20000, 20010)}


def test_a_badly_said_word_is_not_unspoken():
    words = random_words(20, seed=6)
    found = in_english([*words[:9], *random_words(3, seed=7), *words[12:]], said(words))
    assert not len(found.unspoken)


@pytest.mark.parametrize(("spoken", "expected"), [("a b c a c a a b", [0, 1, 2, 3]), ("a b a b", [0, 3])])
def test_tied_optional_words_are_taken_together_and_never_listed(spoken, expected):
    remark = [CA._replace(is_optional=True), CA._replace(is_optional=True, is_tied=True)]
    for is_open in (True, False):
        found = align([AB, *remark, AB], planted(spoken), allow_untranscribed=is_open)
        assert sorted(set(found.word_of_phone)) == expected
        assert not len(found.unspoken)


def test_one_word_of_a_remark_takes_no_speech_alone():
    remark = [CA._replace(is_optional=True), Word("bbbb", ((B,) * 4,), is_optional=True, is_tied=True)]
    assert set(align([AB, *remark, AB], planted("a b c a a b")).word_of_phone) == {0, NO_WORD, 3}


def test_an_optional_noise_takes_only_what_no_word_wants():
    noise = UNKNOWN._replace(is_optional=True)
    assert phones(align([AB, noise, AB], planted("a b a b", frames_per_state=9))) == [A, B, A, B]
    assert align([AB, noise, AB], planted("a b c c c a b")).word_of_phone.tolist() == [0, 0, 1, 2, 2]


@pytest.mark.parametrize(("log_probabilities", "expected"), [((0, -1), A), ((-1, 0), B)])
def test_the_likelier_pronunciation_wins_where_the_sound_fits_both(log_probabilities, expected):
    word = Word("either", ((A,), (B,)), log_probabilities=log_probabilities)
    assert phones(align([word], np.maximum(planted("a"), planted("b")))) == [expected]


@pytest.mark.parametrize(("spelling", "symbol", "spans_it"), [("Uh,", "AH1", True), ("ah", "ah", False)])
def test_a_filler_spans_its_sound_and_a_phone_of_that_name_does_not(spelling, symbol, spans_it):
    ah, aa = ENGLISH.index["ah"], ENGLISH.index["aa"]
    found = in_english([Word(spelling, ((ah,),), ((symbol,),))], said([Word("", ((ah, *[aa] * 20, ah),))]))
    assert (IGNORED not in phones(found)) == spans_it
    assert found.labels.states.max() < ENGLISH.state_count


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
