"""Subtitles, tables of turns and ELAN files as the transcripts of a corpus."""

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from pipeline.base.errors import CorpusError
from pipeline.base.segments import Segment
from pipeline.corpus.annotations.intervals import Track
from pipeline.corpus.annotations.sound import utterances_of_cues
from pipeline.corpus.records import Recording
from tests.corpus.builders import (
    CAT,
    CAT_PHONES,
    field,
    phones,
    read,
    read_words,
    reasons,
    spellings,
    textgrid,
    wav,
    write,
)


def sounding(path, seconds, *spans):
    """Silence, with noise during the spans."""
    samples = np.zeros(16000 * seconds)
    for start, end in spans:
        samples[round(16000 * start) : round(16000 * end)] = 0.1
    soundfile.write(path, samples * np.random.default_rng(0).normal(size=len(samples)), 16000)
    return path


def srt(*cues):
    def clock(seconds):
        return f"00:{int(seconds) // 60:02}:{seconds % 60:06.3f}".replace(".", ",")

    return "".join(f"{n}\n{clock(a)} --> {clock(b)}\n{text}\n\n" for n, (a, b, text) in enumerate(cues, 1))


def vtt(*cues):
    return "WEBVTT\n\nNOTE no cue\n\n" + srt(*cues).replace(",", ".")


def said(corpus):
    return [(each.speaker, " ".join(spellings(corpus, n))) for n, each in enumerate(corpus.utterances)]


def spans(corpus):
    return [(each.start_s, each.end_s) for each in corpus.utterances]


@pytest.mark.parametrize(("name", "form"), [("x.srt", srt), ("x.vtt", vtt), ("x.txt", srt), ("x.txt", vtt)])
def test_subtitles_cut_off_no_sound(tmp_path, name, form):
    sounding(tmp_path / "x.wav", 9, (0.8, 3.3), (5.7, 9))
    write(tmp_path / name, form((1, 2, "<i>the</i> cat"), (2, 3, "{\\an8}sat"), (6, 11, "yes\nno")))
    corpus = read_words(tmp_path)
    assert said(corpus) == [(None, "the cat sat"), (None, "yes no")]
    assert spans(corpus) == [(0.5, 3.5), (5.5, 9)]


@pytest.mark.parametrize(
    "text",
    [
        vtt((0, 2, "<v Ann Lee>the cat</v>"), (2, 3, "sat"), (3, 5, "<v.loud Bob>yes no")),
        vtt((0, 5, "<v Ann Lee>the cat sat</v>\n<v Bob>yes no</v>")),
        srt((0, 2, "Ann Lee: the cat"), (2, 3, "sat"), (3, 5, "Bob: yes no")),
    ],
)
def test_speakers_of_subtitles_meet_in_the_pause_between_them(tmp_path, text):
    sounding(tmp_path / "x.wav", 5, (0.1, 3.3), (3.5, 4.9))
    write(tmp_path / "x.txt", text)
    corpus = read_words(tmp_path)
    assert said(corpus) == [("Ann Lee", "the cat sat"), ("Bob", "yes no")]
    assert 3.3 < corpus.utterances[0].end_s == corpus.utterances[1].start_s < 3.5


def test_a_colon_in_a_sentence_names_no_speaker(tmp_path):
    wav(tmp_path / "x.wav", 4)
    write(tmp_path / "x.srt", srt((0, 2, "The cat: no"), (2, 4, "yes")))
    assert field(read_words(tmp_path), "speaker") == [None]


def test_captions_that_scroll_say_each_line_once(tmp_path):
    wav(tmp_path / "x.wav", 4)
    cues = (0, 1, "the<00:00:00.500><c> cat</c>"), (1, 1.01, "the cat"), (1.01, 2, "the cat\nsat"), (2, 2.01, "sat")
    write(tmp_path / "x.vtt", vtt(*cues))
    assert said(read_words(tmp_path)) == [(None, "the cat sat")]


def test_long_runs_of_cues_are_cut_at_a_sentence_for_training_only(tmp_path):
    wav(tmp_path / "x.wav", 40)
    write(tmp_path / "x.srt", srt(*((n, n + 4, "yes." if n == 16 else "no") for n in range(0, 40, 4))))
    assert np.allclose(spans(read_words(tmp_path)), [(0, 20), (20, 40)], atol=0.2)
    assert spans(read_words(tmp_path, for_alignment=True)) == [(0, 40)]


@given(st.lists(st.tuples(st.integers(0, 60), st.integers(0, 25), st.sampled_from("AB")), min_size=1, max_size=8))
def test_no_cue_is_lost_and_all_lie_within_the_recording(tmp_path_factory, rows):
    path = sounding(tmp_path_factory.getbasetemp() / "cues.wav", 7, (1, 2), (2.4, 5))
    cues = {
        who: Track.of("", [Segment(a / 10, (a + n) / 10, f"{i}") for i, (a, n, own) in enumerate(rows) if own == who])
        for who in "AB"
    }
    for who, track in utterances_of_cues(Recording("", path, 7.0), cues, 3.0).items():
        assert sorted(" ".join(track.labels).split()) == sorted(cues[who].labels)
        assert ((track.start_s >= 0) & (track.start_s <= track.end_s) & (track.end_s <= 7)).all()


def test_a_cue_after_the_end_is_named_and_the_rest_is_used(tmp_path):
    wav(tmp_path / "x.wav", 3)
    write(tmp_path / "x.srt", srt((0, 3, "yes"), (3.5, 5, "no")))
    corpus = read_words(tmp_path)
    assert said(corpus) == [(None, "yes")]
    assert "runs from 3.5 to 5 s, but the audio lasts 3 s" in reasons(corpus)


@pytest.mark.parametrize(
    "text",
    [
        "AN\tAnn\t0.5\t2\tthe cat\nBO\tBob\t2.5\t4\tyes no\n",
        'Code\tName\tStart\tEnd\tText\n1\tAnn\t0,5\t2\t"the cat"\n\t\t\t\t\n2\tBob\t2,500\t4\tyes no\t\n',
        "Ann\t\t00:00:00.500\t00:00:02.000\tthe cat\nBob\t\t00:00:02.500\t00:00:04.000\tyes no\n",
        "Ann\tx\t0.5\t2\tthe cat\nBob\tx\t2.5\t4\tyes no\n",
        'AN\tAnn\t5.0E-01\t2\t"the\ncat"\nan.\tANN\t2\t2.5\t\nBO\tBob\t2.5\t4\tyes no\n',
        "AN;Ann;0,5;2;the cat\nBO;Bob;2,5;4;yes no\n",
    ],
)
def test_faves_columns(tmp_path, text):
    wav(tmp_path / "x.wav", 4)
    write(tmp_path / "x.txt", text)
    corpus = read_words(tmp_path)
    assert (said(corpus), spans(corpus)) == ([("Ann", "the cat"), ("Bob", "yes no")], [(0.5, 2), (2.5, 4)])


def test_audacitys_labels_hold_utterances_or_phones(tmp_path):
    wav(tmp_path / "x.wav", 4)
    write(tmp_path / "x.txt", "0.500000\t2.000000\tthe cat\n\\\t100.0\t900.0\n2.500000\t4.000000\tyes no\n")
    corpus = read_words(tmp_path)
    assert (said(corpus), spans(corpus)) == ([(None, "the cat"), (None, "yes no")], [(0.5, 2), (2.5, 4)])
    wav(tmp_path / "x.wav")
    write(tmp_path / "x.txt", "".join(f"{a}\t{b}\t{label}\n" for a, b, label in CAT))
    assert phones(read(tmp_path)) == CAT_PHONES


@pytest.mark.parametrize("text", ["1, 2, 3 yes", "1.5, 2.5, yes", "3 4 yes\n5 6 no", "yes\t\tno", "10:30 11:00 yes"])
def test_spoken_numbers_are_no_times(tmp_path, text):
    wav(tmp_path / "x.wav", 9)
    write(tmp_path / "x.txt", text)
    assert field(read_words(tmp_path), "text") == [text]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("x.txt", b"{\\rtf1\\ansi yes}", "x.txt: is an RTF document"),
        ("x.txt", b"PK\x03\x04\x14\x00", r"x.txt: is a Word document \(.docx\)"),
        ("x.txt", b"\xd0\xcf\x11\xe0\xa1\xb1", r"x.txt: is a Word document \(.doc\)"),
        ("x.txt", b"A\tAnn\t0\t1\tyes\nA\tAnn\t1\tsoon\tno", "x.txt, line 2: expected a start, an end"),
        ("x.srt", srt((0, 1, "yes")).encode() + b"2\n00:01 --> soon\nno\n", "x.srt, line 5: expected a cue"),
        ("x.srt", b"yes no", "x.srt: cannot be read as SRT"),
        ("x.eaf", b"<ANNOTATION_DOCUMENT><TIER", "x.eaf: cannot be read as an ELAN file"),
        ("x.eaf", b'<ANNOTATION_DOCUMENT><TIER TIER_ID="a" PARENT_REF="a"/></ANNOTATION_DOCUMENT>', "on itself"),
    ],
)
def test_files_that_cannot_be_read_are_named(tmp_path, name, content, message):
    wav(tmp_path / "x.wav")
    (tmp_path / name).write_bytes(content)
    with pytest.raises(CorpusError, match=message):
        read_words(tmp_path)


def eaf(folder, *tiers, origin=0):
    """A tier is its attributes and rows of `id start end text` in ms, or `id parent text`. Odd slots have no time."""
    slots = "".join(
        f'<TIME_SLOT TIME_SLOT_ID="t{ms}"' + ("/>" if ms % 2 else f' TIME_VALUE="{ms}"/>')
        for ms in {ms for _, rows in tiers for row in rows if len(row) == 4 for ms in row[1:3]}
    )

    def annotation(name, *place):
        tag, link = "REF_ANNOTATION", f'ANNOTATION_REF="{place[0]}"'
        if len(place) == 3:
            tag, link = "ALIGNABLE_ANNOTATION", f'TIME_SLOT_REF1="t{place[0]}" TIME_SLOT_REF2="t{place[1]}"'
        value = f"<ANNOTATION_VALUE>{place[-1]}</ANNOTATION_VALUE>"
        return f'<ANNOTATION><{tag} ANNOTATION_ID="{name}" {link}>{value}</{tag}></ANNOTATION>'

    body = "".join(f"<TIER {own}>{''.join(annotation(*row) for row in rows)}</TIER>" for own, rows in tiers)
    header = f'<HEADER><MEDIA_DESCRIPTOR MEDIA_URL="file:///x.wav" TIME_ORIGIN="{origin}"/></HEADER>'
    wav(folder / "x.wav", 6)
    write(
        folder / "x.eaf", f"<ANNOTATION_DOCUMENT>{header}<TIME_ORDER>{slots}</TIME_ORDER>{body}</ANNOTATION_DOCUMENT>"
    )
    return folder


def test_elans_participants_are_speakers_and_dependent_tiers_are_not(tmp_path):
    eaf(
        tmp_path,
        ('TIER_ID="Catalan" PARENT_REF="one"', [("c", "a", "el gat")]),
        ('TIER_ID="one" PARTICIPANT="Ann"', [("a", 0, 2000, "the cat")]),
        ('TIER_ID="two" PARTICIPANT="Bob"', [("b", 0, 2000, "yes no")]),
        ('TIER_ID="gesture" PARTICIPANT="Bob"', [("g", 3000, 4000, "waves a hand")]),
        origin=500,
    )
    corpus = read_words(tmp_path, for_alignment=True)
    assert (said(corpus), spans(corpus)) == ([("Ann", "the cat"), ("Bob", "yes no")], [(0.5, 2.5)] * 2)
    assert said(read_words(tmp_path, tiers=("Bob",))) == [("Bob", "yes no")]


def test_elans_interlinear_text_lies_under_its_reference(tmp_path):
    eaf(
        tmp_path,
        ('TIER_ID="ref@A"', [("r", 1000, 3000, "story 001")]),
        ('TIER_ID="ft@A" PARENT_REF="ref@A"', [("f", "r", "el gat")]),
        ('TIER_ID="tx@A" PARENT_REF="ref@A"', [("t", "r", "the cat")]),
        ('TIER_ID="wd@A" PARENT_REF="tx@A"', [("w1", "t", "the"), ("w2", "t", "cat")]),
    )
    corpus = read_words(tmp_path)
    assert (said(corpus), spans(corpus)) == ([("A", "the cat")], [(1, 3)])


def test_elans_annotations_without_times_are_joined(tmp_path):
    eaf(
        tmp_path,
        ('TIER_ID="Ann"', [("a", 1000, 3000, "")]),
        ('TIER_ID="said" PARENT_REF="Ann"', [("b", 1000, 1, "the"), ("c", 1, 3, "cat"), ("d", 3, 3000, "sat")]),
    )
    corpus = read_words(tmp_path)
    assert (said(corpus), spans(corpus)) == ([("Ann", "the cat sat")], [(1, 3)])


def test_no_break_spaces_part_words_and_a_voice_from_its_tag(tmp_path):
    sounding(tmp_path / "x.wav", 5, (0, 5))
    write(tmp_path / "x.vtt", vtt((0, 5, "<v\xa0Ann>the\xa0cat")))
    assert said(read_words(tmp_path)) == [("Ann", "the cat")]
    textgrid(tmp_path / "x.TextGrid", ("Ann", [(0, 1, ""), (1, 2, "the\xa0cat"), (2, 5, "")]), seconds=5)
    assert spans(read_words(tmp_path)) == [(1, 2)]
