import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.base.phones import ENGLISH, IGNORED
from pipeline.scoring.protocols import choose
from pipeline.scoring.results import Confusion
from pipeline.scoring.tally import Tally
from pipeline.text.transcripts import Word

AA, AO, B, K, SIL = (ENGLISH.index[phone] for phone in ("aa", "ao", "b", "k", "sil"))


def new_tally():
    return Tally(choose("default", ENGLISH))


def finish(tally):
    return tally.scores(held_out=True, caveats=[])


def log_posteriors(*frames):
    rows = np.full((len(frames), ENGLISH.state_count), -np.inf, dtype=np.float32)
    for row, posteriors in zip(rows, frames, strict=True):
        row[list(posteriors)] = np.log(list(posteriors.values()))
    return rows


def add_speaker(tally, speaker, *, wrong, phones=100):
    tally.add_phones(speaker, np.full(phones, K), np.repeat([B, K], [wrong, phones - wrong]))


def test_phone_accuracy_sums_posteriors_into_folded_classes():
    tally = new_tally()
    split_vowel = {3 * AA: 0.25, 3 * AO + 1: 0.35, 3 * B: 0.4}
    frames = log_posteriors(split_vowel, {3 * SIL: 1.0}, split_vowel, split_vowel)
    tally.add_frames("a", frames, np.array([3 * AA, 3 * SIL, IGNORED, 3 * B]))
    scores = finish(tally)
    assert scores.frames == 3
    assert scores.cross_entropy == pytest.approx(-np.log(0.25 * 0.4) / 3)
    assert scores.state_accuracy == pytest.approx(200 / 3)
    assert scores.phone_accuracy == pytest.approx(200 / 3)


def test_overall_rate_weighs_speakers_by_their_phones():
    tally = new_tally()
    add_speaker(tally, "b", wrong=90, phones=300)
    add_speaker(tally, None, wrong=0)
    add_speaker(tally, "a", wrong=10)
    scores = finish(tally)
    assert scores.phone_error_rate == 20
    assert [(row.speaker, row.phone_error_rate) for row in scores.speakers] == [
        ("a", 10),
        ("b", 30),
        (None, 0),
    ]


def test_confusions_name_substitutions_deletions_and_insertions():
    tally = new_tally()
    for reference, hypothesis in [([AO, K], [AA, B]), ([K], [B]), ([K], [SIL]), ([SIL], [B])]:
        tally.add_phones("a", np.array(reference), np.array(hypothesis))
    scores = finish(tally)
    assert (scores.substitutions, scores.deletions, scores.insertions) == (2, 1, 1)
    assert scores.confusions[0] == Confusion("k", "b", 2)
    assert set(scores.confusions[1:]) == {("aa", "aa", 1), ("k", None, 1), (None, "b", 1)}


def test_interval_matches_the_standard_error_over_speakers_and_repeats():
    rates = np.random.default_rng(1).integers(10, 50, size=60)
    tally = new_tally()
    for speaker, rate in enumerate(rates):
        add_speaker(tally, str(speaker), wrong=rate)
    margin = 1.96 * rates.std() / np.sqrt(len(rates))
    interval = finish(tally).intervals.phone_error_rate
    assert interval == pytest.approx((rates.mean() - margin, rates.mean() + margin), abs=0.1 * margin)
    assert finish(tally).intervals.phone_error_rate == interval


def test_any_reading_is_right_and_the_first_gives_the_length():
    tally = new_tally()
    words = [Word("a", ((K, AA, B), (K, AO))), Word("?", ()), Word("b", ((B, AA),))]
    tally.add_words("a", words, np.array([SIL, K, AA, SIL, K, K, K, B, K]), 100)
    scores = finish(tally)
    assert (scores.reference_phones, scores.phone_error_rate) == (5, 20)
    assert scores.unscored_share == pytest.approx(100 / 3)


def test_an_error_rate_above_100_lies_within_its_interval():
    tally = new_tally()
    for speaker, heard in (("a", 20), ("b", 30)):
        tally.add_phones(speaker, np.full(10, K), np.full(heard, B))
    low, high = finish(tally).intervals.phone_error_rate
    assert 0 == low < 250 < high


def test_no_interval_without_two_known_speakers():
    tally = new_tally()
    add_speaker(tally, "a", wrong=10)
    add_speaker(tally, None, wrong=30)
    assert finish(tally).intervals.phone_error_rate is None


def test_nothing_scored_gives_no_rates():
    result = finish(new_tally()).to_json()
    assert [result[key] for key in ("cross_entropy", "phone_error_rate", "speakers")] == [None, None, []]


phone_lists = st.lists(st.sampled_from([IGNORED, AA, AO, B, SIL]), max_size=5)


@given(st.lists(st.tuples(st.sampled_from(["a", "b", None]), phone_lists, phone_lists), max_size=6))
def test_json_is_plain_and_finite_and_speakers_add_up(utterances):
    tally = new_tally()
    for speaker, reference, hypothesis in utterances:
        states = np.array([max(3 * phone, IGNORED) for phone in reference], dtype=int)
        tally.add_frames(speaker, log_posteriors(*[{3 * B: 1.0}] * len(states)), states)
        tally.add_phones(speaker, np.array(reference, dtype=int), np.array(hypothesis, dtype=int))
    result = finish(tally).to_json()
    assert json.loads(json.dumps(result, allow_nan=False)) == result
    for count in ("substitutions", "deletions", "insertions", "reference_phones", "frames"):
        assert sum(row[count] for row in result["speakers"]) == result[count]
