import itertools

import kaldialign
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.scoring.edits import closest_reading

phones = st.lists(st.integers(0, 2), max_size=3)


def distance(reference, hypothesis):
    return sum(left != right for left, right in kaldialign.align(list(reference), list(hypothesis), -1))


def fewest_edits(words, hypothesis):
    """Every reading is tried, and every stretch for a word without one."""
    if [] not in words:
        return min(distance(itertools.chain(*reading), hypothesis) for reading in itertools.product(*words))
    gap = words.index([])
    return min(
        fewest_edits(words[:gap], hypothesis[:start]) + fewest_edits(words[gap + 1 :], hypothesis[end:])
        for start, end in itertools.combinations_with_replacement(range(len(hypothesis) + 1), 2)
    )


def found_edits(words, hypothesis):
    return sum(distance(a.tolist(), b.tolist()) for a, b in closest_reading(words, np.array(hypothesis, int)))


@settings(deadline=None, derandomize=True, max_examples=300)
@given(st.lists(st.lists(phones, max_size=2), max_size=5), st.lists(st.integers(0, 2), max_size=7))
def test_no_reading_has_fewer_edits(words, hypothesis):
    assert found_edits(words, hypothesis) == fewest_edits(words, hypothesis)


def test_each_word_of_a_long_transcript_gets_the_reading_that_was_said():
    random = np.random.default_rng(0)
    words = random.integers(39, size=(1000, 2, 4))
    said = words[np.arange(1000), random.integers(2, size=1000)].ravel()
    ((reference, hypothesis),) = closest_reading(words.tolist(), said)
    assert reference.tolist() == hypothesis.tolist() == said.tolist()
