import random
import re
from itertools import islice

from hypothesis import given
from hypothesis import strategies as st

from pipeline.datasets import synthetic


@given(st.sampled_from(["english", "catalan"]), st.integers())
def test_sentences_are_plain_words_and_never_repeat(language, seed):
    sentences = list(islice(synthetic.sentences(language, random.Random(seed)), 50))
    assert len(set(sentences)) == 50
    assert all(re.fullmatch(r"[A-Z]\w*(,? \w+)+[.?]", sentence) for sentence in sentences)
