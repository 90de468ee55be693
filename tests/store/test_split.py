import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.base.errors import CorpusError
from pipeline.store.splitting import Candidate, hold_out, part, train_and_dev, with_test_speakers_marked
from tests.builders import store_of, utterance
from tests.corpus.builders import field, labelled, read


def turns_of(seconds_per_speaker):
    return [
        Candidate(f"{s}-{take}", f"s{s}", seconds) for s, seconds in enumerate(seconds_per_speaker) for take in (1, 2)
    ]


def names(store):
    return [each.name for each in store.utterances]


@given(st.lists(st.floats(0.1, 5000), min_size=3), st.sampled_from(["dev", "test"]))
def test_some_but_never_all_speakers_are_held_out_whole_in_any_order(seconds, split):
    turns = turns_of(seconds)
    held, _ = hold_out(turns, split)
    assert 0 < len(held) < len(turns)
    assert not {t.speaker for t in turns if t.name in held} & {t.speaker for t in turns if t.name not in held}
    assert hold_out(turns[::-1], split)[0] == held


def test_a_minor_share_is_held_out_and_a_smaller_one_of_a_huge_corpus():
    small, huge = (len(hold_out(turns_of([seconds] * 100), "test")[0]) for seconds in (10, 3600))
    assert 0 < huge < 10 <= small <= 60


def test_the_second_of_two_speakers_is_spared_for_testing_but_not_for_tuning():
    assert hold_out(turns_of([90, 10]), "test")[0] == {"1-1", "1-2"}
    assert "too few to hold one out" in hold_out(turns_of([90, 10]), "dev")[1]


def test_without_speakers_utterances_are_set_aside_and_not_called_held_out():
    held, note = hold_out([Candidate(str(number), None, 1) for number in range(20)], "test")
    assert 0 < len(held) < 10
    assert "--speakers" in note
    assert "Held out" not in note


def test_a_corpus_that_comes_split_keeps_its_split(tmp_path):
    for folder in ("dev/a", "test/b", "train/c", "train/d"):
        labelled(tmp_path / folder)
    assert field(with_test_speakers_marked(read(tmp_path)), "split") == ["dev", "test", "train", "train"]


def test_dev_speech_is_the_given_store_or_the_own_part_and_test_speech_is_never_used():
    store = store_of(*(utterance(split, split, split=split) for split in ("train", "dev", "test")))
    assert list(map(names, train_and_dev(store, None)[:2])) == [["train"], ["dev"]]
    assert list(map(names, train_and_dev(store, store_of(utterance("given")))[:2])) == [["train"], ["given"]]
    with pytest.raises(CorpusError, match="nothing to train on"):
        train_and_dev(part(store, "test"), None)


def test_a_dev_store_never_lends_its_test_part():
    other = store_of(utterance("spare", split="train"), utterance("secret", split="test"))
    assert "secret" not in names(train_and_dev(store_of(utterance("x")), other)[1])


def test_a_single_utterance_serves_for_training_and_tuning():
    assert list(map(names, train_and_dev(store_of(utterance("x")), None)[:2])) == [["x"], ["x"]]


@pytest.mark.parametrize("corrected", "abcd")
def test_the_test_speaker_is_one_who_has_a_reference(corrected):
    turns = [Candidate(name, name, 10.0, can_be_scored=name == corrected) for name in "abcd"]
    assert hold_out(turns, "test")[0] == {corrected}
