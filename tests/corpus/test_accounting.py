"""Which labels win, and what is said about the files that are not used."""

import json
import random
import re

import numpy as np
import pytest

from pipeline.base.messages import LeftOut
from pipeline.base.segments import Annotation, Segment, Tier
from pipeline.corpus.annotations.intervals import Track, with_noise
from pipeline.corpus.summary import describe_findings, describe_items
from pipeline.formats import ledger
from pipeline.formats.ctm import render_many
from pipeline.formats.htk import render_mlf
from pipeline.formats.textgrid import render as render_textgrid
from pipeline.words.corpus import WordOptions, read_word_corpus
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


def fates(corpus):
    return {file.name: fate for file, fate in corpus.findings.files.items()}


def test_the_ranking_holds_across_folders(tmp_path):
    for speaker in ("ann", "bob"):
        labelled(tmp_path / speaker, intervals=evenly("sil S AE1 T sil", 0.2))
        textgrid(tmp_path / f"textgrids/{speaker}/x.TextGrid", ("phones", CAT))
    corpus = read(tmp_path)
    assert [phones(corpus, index) for index in (0, 1)] == [CAT_PHONES, CAT_PHONES]
    assert fates(corpus) == {"x.wav": "used", "x.TextGrid": "used", "x.lab": "passed over"}
    assert "4 used, 2 passed over" in "\n".join(describe_findings(corpus.findings, None))


def test_a_farther_file_that_could_be_anothers_is_only_counted(tmp_path):
    for speaker in ("ann", "bob"):
        labelled(tmp_path / speaker)
    textgrid(tmp_path / "old/x.TextGrid", ("phones", evenly("S AE1 T")))
    corpus = read(tmp_path)
    assert (phones(corpus), fates(corpus)["x.TextGrid"], reasons(corpus)) == (CAT_PHONES, "passed over", "")


def test_unreadable_audio_and_its_transcript_are_explained(tmp_path):
    wav(tmp_path / "a.wav")
    for name in ("a.txt", "b.txt", "b.wav", "c.raw"):
        write(tmp_path / name, "the cat")
    assert {file.name: why for file, why in read_words(tmp_path).findings.passed_over.items()} == {
        "b.txt": "the recording is not used",
        "c.raw": "not a kind of audio that is read; convert it to WAV",
    }


@pytest.mark.parametrize("keeps_mark", [True, False])
@pytest.mark.parametrize("added", ["notes", "utterances"])
def test_a_tier_added_to_our_textgrid_does_not_make_its_phones_the_users(tmp_path, added, keeps_mark):
    wav(tmp_path / "x.wav")
    grid, ours = tmp_path / "x.TextGrid", Tier("phones", [Segment(*row) for row in CAT])
    ledger.write_recorded(grid, render_textgrid(Annotation("x", 1.0, [ours]), marked=True))
    mark = re.search("!.*", grid.read_text())[0]
    edited = render_textgrid(Annotation("x", 1.0, [ours, Tier(added, [Segment(0, 1, "the cat")])]))
    write(grid, edited.replace("item []:", f"item []: {mark}") if keeps_mark else edited)
    if keeps_mark:
        (tmp_path / ".phonepipe-ledger").unlink()
    [utterance] = read_words(tmp_path).utterances
    assert (utterance.model_labelled, utterance.times is None) == (added == "notes", added == "utterances")

    write(grid, grid.read_text().replace(f'"{CAT[1][2]}"', '"S"', 1))
    [utterance] = read_words(tmp_path).utterances
    assert (utterance.model_labelled, utterance.times is None) == (False, False)


def test_every_file_that_could_be_audio_or_labels_has_a_fate(tmp_path):
    for name in ("a", "b", "c"):
        wav(tmp_path / f"{name}.wav")
    write(tmp_path / "m.csv", "file,text,channel\na.wav,the cat,1\nb.wav,the cat,left\n")
    for name in ("ages.csv", "README.txt", "a.trs", "all.ctm", "photo.jpg"):
        write(tmp_path / name, "name,age\nann,3\n")
    corpus = read_words(tmp_path)
    assert fates(corpus) == {
        **dict.fromkeys(["a.wav", "m.csv"], "used"),
        **dict.fromkeys(["b.wav", "c.wav"], "left out"),
        **dict.fromkeys(["ages.csv", "README.txt", "a.trs", "all.ctm"], "passed over"),
    }
    assert [item for item, _ in corpus.findings.left_out] == [f"{tmp_path / 'm.csv'}, line 3", str(tmp_path / "c.wav")]


def test_a_word_corpus_lists_the_clips_that_its_manifest_lacks(tmp_path):
    for name in ("a", "b"):
        wav(tmp_path / f"{name}.wav")
    write(tmp_path / "m.csv", "file,word\na.wav,yes\n")
    corpus = read_word_corpus(tmp_path, WordOptions())
    assert fates(corpus) == {"a.wav": "used", "m.csv": "used", "b.wav": "left out"}


@pytest.mark.parametrize(("name", "render"), [("x.ctm", ctm), ("x.mlf", mlf)])
def test_our_own_output_yields_to_a_transcript_until_it_is_corrected(tmp_path, name, render):
    transcribed(tmp_path / "corpus")
    ledger.write_recorded(guess := tmp_path / name, render({"x": CAT}))
    corpus = read_words(tmp_path / "corpus", labels=(guess,))
    assert (field(corpus, "times"), spellings(corpus), fates(corpus)[name]) == ([None], ["the", "cat"], "passed over")

    (tmp_path / "corpus/x.txt").unlink()
    corpus = read(tmp_path / "corpus", labels=(guess,))
    assert (phones(corpus), field(corpus, "model_labelled")) == (CAT_PHONES, [True])
    assert field(read(tmp_path / "corpus", labels=(guess,), ignore_times=True), "model_labelled") == [True]

    write(guess, guess.read_text().replace(" K\n", " S\n"))
    corpus = read(tmp_path / "corpus", labels=(guess,))
    assert (phones(corpus)[1], field(corpus, "model_labelled")) == ("s", [False])


def test_a_lhotse_alignment_gives_phone_times_and_beats_a_file_beside_the_audio(tmp_path):
    labelled(tmp_path, intervals=evenly("S AE1 T"))
    source = {"type": "file", "channels": [0], "source": "x.wav"}
    recording = {"id": "x", "sources": [source], "sampling_rate": 16000, "num_samples": 16000, "duration": 1.0}
    alignment = {"phone": [[label, start, round(end - start, 6), None] for start, end, label in CAT[1:4]]}
    supervision = {"id": "x-0", "recording_id": "x", "start": 0.1, "duration": 0.8, "channel": 0}
    write(tmp_path / "recordings.jsonl", json.dumps(recording))
    write(tmp_path / "supervisions.jsonl", json.dumps(supervision | {"alignment": alignment}))
    corpus = read(tmp_path)
    assert (phones(corpus), edges(corpus)[1], fates(corpus)["x.lab"]) == (CAT_PHONES, (0.1, 0.2), "passed over")


def test_an_empty_cell_is_called_an_empty_transcript(tmp_path):
    labelled(tmp_path)
    wav(tmp_path / "y.wav")
    write(tmp_path / "m.csv", "file,text\nx.wav,cat\ny.wav,\n")
    assert reasons(read_words(tmp_path)).endswith("line 3: its transcript is empty")


def test_blank_phones_under_a_word_are_not_silence(tmp_path):
    wav(tmp_path / "x.wav")
    words = [(0, 0.2, "sil"), (0.2, 0.51, "cat"), (0.6, 0.8, "[laughter]")]
    textgrid(tmp_path / "x.TextGrid", ("words", words), ("phones", [(0, 0.2, ""), *CAT[1:4], (0.5, 1, "")]))
    corpus = read_words(tmp_path)
    assert phones(corpus) == [*CAT_PHONES, None, "sil"]
    assert edges(corpus)[-3:] == [(0.5, 0.6), (0.6, 0.8), (0.8, 1)]


def test_what_lies_between_the_utterances_that_we_aligned_is_not_silence(tmp_path):
    wav(tmp_path / "x.wav")
    grid = textgrid(tmp_path / "x.TextGrid", ("phones", [*CAT[:4], (0.5, 1, "")]))
    ledger.write_recorded(grid, grid.read_text())
    write(grid, grid.read_text().replace('"K"', '"S"'))
    assert phones(read(tmp_path)) == ["sil", "s", "ae", "t", None]


def test_an_utterance_without_any_phones_is_not_silence(tmp_path):
    wav(tmp_path / "x.wav")
    said = [(0.1, 0.6, "the cat"), (0.7, 0.9, "no no")]
    textgrid(tmp_path / "x.TextGrid", ("utterances", said), ("phones", [(0, 0.2, ""), *CAT[1:4], (0.5, 1, "")]))
    assert phones(read_words(tmp_path)) == [*CAT_PHONES, None, "sil"]


@pytest.mark.parametrize("seed", range(20))
def test_noise_replaces_only_blanks_and_the_labels_still_tile(seed):
    choose = random.Random(seed)
    track = Track.of("", [Segment(*row) for row in evenly(" ".join(["a"] * 12), 0.25)])
    track.labels[choose.sample(range(12), 6)] = ""
    cuts = sorted(choose.uniform(0, 3) for _ in range(8))
    marked = with_noise(track, [Track.of("", [Segment(*cuts[i : i + 2], "w") for i in range(0, 8, 2)])])
    assert (marked.start_s[0], marked.end_s[-1]) == (0, 3)
    np.testing.assert_array_equal(marked.start_s[1:], marked.end_s[:-1])
    np.testing.assert_array_equal(marked.start_s[marked.labels == "a"], track.start_s[track.labels == "a"])


@pytest.mark.parametrize(("words", "utterances"), [("Ann - words", "Ann"), ("words", "Ann"), ("words", "text")])
def test_an_edited_utterance_tier_beats_the_word_tier_that_was_aligned_from_it(tmp_path, words, utterances):
    wav(tmp_path / "x.wav")
    textgrid(tmp_path / "x.TextGrid", (words, evenly("the cat no", 0.3)), (utterances, [(0, 0.9, "the cat sat")]))
    assert spellings(read_words(tmp_path, for_alignment=True)) == ["the", "cat", "sat"]


def test_speakers_that_differ_only_in_case_are_one_person(tmp_path):
    for name in "abc":
        wav(tmp_path / f"{name}.wav")
    write(tmp_path / "m.csv", "file,speaker,text\na.wav,Ann,the cat\nb.wav,ann,the cat\nc.wav,ANN,the cat\n")
    assert field(read_words(tmp_path), "speaker") == ["Ann"] * 3


def test_an_empty_transcript_is_called_empty(tmp_path):
    labelled(tmp_path)
    transcribed(tmp_path, "y", " \n")
    assert "y.txt is empty" in reasons(read(tmp_path))


def test_files_that_are_not_unicode_are_named_each_time(tmp_path):
    wav(tmp_path / "corpus/x.wav")
    (tmp_path / "corpus/x.txt").write_bytes("café".encode("cp1252"))
    (lexicon := tmp_path / "my.dict").write_bytes("café K AE1 F EY1\n".encode("cp1252"))
    for _ in range(2):
        assert "Windows-1252: my.dict, x.txt" in notes(read(tmp_path / "corpus", lexicon=lexicon))


def test_an_item_is_named_although_its_name_occurs_in_the_reason():
    items = [LeftOut("a", "it has no words"), LeftOut("x.lab", "x.lab, line 2: bad")]
    assert describe_items(items) == ["  a: it has no words", "  x.lab, line 2: bad"]


def test_labels_of_a_recording_that_is_left_out_are_counted_with_it(tmp_path):
    labelled(tmp_path)
    wav(tmp_path / "y.wav")
    write(tmp_path / "y.lab", htk(evenly("K AE1 T", 1.0)))
    assert [name for name, fate in fates(read(tmp_path)).items() if fate == "left out"] == ["y.wav", "y.lab"]


def test_our_own_entries_are_known_in_a_joined_mlf_until_they_are_corrected(tmp_path):
    tiers = [Tier("phones", [Segment(start, end, label or "sil", 0.9) for start, end, label in CAT])]
    text = "".join(render_mlf(Annotation(name, 1.0, tiers)) for name in "xy")
    joined = write(tmp_path / "all.mlf", text.replace(" K ", " S ", 1))
    for name in "xy":
        transcribed(tmp_path / "corpus", name)
        (tmp_path / f"corpus/{name}.txt").unlink()
    assert field(read(tmp_path / "corpus", labels=(joined,)), "model_labelled") == [False, True]


def test_our_own_lines_are_known_in_a_joined_and_sorted_ctm(tmp_path):
    tiers = [Tier("phones", [Segment(start, end, label or "sil", 0.9) for start, end, label in CAT])]
    lines = render_many([Annotation(name, 1.0, tiers) for name in "xy"]).splitlines(keepends=True)
    joined = write(tmp_path / "all.ctm", "".join(sorted(lines, reverse=True)))
    for name in "xy":
        transcribed(tmp_path / "corpus", name)
    corpus = read_words(tmp_path / "corpus", labels=(joined,))
    assert (field(corpus, "times"), fates(corpus)["all.ctm"]) == ([None, None], "passed over")

    for name in "xy":
        (tmp_path / f"corpus/{name}.txt").unlink()
    write(joined, joined.read_text().replace(" K ", " S ", 1))
    corpus = read(tmp_path / "corpus", labels=(joined,))
    assert (phones(corpus, 1)[1], field(corpus, "model_labelled")) == ("s", [True, False])
