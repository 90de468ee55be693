import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from pipeline.base.phones import IGNORED
from pipeline.decode.confidence import Calibration
from pipeline.decode.recognition import DecoderWeights, Recognizer, estimate
from tests.builders import ABC, planted, rows_of

A, B, C, SIL = range(4)
both_orders = pytest.mark.parametrize("order", [2, 3])


def recognize(scores, heard=(A, B, C, SIL), order=2, priors=(1,) * 12):
    table = estimate([np.array(heard)], ABC, order)
    return Recognizer(table, np.log(priors), DecoderWeights(1, 1, 0), SIL, Calibration.neutral(4)).recognize([scores])


@both_orders
@given(st.lists(st.lists(st.integers(IGNORED, SIL), min_size=1), min_size=1))
def test_the_language_model_sums_to_one_over_the_phones_that_occur(order, sequences):
    probabilities = np.exp(estimate(map(np.array, sequences), ABC, order))
    assert_allclose(probabilities.sum(axis=-1), 1, rtol=1e-5)
    assert ((probabilities > 0) == np.isin(range(4), [SIL, *np.concatenate(sequences)])).all()


@both_orders
def test_planted_phones_come_back_with_their_times(order):
    found = recognize(planted("sil a a c"), order=order)
    assert rows_of(found) == [(0, 6, SIL), (6, 12, A), (12, 18, A), (18, 24, C)]


@both_orders
def test_a_phone_that_never_occurred_is_never_decoded(order):
    assert C not in recognize(planted("c a c"), heard=[A, B, SIL], order=order).phone


@pytest.mark.parametrize(("first", "third"), [(A, A), (C, B)])
def test_a_trigram_settles_what_the_sound_leaves_open(first, third):
    scores = np.maximum(*(planted(f"{ABC.phones[first]} sil {last}") for last in "ab"))
    heard = [A, SIL, A, C, SIL, B] * 20
    assert recognize(scores, heard, order=3).phone.tolist() == [first, SIL, third]


def test_of_two_equal_posteriors_the_rarer_phone_wins():
    priors = np.repeat([0.3, 0.01, 0.3, 0.3], 3)
    assert recognize(np.maximum(planted("a"), planted("b")), priors=priors).phone.tolist() == [B]


@pytest.mark.parametrize(("frames", "expected"), [(0, []), (1, [(0, 1, B)])])
def test_fewer_frames_than_states_are_decoded(frames, expected):
    assert rows_of(recognize(planted("b")[:frames])) == expected


@pytest.mark.parametrize(
    ("spoken", "first"),
    [("b sil sil sil sil a", SIL), ("b sil sil sil sil", SIL), ("b sil a", B), ("b a sil sil sil sil", B)],
)
def test_a_short_first_phone_before_a_pause_is_a_click(spoken, first):
    found = recognize(planted(spoken))
    assert (found.phone[0], found.start[0]) == (first, 0)
    assert found.start[1:].tolist() == found.end[:-1].tolist()
