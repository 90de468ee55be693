import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.base.errors import CorpusError, SettingError
from pipeline.base.segments import Segment
from pipeline.corpus.annotations.intervals import Track, shared_s
from tests.corpus.builders import (
    edges,
    evenly,
    field,
    labelled,
    notes,
    phones,
    read,
    read_words,
    reasons,
    spellings,
    textgrid,
    wav,
    write,
)


def corpus_of(folder, *names, **options):
    for name in names:
        labelled(folder, name)
    return read(folder, **options)


def turns(corpus):
    return [(u.speaker, u.tier, u.start_s, u.end_s) for u in corpus.utterances]


def test_given_splits_are_kept(tmp_path):
    corpus = corpus_of(tmp_path, "test/cy/x", "Train/ann/x", "valid/bob/x", "valid/ann/y")
    assert field(corpus, "split") == ["train", "test", "dev", "dev"]
    assert field(corpus, "speaker") == ["ann", "cy", "ann", "bob"]
    assert "more than one split, so they are not held out: ann" in notes(corpus)


def test_one_part_or_a_person_called_val_is_no_split(tmp_path):
    people = corpus_of(tmp_path / "a", "Val/x", "ann/x")
    assert (field(people, "speaker"), field(people, "split")) == (["Val", "ann"], [None, None])
    part = corpus_of(tmp_path / "b", "test/ann/x", "test/bob/x")
    assert (field(part, "speaker"), field(part, "split")) == (["ann", "bob"], [None, None])


def test_sessions_inside_a_speakers_folder_are_one_speaker(tmp_path):
    corpus = corpus_of(tmp_path, "study/ann/day1/x", "study/ann/day2/x", "study/bob/day1/x")
    assert field(corpus, "speaker") == ["ann", "ann", "bob"]
    assert "Speakers: 2 (ann, bob)" in notes(corpus)


def test_unknown_speakers_come_with_advice(tmp_path):
    corpus = corpus_of(tmp_path, "x", "y")
    assert field(corpus, "speaker") == [None, None]
    assert "unknown for 2 utterances. Name them with --speakers" in notes(corpus)


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("1", ["north", "north", "south"]),
        ("2", ["north/s1", "s2", "south/s1"]),
        ("-1", ["north/s1", "s2", "south/s1"]),
        ("*_{speaker}_*", ["ann", "bob", "cy"]),
        ("??{speaker:2}*.wav", ["an", "bo", "cy"]),
        ("{speaker}/*", ["s1", "s2", "s1"]),
    ],
)
def test_speakers_by_depth_or_pattern(tmp_path, rule, expected):
    names = "north/s1/1_ann_a_b", "north/s2/2_bob_a", "south/s1/3_cy_a"
    assert field(corpus_of(tmp_path, *names, speakers=rule), "speaker") == expected


@pytest.mark.parametrize(
    ("name", "table"),
    [
        ("who.csv", "Session;Speaker\nmon;ann\ntue;ann\n"),
        ("who.tsv", "speaker\tage\tfile\nann\t30\tx.wav\nann\t30\ttue/y\n"),
        ("who.map", "mon ann\ny ann\n"),
    ],
)
def test_a_table_merges_sessions(tmp_path, name, table):
    corpus = corpus_of(tmp_path, "mon/x", "tue/y", "wed/z", speakers=str(write(tmp_path / name, table)))
    assert field(corpus, "speaker") == ["ann", "ann", "wed"]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("file,speaker\nother,ann\n", "names no recording"),
        ("file,speaker\nx,ann\nx,bob\n", "line 3: x is given to both ann and bob"),
        ("x,ann\ny,bob\n", "needs a header"),
    ],
)
def test_faulty_speaker_tables(tmp_path, table, message):
    with pytest.raises(SettingError, match=message):
        corpus_of(tmp_path, "x", speakers=str(write(tmp_path / "who.csv", table)))


@pytest.mark.parametrize("rule", ["3", "0", "{speaker}_*", "missing.csv"])
def test_a_rule_that_names_nobody_is_refused(tmp_path, rule):
    with pytest.raises(SettingError, match="--speakers"):
        corpus_of(tmp_path, "ann/x", speakers=rule)


@pytest.fixture
def interview(tmp_path):
    wav(tmp_path / "talk.wav", 6)
    return lambda *tiers: textgrid(tmp_path / "talk.TextGrid", *tiers, seconds=6).parent


def test_a_tier_of_utterances_per_speaker(interview):
    folder = interview(
        ("Ann", [(0, 1, "the cat sat"), (1, 3, ""), (3, 4.5, "the cat")]),
        ("Bob", [(1.5, 2.5, "yes yes"), (4, 5, "no no")]),
        ("notes", [(0, 6, "a dog barks")]),
    )
    training = read_words(folder)
    assert turns(training) == [("Ann", "Ann", 0, 1), ("Bob", "Bob", 1.5, 2.5)]
    assert "tier 'Ann', 3 to 4.5 s: overlaps another speaker for 0.50 s" in reasons(training)
    assert len(training.findings.left_out) == 2
    aligning = read_words(folder, for_alignment=True)
    assert field(aligning, "tier") == ["Ann", "Ann", "Bob", "Bob"]
    assert spellings(aligning, 3) == ["no", "no"]


def test_a_pair_of_tiers_per_speaker(interview):
    folder = interview(
        ("Ann - words", [(0.5, 0.8, "cat"), (3, 3.3, "sat")]),
        ("Ann - phones", [(0, 0.5, ""), *evenly("K AE1 T", start=0.5), *evenly("S AE1 T", start=3)]),
        ("Bob - words", [(2, 2.3, "yes"), (3.2, 3.4, "no")]),
        ("Bob - phones", [(0, 2, ""), *evenly("Y EH1 S", start=2), *evenly("N OW1", start=3.2)]),
    )
    corpus = read_words(folder)
    assert turns(corpus) == [
        ("Ann", "Ann", 0, 0.8),
        ("Ann", "Ann", 3, 3.2),
        ("Bob", "Bob", 2, 2.3),
        ("Bob", "Bob", 3.3, 3.4),
    ]
    assert [phones(corpus, n) for n in range(4)] == [
        ["sil", "k", "ae", "t"],
        ["s", "ae"],
        ["y", "eh", "s"],
        ["ow"],
    ]
    assert edges(corpus, 2)[0] == (0, 0.1)
    assert (spellings(corpus, 0), corpus.utterances[1].words) == (["cat"], None)
    assert reasons(corpus).count("3.2 to 3.3 s: overlaps another speaker") == 2
    aligning = read_words(folder, for_alignment=True)
    assert [spellings(aligning, n) for n in range(4)] == [["cat"], ["sat"], ["yes"], ["no"]]


def test_an_interviewer_without_phones_is_not_silence(interview):
    folder = interview(
        ("Ann phones", [*evenly("K AE1 T"), (0.3, 4, ""), *evenly("N OW1", start=4)]),
        ("Interviewer", [(1, 3, "the cat sat")]),
    )
    assert turns(read(folder)) == [("Ann", "Ann", 0, 0.3), ("Ann", "Ann", 4, 4.2)]


def test_a_translation_is_not_a_second_speaker(interview):
    folder = interview(("English", [(0, 2, "the cat")]), ("Catalan", [(0, 2, "el gat")]))
    with pytest.raises(CorpusError, match="several tiers may hold the transcript: 'English'"):
        read_words(folder)


intervals = st.lists(st.tuples(st.integers(0, 20), st.integers(1, 8)), max_size=6)


@given(intervals, intervals)
def test_shared_time_equals_a_count_of_seconds(own, others):
    def track(rows):
        return Track.of("", [Segment(start, start + length, "a") for start, length in rows])

    busy = {second for start, length in others for second in range(start, start + length)}
    expected = [len(busy.intersection(range(start, start + length))) for start, length in own]
    assert np.allclose(shared_s(track(own), [track(others)]), expected)


def test_table_rows_match_in_any_unicode_form_and_typos_are_named(tmp_path):
    table = write(tmp_path / "who.csv", "session,speaker\nN\u00faria,ann\nteu,ann\n")
    corpus = corpus_of(tmp_path, "Nu\u0301ria/x", "tue/y", speakers=str(table))
    assert field(corpus, "speaker") == ["ann", "tue"]
    assert "does not have: teu" in notes(corpus)
