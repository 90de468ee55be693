from collections import Counter

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from pipeline.base.errors import CorpusError, SettingError
from pipeline.base.segments import Segment
from pipeline.corpus.annotations.intervals import Track, fill_gaps, mend
from pipeline.text.lexicon import Lexicon
from tests.corpus.builders import (
    CAT,
    CAT_PHONES,
    ctm,
    edges,
    evenly,
    field,
    htk,
    labelled,
    mlf,
    notes,
    phones,
    read,
    read_words,
    reasons,
    spellings,
    textgrid,
    transcribed,
    wav,
    write,
)

DOG = evenly("D AO1 G")
WORDS = [(0.0, 0.2, "the"), (0.2, 0.5, "cat")]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("x.lab", htk(CAT)),
        ("x.lab", "separator ;\n#\n" + "".join(f"{end} 26 {label}\n" for _, end, label in CAT)),
        ("x.PHN", "".join(f"{round(a * 16000)} {round(b * 16000)} {label}\n" for a, b, label in CAT)),
    ],
)
def test_sidecars_with_times(tmp_path, name, content):
    wav(tmp_path / "x.wav")
    write(tmp_path / name, content)
    corpus = read(tmp_path)
    assert phones(corpus) == CAT_PHONES
    assert edges(corpus) == [(start, end) for start, end, _ in CAT]


def test_a_lab_file_may_be_a_transcript(tmp_path):
    wav(tmp_path / "x.wav")
    write(tmp_path / "x.lab", "the cat")
    corpus = read_words(tmp_path)
    assert (spellings(corpus), field(corpus, "times")) == (["the", "cat"], [None])


def test_times_alone_load_no_lexicon(tmp_path, monkeypatch):
    monkeypatch.delattr(Lexicon, "load")
    labelled(tmp_path)
    assert field(read(tmp_path), "words") == [None]


def test_times_and_words_come_together_unless_times_are_ignored(tmp_path):
    labelled(tmp_path)
    write(tmp_path / "x.txt", "cat")
    both, words_only = read_words(tmp_path), read_words(tmp_path, ignore_times=True)
    assert (phones(both), spellings(both)) == (CAT_PHONES, ["cat"])
    assert (field(words_only, "times"), spellings(words_only)) == ([None], ["cat"])


def test_gaps_in_a_ctm_are_silence(tmp_path):
    wav(tmp_path / "x.wav")
    labels = write(tmp_path / "a.ctm", ctm({"x": [(0.2, 0.3, "K"), (0.31, 0.4, "AE1"), (0.6, 0.7, "T")]}))
    corpus = read(tmp_path, labels=(labels,))
    assert phones(corpus) == ["sil", "k", "ae", "sil", "t", "sil"]
    assert edges(corpus) == [(0, 0.2), (0.2, 0.31), (0.31, 0.4), (0.4, 0.6), (0.6, 0.7), (0.7, 1)]


def test_gaps_in_a_textgrid_are_silence_but_audio_past_its_end_is_not(tmp_path):
    wav(tmp_path / "x.wav", 5)
    textgrid(tmp_path / "x.TextGrid", ("phones", [(0, 0.1, "K"), (0.3, 0.4, "AE1"), (0.4, 1, "")]))
    corpus = read(tmp_path)
    assert phones(corpus) == ["k", "sil", "ae", "sil"]
    assert edges(corpus)[-1] == (0.4, 1)


def test_the_better_kind_wins_and_is_named(tmp_path):
    labelled(tmp_path / "audio", intervals=DOG)
    write(tmp_path / "labels" / "a.ctm", ctm({"x": DOG}))
    write(tmp_path / "labels" / "b.mlf", mlf({"x": CAT}))
    corpus = read(tmp_path / "audio", labels=(tmp_path / "labels",))
    assert phones(corpus) == CAT_PHONES
    assert "Phone times: MLF (1)" in notes(corpus)


def test_a_textgrid_beats_a_lab_file(tmp_path):
    labelled(tmp_path, intervals=DOG)
    textgrid(tmp_path / "x.TextGrid", ("phones", CAT))
    assert phones(read(tmp_path)) == CAT_PHONES


def test_labels_in_several_files(tmp_path):
    wav(tmp_path / "x.wav")
    wav(tmp_path / "y z.wav")
    labels = write(tmp_path / "a.mlf", mlf({"x": CAT})), write(tmp_path / "b.ctm", ctm({"y_z": DOG}))
    corpus = read(tmp_path, labels=labels)
    assert [phones(corpus, 0), phones(corpus, 1)] == [CAT_PHONES, ["d", "ao", "g", "sil"]]


@pytest.mark.parametrize(("audio", "labels"), [("wav/{}/x.wav", "lab/{}/x.lab"), ("{}/wav/x.wav", "{}/lab/x.lab")])
def test_parallel_folders_tell_equal_stems_apart(tmp_path, audio, labels):
    for speaker, intervals in (("ann", CAT), ("bob", DOG)):
        wav(tmp_path / audio.format(speaker))
        write(tmp_path / labels.format(speaker), htk(intervals))
    corpus = read(tmp_path)
    assert field(corpus, "speaker") == ["ann", "bob"]
    assert [phones(corpus, 0), phones(corpus, 1)] == [CAT_PHONES, ["d", "ao", "g"]]


def test_labels_are_never_borrowed_from_another_speaker(tmp_path):
    labelled(tmp_path / "ann")
    wav(tmp_path / "bob" / "x.wav")
    corpus = read(tmp_path)
    assert field(corpus, "name") == ["ann/x"]
    assert "bob/x.wav: has no labels" in reasons(corpus)


def test_a_stem_that_two_recordings_share_matches_neither(tmp_path):
    wav(tmp_path / "ann" / "x.wav")
    wav(tmp_path / "bob" / "x.wav")
    with pytest.raises(CorpusError, match="'x' is not unique"):
        read(tmp_path, labels=(write(tmp_path / "a.ctm", ctm({"x": CAT})),))


def test_labels_that_match_nothing_are_refused(tmp_path):
    transcribed(tmp_path)
    with pytest.raises(CorpusError, match=r"matches no recording.*other.*x"):
        read(tmp_path, labels=(write(tmp_path / "a.ctm", ctm({"other": CAT})),))
    with pytest.raises(SettingError, match="no such file"):
        read(tmp_path, labels=(tmp_path / "missing.ctm",))


def test_a_ctm_of_words_is_a_transcript_even_where_they_are_short(tmp_path):
    entries = {"a": evenly("I do"), "b": evenly("the cat sat there quietly")}
    for name in entries:
        wav(tmp_path / f"{name}.wav")
    corpus = read_words(tmp_path, labels=(write(tmp_path / "words.ctm", ctm(entries)),))
    assert field(corpus, "times") == [None, None]
    assert spellings(corpus) == ["I", "do"]


@pytest.mark.parametrize("name", ["phones", "Mary", "MAU", "transcription", ""])
def test_the_phone_tier_is_found_under_any_name(tmp_path, name):
    wav(tmp_path / "x.wav")
    textgrid(tmp_path / "x.TextGrid", ("John", WORDS), (name, CAT), ("bell", [(0.3, 0.4, "x")]))
    corpus = read_words(tmp_path)
    assert (phones(corpus), spellings(corpus)) == (CAT_PHONES, ["the", "cat"])


def test_a_tier_of_words_is_not_phones_whatever_its_name(tmp_path):
    wav(tmp_path / "x.wav")
    textgrid(tmp_path / "x.TextGrid", ("segments", WORDS))
    corpus = read_words(tmp_path)
    assert (field(corpus, "times"), spellings(corpus)) == ([None], ["the", "cat"])


@pytest.mark.parametrize(
    ("names", "choice"),
    [(("phonemic", "phonetic"), "Phonetic"), (("phones_auto", "phones_fixed"), "fixed"), (("a", "a"), "2")],
)
def test_two_phone_tiers_need_a_choice(tmp_path, names, choice):
    wav(tmp_path / "x.wav")
    textgrid(tmp_path / "x.TextGrid", (names[0], evenly("D AO1 G", start=0.2)), (names[1], CAT))
    with pytest.raises(CorpusError, match=rf"'{names[0]}' \(number 1\), '{names[1]}' \(number 2\).*--phone-tier"):
        read(tmp_path)
    assert phones(read(tmp_path, phone_tier=choice)) == CAT_PHONES
    with pytest.raises(CorpusError, match="no tier matches --phone-tier other"):
        read(tmp_path, phone_tier="other")


def test_slips_are_mended_and_counted(tmp_path):
    labelled(tmp_path, intervals=[(0, 0.304, "K"), (0.3, 0.5, "AE1"), (0.5, 0.5, "sp"), (0.5, 1.008, "T")])
    corpus = read(tmp_path)
    assert edges(corpus) == [(0, 0.3), (0.3, 0.5), (0.5, 1)]
    assert corpus.findings.mended == {
        "zero-length labels dropped": 1,
        "small overlaps of labels removed": 1,
        "labels cut to the length of their audio": 1,
    }


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("y.lab", htk([(0, 0.5, "K"), (0.3, 0.6, "AE1")]), "'K' (0 to 0.5 s) overlaps 'AE1' (0.3 to 0.6 s)"),
        ("y.lab", htk(evenly("K AE1 T", 1.5)), "from 0 to 4.5 s, but the audio lasts 3 s"),
        (
            "y.lab",
            "0 3200 K\n3200 16000 AE1\n",
            "0.0016 s, but the audio lasts 3 s; their times may be in another",
        ),
        ("y.phn", "0 3200 k\n3200 16000 ae\n", "end at 1 s, but the audio lasts 3 s"),
        ("y.TextGrid", "nonsense", "y.TextGrid"),
    ],
)
def test_real_faults_are_named_and_the_rest_is_read(tmp_path, name, content, message):
    labelled(tmp_path)
    wav(tmp_path / "y.wav", 3)
    write(tmp_path / name, content)
    corpus = read(tmp_path)
    assert field(corpus, "name") == ["x"]
    assert message in reasons(corpus)


times = st.floats(-0.1, 1.1).map(lambda seconds: round(seconds, 2))


@given(st.lists(times, min_size=2, max_size=12), st.lists(st.sampled_from([0, -0.2, 0.01]), min_size=12))
def test_mended_labels_are_ordered_within_the_audio_and_filled_without_gaps(cuts, slips):
    cuts = sorted(cuts)
    segments = [Segment(a, max(a, b + slip), "a") for a, b, slip in zip(cuts, cuts[1:], slips, strict=False)]
    try:
        track = mend(Track.of("x", segments), 1.0, Counter())
    except CorpusError:
        return
    filled = fill_gaps(track, 0.0, 1.0)
    assert np.all(track.start_s[1:] >= track.end_s[:-1])
    assert np.all((filled.start_s >= 0) & (filled.start_s < filled.end_s) & (filled.end_s <= 1))
    assert np.array_equal(filled.start_s[1:], filled.end_s[:-1])
    assert np.sum(filled.labels == "a") == len(track)


@pytest.mark.parametrize("names", ["12", "AB"])
def test_a_ctm_of_a_call_gives_each_channel_its_own_phones(tmp_path, names):
    soundfile.write(tmp_path / "x.wav", np.random.default_rng(0).normal(0, 0.1, (16000, 2)), 16000)
    sides = zip(names, ("K AE1 T", "S IY1 D"), strict=True)
    lines = [f"x {name} {at / 10} 0.1 {label}\n" for name, text in sides for at, label in enumerate(text.split())]
    labels = (write(tmp_path / "all.ctm", "".join(lines)),)
    write(tmp_path / "m.csv", "file,channel,speaker\nx.wav,1,ann\nx.wav,2,bob\n")
    corpus = read(tmp_path / "m.csv", labels=labels)
    assert [phones(corpus, index) for index in (0, 1)] == [["k", "ae", "t", "sil"], ["s", "iy", "d", "sil"]]
    with pytest.raises(CorpusError, match="choose one with --channel"):
        read(tmp_path / "x.wav", labels=labels)


@pytest.mark.parametrize(
    ("names", "found"),
    [(["x.en.srt"], True), (["x.en-US.srt", "x.en-US.vtt"], True), (["x.en.srt", "x.de.srt"], False)],
)
def test_subtitles_may_name_their_language_if_there_is_only_one(tmp_path, names, found):
    for stem in ("x", "y.en", "y"):
        wav(tmp_path / f"{stem}.wav")
    for name in (*names, "y.en.srt"):
        heading = "WEBVTT\n\n" if name.endswith("vtt") else ""
        write(tmp_path / name, f"{heading}1\n00:00:00.000 --> 00:00:01.000\nthe cat\n")
    stems = {utterance.recording.path.stem for utterance in read_words(tmp_path).utterances}
    assert stems == ({"x", "y.en"} if found else {"y.en"})
