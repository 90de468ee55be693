import random
from itertools import islice, pairwise

import numpy as np
import pytest

from pipeline.base.phones import ENGLISH
from pipeline.datasets import espeak, synthetic
from pipeline.datasets.espeak import SAMPLE_RATE, Phoneme, Synthesis, Voice, english_tiers


def planted(phonemes, sounding_s, duration_s):
    samples = np.zeros(round(duration_s * SAMPLE_RATE), np.float32)
    for start, end in sounding_s:
        samples[round(start * SAMPLE_RATE) : round(end * SAMPLE_RATE)] = 0.1
    return Synthesis(samples, [Phoneme(symbol, round(s * SAMPLE_RATE), word) for symbol, s, word in phonemes])


def rounded(tier):
    return [(segment.label, round(segment.start_s, 3), round(segment.end_s, 3)) for segment in tier.segments]


def test_a_closure_joins_its_stop_and_a_pause_does_not():
    phonemes = [("ʌ", 0.1, 0), ("p", 0.25, 0), ("t", 0.5, 1), ("uː", 0.55, 1)]
    speech = planted(phonemes, [(0.1, 0.2), (0.25, 0.3), (0.5, 0.7)], 1)
    words, phones = english_tiers(speech, ["up", "too"])
    assert rounded(words) == [("up", 0.1, 0.3), ("too", 0.5, 0.7)]
    assert rounded(phones) == [
        ("sil", 0, 0.1),
        ("ah", 0.1, 0.2),
        ("p", 0.2, 0.3),
        ("sil", 0.3, 0.5),
        ("t", 0.5, 0.55),
        ("uw", 0.55, 0.7),
        ("sil", 0.7, 1),
    ]


@pytest.mark.parametrize(
    ("phonemes", "expected"),
    [([("ɔːɹ", 0, 0)], ("r", 0.1, 0.2)), ([("ɔː", 0, 0), ("l", 0.2, 0)], ("l", 0.1, 0.2))],
)
def test_a_liquid_inside_a_vowel_gets_its_second_half(phonemes, expected):
    _, phones = english_tiers(planted(phonemes, [(0, 0.2)], 0.5), ["word"])
    assert rounded(phones) == [("ao", 0, 0.1), expected, ("sil", 0.2, 0.5)]


def test_the_grammar_gives_all_45_phones_with_plausible_times():
    sentences = list(islice(synthetic.sentences("english", random.Random(0)), 200))
    reading = espeak.speak(Voice("en-us", "m3", words_per_minute=195, pitch=50), sentences, seed=0)
    found = set()
    for sentence, speech in zip(sentences, reading, strict=True):
        words, phones = english_tiers(speech, sentence.split())
        assert [word.label for word in words.segments] == sentence.split()
        assert all(left.end_s == right.start_s for left, right in pairwise(phones.segments))
        assert all(0.01 < end - start < 0.4 for start, end, label, _ in phones.segments if label != "sil")
        found |= {phone.label for phone in phones.segments}
    assert found == set(ENGLISH.phones)
