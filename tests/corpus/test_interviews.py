"""Telling speakers' tiers from others, and matching them to channels."""

import numpy as np
import pytest
import soundfile

from pipeline.base.errors import CorpusError, SettingError
from tests.corpus.builders import evenly, field, notes, read_words, reasons, textgrid, wav

ANN = [(0, 2.5, "the cat sat the cat sat the cat"), (3, 5, "the cat sat the cat sat")]
BOB = [(5.2, 6, "yes no yes")]


@pytest.fixture
def speakers(tmp_path):
    wav(tmp_path / "x.wav", 6)

    def find(*rows, **options):
        textgrid(tmp_path / "x.TextGrid", *rows, seconds=6)
        return list(dict.fromkeys(field(read_words(tmp_path, for_alignment=True, **options), "speaker")))

    return find


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (("Participant utterances", "Interviewer"), ["Participant", "Interviewer"]),
        (("transcript", "Interviewer"), ["transcript", "Interviewer"]),
        (("Ann (left) [text]", "Interviewer (phone)"), ["Ann (left)", "Interviewer (phone)"]),
        (("Text (Ann)", "Bob Jr."), ["Ann", "Bob Jr."]),
    ],
)
def test_tiers_that_take_turns_are_speakers(speakers, names, expected):
    assert speakers((names[0], ANN), (names[1], BOB)) == expected


@pytest.mark.parametrize(
    "layer",
    [
        ("style", [(0.4, 1, "casual speech"), (5, 5.2, "careful")]),
        ("Code", [(1, 1.2, "ING")]),
        ("Thema", [(0, 6, "growing up")]),
        ("Stil", [(0, 2.5, "read"), (3, 5, "free")]),
    ],
)
def test_a_tier_that_classifies_speech_is_no_speaker(speakers, tmp_path, layer):
    assert speakers(("Ann", ANN), layer, ("Bob", BOB)) == ["Ann", "Bob"]
    corpus = read_words(tmp_path)
    assert not corpus.findings.left_out
    assert f"Tiers taken for speech: 'Ann', 'Bob'; not '{layer[0]}'" in notes(corpus)


@pytest.mark.parametrize("bob", [[(1, 1.8, "yes"), (3.5, 4, "yes")], [(0.2, 2.4, "yes no " * 4), (3.2, 5, "no " * 7)]])
def test_a_speaker_may_never_speak_alone(speakers, bob):
    assert speakers(("Ann", ANN), ("Bob", bob)) == ["Ann", "Bob"]


def test_tiers_settles_doubt(speakers):
    rows = ("Lee, Ann", ANN), ("Bob", [(a, b, "yes no " * 4) for a, b, _ in ANN]), ("notes", BOB)
    with pytest.raises(CorpusError, match=r"'Lee, Ann' \(number 1\), 'Bob' \(number 2\).*--tiers"):
        speakers(*rows)
    assert speakers(*rows, tiers=("Lee, Ann",)) == ["Lee, Ann"]
    assert speakers(*rows, tiers=("bob, 1", "notes")) == ["Lee, Ann", "Bob", "notes"]
    with pytest.raises(SettingError, match="no file has a tier or speaker 'Bbo'"):
        speakers(*rows, tiers=("1,Bbo",))
    with pytest.raises(CorpusError, match="no tier matches --tiers Cy"):
        speakers(*rows, tiers=("Cy",))


def call(folder, ann_gains, bob_gains):
    """Ann speaks from 0 to 3 s and Bob from 2 to 5 s, with a gain on each channel."""
    rng, time_s = np.random.default_rng(0), np.arange(96000) / 16000
    ann, bob = (rng.normal(0, 0.1, len(time_s)) * (abs(time_s - middle) < 1.5) for middle in (1.5, 3.5))
    noise = rng.normal(0, 1e-4, (len(time_s), 2))
    soundfile.write(folder / "x.wav", np.outer(ann, ann_gains) + np.outer(bob, bob_gains) + noise, 16000)
    textgrid(folder / "x.TextGrid", ("Ann", [(0, 3, "the cat sat")]), ("Bob", [(2, 5, "yes no yes")]), seconds=6)
    return folder


def channels(corpus):
    return [(each.speaker, each.recording.channel) for each in corpus.utterances]


@pytest.mark.parametrize("gains", [((0, 1), (1, 0)), ((0.2, 1), (1, 0.2)), ((0.01, 1), (0.05, 0.1))])
def test_each_speaker_is_heard_on_their_channel_and_overlap_is_kept(tmp_path, gains):
    corpus = read_words(call(tmp_path, *gains))
    assert channels(corpus) == [("Ann", 1), ("Bob", 0)]
    assert "x: Ann on 2, Bob on 1" in notes(corpus)
    assert channels(read_words(tmp_path, tiers=("Ann",))) == [("Ann", 1)]
    assert channels(read_words(tmp_path, channel=1, for_alignment=True)) == [("Ann", 0), ("Bob", 0)]


@pytest.mark.parametrize("gains", [((1, 1), (1, 1)), ((1, 0.6), (0.6, 1)), ((1, 0), (0.05, 0))])
def test_ordinary_stereo_stays_mixed(tmp_path, gains):
    assert channels(read_words(call(tmp_path, *gains), for_alignment=True)) == [("Ann", None), ("Bob", None)]


def test_overlapping_phones_on_two_channels_are_kept(tmp_path):
    call(tmp_path, (1, 0), (0, 1))
    ann, bob = evenly("K AE1 T " * 10), evenly("Y EH1 S " * 10, start=2)
    textgrid(tmp_path / "x.TextGrid", ("Ann - phones", [*ann, (3, 6, "")]), ("Bob - phones", bob), seconds=6)
    corpus = read_words(tmp_path)
    assert (channels(corpus), reasons(corpus)) == ([("Ann", 0), ("Bob", 1)], "")
    assert [(each.start_s, each.end_s) for each in corpus.utterances] == [(0, 3), (2, 5)]
