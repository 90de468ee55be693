import pytest

from pipeline.base.phones import ENGLISH, ENGLISH_IPA, IGNORED, LEE_HON_FOLD
from tests.builders import spans


@pytest.mark.parametrize("states", [[1], [0, 2], [0, 1, 2], [0, 1, 1, 2], [0, 0, 1, 2, 2], [0, 0, 1, 1, 1, 2, 2]])
def test_a_phone_is_cut_into_equal_thirds(states):
    assert spans((0, len(states), 2)).even_states(len(states)).tolist() == [6 + state for state in states]


def test_gaps_and_ignored_phones_have_no_state_and_empty_phones_no_frame():
    states = spans((1, 2, 0), (2, 2, 1), (2, 3, IGNORED), (4, 5, 2)).even_states(6)
    assert states.tolist() == [IGNORED, 1, IGNORED, IGNORED, 7, IGNORED]


def test_phones_recognized_where_the_reference_is_unknown_are_dropped():
    recognized = spans((0, 6, 0), (6, 9, 1), (9, 14, 2), (14, 20, 3))
    assert recognized.outside_ignored(spans((0, 5, 0), (5, 10, IGNORED), (10, 15, 0))).tolist() == [0, 2]


def test_the_45_english_phones_have_135_states_and_fold_onto_39():
    assert (len(set(ENGLISH.phones)), len(set(ENGLISH_IPA.values())), ENGLISH.state_count) == (45, 45, 135)
    assert " ".join(sorted({LEE_HON_FOLD.get(phone, phone) for phone in ENGLISH.phones})) == (
        "aa ae ah aw ay b ch d dh dx eh er ey f g hh ih iy jh k l m n ng ow oy p r s sh sil t th uh uw v w y z"
    )
