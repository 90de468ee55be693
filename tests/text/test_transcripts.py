import math
import sys
from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.base.errors import CorpusError, SettingError
from pipeline.base.phones import ENGLISH
from pipeline.corpus.summary import write_lists
from pipeline.text.guessing import english_guesser
from pipeline.text.lexicon import MAX_VARIANTS, Lexicon
from pipeline.text.normalization import tokenize
from pipeline.text.readings import readings
from pipeline.text.transcripts import Word, is_same_text, pronounce
from tests.corpus.builders import (
    evenly,
    field,
    labelled,
    notes,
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
    return Lexicon.load()


def test_english_needs_no_lexicon_and_keeps_the_users_spelling(tmp_path):
    transcribed(tmp_path, text="\ufeff“Don’t,” said—the CAT-dog - 2 [cough] <sil> Splick! splick")
    corpus = read(tmp_path)
    assert corpus.inventory == ENGLISH
    assert spellings(corpus) == ["“Don’t,”", "said", "the", "CAT-dog", "2", "[cough]", "Splick!", "splick"]
    first = [variants[:1] for variants in pronunciations(corpus)]
    assert first == [["d ow n t"], ["s eh d"], ["dh ax"], ["k ae t d ao g"], ["t uw"], [], *[["s p l ih k"]] * 2]
    assert corpus.findings.missing_words == {"splick": 2}
    assert corpus.findings.guesses == {"splick": "S P L IH1 K"}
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
        ("$4.50", "four dollars and fifty cents"),
        ("£0.01", "one penny"),
        ("$2.5bn", "two point five billion dollars"),
        ("10:00", "ten o'clock"),
        ("9:05pm", "nine oh five p. m."),
        ("-5", "minus five"),
        (".5", "point five"),
        ("2005", "two thousand five"),
        ("3/4", "three quarters"),
        ("1½", "one and a half"),
        ("3-4", "three to four"),
        ("5km", "five kilometers"),
        ("2020-12-25", "december twenty fifth twenty twenty"),
    ],
)
def test_usual_reading_of_numbers(token, spoken):
    assert readings(token)[0] == spoken.split()


def test_a_number_keeps_each_of_its_readings(cmudict):
    found = cmudict.pronounce("101")
    assert {" ".join(variant) for variant in found} >= {
        "W AH1 N HH AH1 N D R AH0 D AH0 N D W AH1 N",
        "W AH1 N OW1 W AH1 N",
    }


def test_variants_of_a_compound_are_capped(cmudict):
    assert len(cmudict.pronounce("-".join(["the"] * 30))) == MAX_VARIANTS


def test_a_full_stop_does_not_turn_a_word_into_an_abbreviation(cmudict):
    assert {("AH0",), ("EY1",)} <= set(cmudict.pronounce("a."))


@settings(derandomize=True, deadline=None)
@given(st.text(max_size=30) | st.text("ath1509 .,:-'$%/()[]<>&@\n", max_size=14))
def test_any_text_gives_words_with_whole_pronunciations(cmudict, text):
    for token in tokenize(text, cmudict):
        assert token.spelling.strip()
        assert all(cmudict.pronounce(token.spelling))


@pytest.mark.parametrize(
    ("token", "spoken"),
    [
        ("$4.50,", "four fifty"),
        ("(£13.60)", "thirteen pounds sixty"),
        ("10:00.", "ten o'clock"),
        ("“-5”", "minus five"),
        (".5", "point five"),
        ("U.S.", "you ess"),
        ("e.g.,", "for example"),
        ("Prof.", "professor"),
        ("Café", "cafe"),
        ("conﬁned", "confined"),
        ("wizard’s", "wizards"),
        ("giraffe's", "giraffes"),
        ("sandwich's", "sandwiches"),
        ("R&D", "are and dee"),
        ("(be)cause", "because"),
        ("we:ll", "well"),
        ("sooo,", "so"),
        ("weeell", "well"),
        ("DJs", "dee jays"),
        ("e.g.", "e gee"),
    ],
)
def test_a_token_can_be_said_as_its_words_are(cmudict, token, spoken):
    def plain(variants):
        return {" ".join(phone.rstrip("012") for phone in phones) for phones in variants}

    assert plain(cmudict.pronounce(token)) & plain(cmudict.pronounce(spoken.replace(" ", "-")))


def test_initials_are_not_a_plural(cmudict):
    assert {phones[-2:] for phones in cmudict.pronounce("U.S.")} == {("EH1", "S")}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("had…vanished...now", "had… vanished... now"),
        ("wizard,who left.On 1,200", "wizard, who left. On 1,200"),
        ("cur\u00adtain against\u200bthe", "curtain against the"),
        ("com-\nplaint well-\n fed", "complaint well-fed"),
        ('<i>He</i> <font color="red">be</font>gan<br>it &amp; so', "He began it & so"),
        ("00:00:01 so [00:12] it (0.5) is (.) #00:01:02-3#", "so it is"),
        ("Interviewer: so\nSPEAKER 2: it\n[INTERVIEWER:] is\n*PAR: here", "so it is here"),
        ("Anna Smith: so at 10:00", "?Anna +Smith: so at 10:00"),
        ("so (door slams) it [was said]", "so ?(door +slams) it ?was +said"),
        ("so (laughs) ((unclear)) {LG} xxx &-uh", "so ?#(laughs) ?#((unclear)) ?#{LG} #xxx uh"),
        ("ye[ah so] .hh it ___ XXX wo[rd]-", "yeah so] ?#.hh it ?#___ #XXX /wo[rd]-"),
        ("th- th-the b--but &+fr t-test", "/th- /th- the /b- but /&+fr t-test"),
    ],
)
def test_typed_text(cmudict, text, expected):
    """`?` is optional, `+` tied, `#` noise and `/` a fragment."""
    kinds = {"word": "", "noise": "#", "fragment": "/"}
    shown = [
        ("+" if token.is_tied else "?" * token.is_optional) + kinds[token.kind] + token.spelling
        for token in tokenize(text, cmudict)
    ]
    assert " ".join(shown) == expected


def test_a_fragment_has_the_sounds_of_its_letters_and_is_not_missing():
    (th, b, _), missing = pronounce("th- b- the", ENGLISH)
    assert (set(th.symbols), b.symbols, missing) == ({("TH",), ("DH",)}, (("B",),), [])


def test_guessed_and_optional_words_are_no_reference():
    words, _ = pronounce("the splick (cat) sat", ENGLISH)
    assert all(word.pronunciations for word in words)
    assert [bool(word.reference) for word in words] == [True, False, False, True]


def test_lexicons_add_up(tmp_path):
    transcribed(tmp_path, text="gat Xic")
    lexicons = [write(tmp_path / "a.dict", "gat ɡ a t\nxic ʃ i k"), write(tmp_path / "b.dict", "XIC tʃ i k")]
    assert pronunciations(read(tmp_path, lexicon=lexicons)) == [["ɡ a t"], ["ʃ i k", "tʃ i k"]]


def test_a_few_arpabet_words_extend_cmudict(tmp_path):
    transcribed(tmp_path, text="The dog saw Zxqy")
    corpus = read_words(tmp_path, "ZXQY Z IH1 K IY0")
    assert [each[0] for each in pronunciations(corpus)] == ["dh ax", "d ao g", "s ao", "z ih k iy"]
    assert "extends CMUdict" in notes(corpus)


def test_a_lexicon_with_most_words_replaces_cmudict_unless_that_is_named(tmp_path):
    transcribed(tmp_path, text="the cat sat down")
    assert read_words(tmp_path).findings.missing_words == {"down": 1}
    assert pronunciations(read(tmp_path, lexicon=[tmp_path / "lexicon.dict", "english"]))[-1] == ["d aw n"]


def test_probabilities_are_relative_to_the_likeliest(tmp_path):
    lexicon = write(tmp_path / "lexicon.dict", "the 0.2 DH IY1\nthe 0.8 DH AH0\nthe 0.1 DH IY0")
    [word], _ = pronounce("the", ENGLISH, lexicon=lexicon)
    assert word.symbols == (("DH", "IY1"), ("DH", "AH0"))
    assert word.log_probabilities == pytest.approx((math.log(0.25), 0), abs=1e-3)


def test_the_list_of_missing_words_can_be_corrected_and_given_back(tmp_path):
    transcribed(tmp_path / "corpus", text="the splick sat")
    write_lists(read(tmp_path / "corpus").findings, tmp_path)
    listed = tmp_path / "missing-words.csv"
    with pytest.raises(SettingError, match="Copy it"):
        read(tmp_path / "corpus", lexicon=listed)
    copy = write(tmp_path / "mine.csv", listed.read_text(encoding="utf-8-sig").replace("IH1", "IY1"))
    corpus = read(tmp_path / "corpus", lexicon=copy)
    assert (pronunciations(corpus)[1], corpus.findings.missing_words) == (["s p l iy k"], {})


def test_a_users_lexicon_teaches_its_own_spelling_rules(tmp_path):
    sounds = {"ch": "ʃ", "ou": "u", "x": "k s", "a": "a", "i": "i", "t": "t", "m": "m"}
    words = [w for w in product(["ch", "x", "t", "m"], ["ou", "a", "i"], repeat=2) if w != ("ch", "ou", "x", "i")]
    transcribed(tmp_path, text="tama Chouxi 语")
    corpus = read_words(tmp_path, "\n".join(f"{''.join(w)} {' '.join(map(sounds.get, w))}" for w in words))
    assert corpus.findings.guesses == {"chouxi": "ʃ u k s i"}
    assert [word.is_guessed for word in corpus.utterances[0].words] == [False, True, False]


def test_the_guesser_is_loaded_only_for_a_missing_word():
    english_guesser.cache_clear()
    pronounce("The wizard's 2 cats", ENGLISH)
    assert english_guesser.cache_info().currsize == 0


@pytest.mark.parametrize("kind", ["lexicon", "phones"])
def test_ipa_is_aligned_as_the_nearest_phones_and_keeps_its_symbols(tmp_path, kind):
    symbols = ["ʈʰ", "y", "ɲ", "aj", "d͡ʑ", "ɔ̃ː"]
    transcribed(tmp_path, text="word" if kind == "lexicon" else "ˈ " + " ".join(symbols))
    lexicon = write(tmp_path / "ipa.dict", "word ˈ " + " ".join(symbols)) if kind == "lexicon" else None
    corpus = read(tmp_path, lexicon=lexicon, inventory=ENGLISH, for_alignment=True)
    words = corpus.utterances[0].words
    assert " ".join(each[0] for each in pronunciations(corpus)) == "t iy ng ay jh ao"
    assert [symbol for word in words for symbol in word.symbols[0]] == symbols
    assert all(word.is_mapped for word in words)
    assert not corpus.findings.left_out


def test_a_symbol_map_overrides_the_nearest_phone(tmp_path):
    transcribed(tmp_path, text="ʈ a ɾ")
    corpus = read(tmp_path, symbol_map=write(tmp_path / "map", "a ah"), inventory=ENGLISH, for_alignment=True)
    assert pronunciations(corpus) == [["t"], ["ah"], ["d"]]


def test_an_ipa_lexicon_can_stand_beside_cmudict(tmp_path):
    transcribed(tmp_path, text="you Müller")
    corpus = read(tmp_path, lexicon=["english", write(tmp_path / "names.dict", "Müller m y l ə")])
    assert pronunciations(corpus) == [["y uw"], ["m iy l ax"]]
    assert [word.is_mapped for word in corpus.utterances[0].words] == [False, True]


def test_a_language_needs_no_lexicon_but_a_lexicon_comes_first(tmp_path):
    transcribed(tmp_path, text="¿GATO, 2 casa?")
    corpus = read_words(tmp_path, "casa k a z a", language="es")
    assert pronunciations(corpus) == [["ɡ a t o"], ["d o s"], ["k a z a"]]
    assert corpus.utterances[0].words[0].symbols == (("ɡ", "ˈa", "t", "o"),)
    with pytest.raises(SettingError, match="--language zzz"):
        read(tmp_path, language="zzz")


def test_a_version_1_store_is_matched_by_its_text_and_plain_words():
    def released(*spellings):
        words = [pronounce(f"the {spelling}", ENGLISH)[0][1] for spelling in spellings]
        return [Word(spelling, w.reference * spelling.isalpha()) for spelling, w in zip(spellings, words, strict=True)]

    text = "the splick wizard,who <sil> paid $4.50"
    stored, (words, _) = released("the", "splick", "wizard,who", "paid", "$4.50"), pronounce(text, ENGLISH)
    assert is_same_text(stored, words, text)
    assert not is_same_text(stored[1:], words, text)
    assert not is_same_text([Word("the", ((1, 2),)), *stored[1:]], words, text)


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
        read_words(tmp_path, "gat g @ t\nxic S i k", inventory=ENGLISH, for_alignment=True)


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
