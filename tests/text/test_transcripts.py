import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.base.errors import CorpusError
from pipeline.base.phones import ENGLISH
from pipeline.text.lexicon import MAX_VARIANTS, Lexicon
from pipeline.text.normalization import readings, split_words
from tests.corpus.builders import (
    evenly,
    field,
    labelled,
    pronunciations,
    read,
    read_words,
    reasons,
    spellings,
    transcribed,
    write,
)

CATALAN = "gat\tɡ a t\nhome\tɔ m ə\nl'\tl\nés\te s\nten\tt e n\nxic\tʃ i k\n"


@pytest.fixture(scope="module")
def cmudict():
    return Lexicon.load(None)


def test_english_needs_no_lexicon_and_keeps_the_users_spelling(tmp_path):
    transcribed(tmp_path, text="\ufeff“Don’t,” said—the CAT-dog - 2 [door slams] <sil> Zxqy! zxqy")
    corpus = read(tmp_path)
    assert corpus.inventory == ENGLISH
    assert spellings(corpus) == ["“Don’t,”", "said", "the", "CAT-dog", "2", "[door slams]", "Zxqy!", "zxqy"]
    first = [variants[:1] for variants in pronunciations(corpus)]
    assert first == [["d ow n t"], ["s eh d"], ["dh ax"], ["k ae t d ao g"], ["t uw"], [], [], []]
    assert corpus.findings.missing_words == {"zxqy": 2}
    assert "cmudict" not in sys.modules


@pytest.mark.parametrize(
    ("token", "spoken"),
    [
        ("7", "seven"),
        ("1984", "nineteen eighty four"),
        ("1905", "nineteen oh five"),
        ("1900", "nineteen hundred"),
        ("2000", "two thousand"),
        ("1990s", "nineteen nineties"),
        ("1,200", "one thousand two hundred"),
        ("007", "oh oh seven"),
        ("3.14", "three point one four"),
        ("21st", "twenty first"),
        ("$5", "five dollars"),
        ("40%", "forty percent"),
    ],
)
def test_usual_reading_of_numbers(token, spoken):
    assert readings(token)[0] == spoken.split()


def test_a_number_keeps_each_of_its_readings(cmudict):
    found = cmudict.pronounce("101", english=True)
    assert {" ".join(variant) for variant in found} >= {
        "W AH1 N HH AH1 N D R AH0 D AH0 N D W AH1 N",
        "W AH1 N OW1 W AH1 N",
    }


def test_variants_of_a_compound_are_capped(cmudict):
    assert len(cmudict.pronounce("-".join(["the"] * 30), english=True)) == MAX_VARIANTS


def test_a_full_stop_does_not_turn_a_word_into_an_abbreviation(cmudict):
    assert {("AH0",), ("EY1",)} <= set(cmudict.pronounce("a.", english=True))


@given(st.text(max_size=30))
def test_any_text_gives_its_own_words_in_order(cmudict, text):
    position = 0
    for word in split_words(text):
        position = text.index(word, position) + len(word)
        assert all(cmudict.pronounce(word, english=True))


def test_sample_numbers_are_not_words(tmp_path):
    transcribed(tmp_path, text="0 16000 The cat.")
    assert spellings(read_words(tmp_path)) == ["The", "cat."]


def test_the_inventory_follows_the_lexicon(tmp_path):
    transcribed(tmp_path, text="L’home E\u0301S gat 10")
    corpus = read_words(tmp_path, CATALAN)
    assert corpus.inventory.phones == (*sorted("aeiklmnstɔəɡʃ"), "sil")
    assert pronunciations(corpus) == [["l ɔ m ə"], ["e s"], ["ɡ a t"], []]
    assert corpus.findings.missing_words == {"10": 1}


@pytest.mark.parametrize(
    "lexicon",
    [
        ";;; comment\nTHE  DH AH0\nTHE(1)  DH IY0\nUM  spn\n",
        "!SIL sil\nthe 1.0 DH_B AH0_E\nthe 0.5 DH_B IY0_E\num 1.0 spn\n",
        "the\t0.99\t0.1\t1.0\t1.0\tDH AH0\nthe\t0.2\t0.1\t1.0\t1.0\tDH IY1\num\tspn\n",
    ],
)
def test_lexicon_forms(tmp_path, lexicon):
    transcribed(tmp_path, text="The um")
    corpus = read_words(tmp_path, lexicon)
    assert pronunciations(corpus) == [["dh ax", "dh iy"], []]
    assert not corpus.findings.missing_words


def test_a_lexicon_in_other_phones_than_the_model_points_to_training(tmp_path):
    transcribed(tmp_path, text="gat")
    with pytest.raises(CorpusError, match=r"lexicon.dict are not the model's.*train"):
        read_words(tmp_path, CATALAN, inventory=ENGLISH, for_alignment=True)


def test_a_lexicon_in_other_phones_than_the_labels_is_refused(tmp_path):
    labelled(tmp_path)
    write(tmp_path / "x.txt", "gat")
    with pytest.raises(CorpusError, match="--ignore-times"):
        read_words(tmp_path, CATALAN)


def test_another_language_asks_for_a_lexicon(tmp_path):
    transcribed(tmp_path, text="el gat menja formatge a la cuina " * 5)
    with pytest.raises(CorpusError, match=r"menja.*--lexicon"):
        read(tmp_path)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("sil DH AH0 K AE1 T spn", [["dh"], ["ax"], ["k"], ["ae"], ["t"], []]),
        ("ʃ @ s S", [["ʃ"], ["@"], ["s"], ["S"]]),
    ],
)
def test_phone_strings_need_no_lexicon(tmp_path, text, expected):
    transcribed(tmp_path, text=text)
    assert pronunciations(read(tmp_path)) == expected


def test_single_letters_may_be_phones_or_words(tmp_path):
    transcribed(tmp_path, text="k a t")
    with pytest.raises(CorpusError, match="--transcripts phones or --transcripts words"):
        read(tmp_path)
    assert pronunciations(read(tmp_path, transcripts="phones")) == [["k"], ["a"], ["t"]]


def test_short_words_are_words(tmp_path):
    transcribed(tmp_path, text="no go up")
    assert pronunciations(read(tmp_path)) == [["n ow"], ["g ow"], ["ah p"]]


def test_a_transcript_without_words_is_left_out(tmp_path):
    transcribed(tmp_path)
    transcribed(tmp_path, "y", "... !")
    assert "y.wav: its transcript holds no words" in reasons(read_words(tmp_path))


def test_alignment_falls_back_on_the_phones_of_timed_labels(tmp_path):
    labelled(tmp_path, intervals=evenly("sil k_s2 k_s3 k_s4 ae_s2 ae_s3 ae_s4"))
    corpus = read(tmp_path, inventory=ENGLISH, for_alignment=True)
    assert (spellings(corpus), pronunciations(corpus)) == (["k", "ae"], [["k"], ["ae"]])
    assert field(corpus, "times") == [None]
