import unicodedata

import pytest

from pipeline.base.errors import CorpusError, SettingError
from pipeline.base.phones import ENGLISH, IGNORED, Inventory
from tests.corpus.builders import (
    edges,
    evenly,
    labelled,
    notes,
    phones,
    read,
    reasons,
    write,
)


def read_labels(folder, labels, **options):
    intervals = evenly(labels)
    labelled(folder, intervals=intervals, seconds=intervals[-1][1])
    return read(folder, **options)


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ("AH0 AH1 ER0 ER2 AA S", "ax ah axr er aa s"),
        ("ah0 iy1 sp k pau", "ax iy sil k sil"),
        ("h# ix ux hv nx eng em ax-h dx epi", "sil ih uw hh n ng m ax dx sil"),
        ("SIL_S K_B AE1_I T_E AH0_S", "sil k ae t ax"),
        ("x^sil-hh+iy=t@1_2/A:0 sil^hh-iy+t=er@2_1/A:0 iy-t+sil", "hh iy t"),
        ("<p:> k ae <p:>", "sil k ae sil"),
    ],
)
def test_english_symbols_map_onto_the_45(tmp_path, labels, expected):
    corpus = read_labels(tmp_path, labels)
    assert corpus.inventory == ENGLISH
    assert phones(corpus) == expected.split()


def test_noise_and_glottal_stops_are_ignored(tmp_path):
    assert phones(read_labels(tmp_path, "spn aa q <unk> {LG} t")) == [None, "aa", None, None, None, "t"]


def test_closures_are_silence_that_remembers_its_stop(tmp_path):
    corpus = read_labels(tmp_path, "h# kcl k ae tcl h#")
    assert phones(corpus) == ["sil", "sil", "k", "ae", "sil", "sil"]
    k, t = ENGLISH.index["k"], ENGLISH.index["t"]
    assert corpus.utterances[0].times.closure_of.tolist() == [IGNORED, k, IGNORED, IGNORED, t, IGNORED]


def test_other_symbols_get_a_sorted_inventory_in_nfc(tmp_path):
    corpus = read_labels(tmp_path, f"<p:> ʃ ã {unicodedata.normalize('NFD', 'ã')} t_B <usb> sp")
    assert corpus.inventory.phones == ("t", "ã", "ʃ", "sil")
    assert phones(corpus) == ["sil", "ʃ", "ã", "ã", "t", None, "sil"]


@pytest.mark.parametrize("labels", ["s S a s", "s S z Z", "s OY S t"])
def test_sampa_is_not_arpabet(tmp_path, labels):
    assert phones(read_labels(tmp_path, labels)) == labels.split()


def test_rare_strays_are_typos(tmp_path):
    corpus = read_labels(tmp_path, "K AE1 T " * 20 + "AEE1")
    assert corpus.inventory == ENGLISH
    assert phones(corpus)[-2:] == ["t", None]
    assert "x.lab: 'AEE1' (6 to 6.1 s) is not among the phones" in reasons(corpus)


def test_more_strays_make_an_own_inventory_unless_english_is_chosen(tmp_path):
    labels = "B AA1 B IY0 R IH1 PT DH AH0"
    corpus = read_labels(tmp_path, labels)
    assert phones(corpus) == labels.split()
    assert "but for PT" in notes(corpus)
    assert phones(read(tmp_path, phones="english"))[-3:] == [None, "dh", "ax"]


def test_own_keeps_arpabet_as_written(tmp_path):
    assert read_labels(tmp_path, "K AE1 AE0", phones="own").inventory.phones == ("AE0", "AE1", "K", "sil")


@pytest.mark.parametrize("listed", ["t\na\nk\n", "<eps> 0\nsil 1\na_B 2\na_E 3\nk_S 4\nt_I 5\n#0 6\n"])
def test_phones_from_a_file(tmp_path, listed):
    corpus = read_labels(tmp_path, "k a", phones=str(write(tmp_path / "phones.list", listed)))
    assert corpus.inventory.phones == ("a", "k", "t", "sil")


def test_unknown_phones_option_is_refused(tmp_path):
    with pytest.raises(SettingError, match="--phones inglish"):
        read_labels(tmp_path, "k a", phones="inglish")


def test_symbol_map(tmp_path):
    symbol_map = write(tmp_path / "map", "æ AE1\nbreath sil\ncough spn\n")
    assert phones(read_labels(tmp_path, "breath K æ_I cough", symbol_map=symbol_map)) == [
        "sil",
        "k",
        "ae",
        None,
    ]


def test_symbol_map_takes_one_replacement(tmp_path):
    with pytest.raises(SettingError, match="'PT' must be followed by exactly one"):
        read_labels(tmp_path, "k a", symbol_map=write(tmp_path / "map", "PT P T\n"))


def test_a_fixed_inventory_is_kept(tmp_path):
    fixed = Inventory(("a", "k", "t", "sil"))
    assert read_labels(tmp_path, "t a", inventory=fixed).utterances[0].times.phone.tolist() == [2, 0]


def test_labels_in_other_phones_than_the_model_point_to_training(tmp_path):
    with pytest.raises(CorpusError, match=r"labels are not the model's.*ʃ.*train"):
        read_labels(tmp_path, "ʃ a t", inventory=ENGLISH)


def test_too_many_phones_are_refused(tmp_path):
    with pytest.raises(CorpusError, match="the limit is 500"):
        read_labels(tmp_path, " ".join(f"a{number}" for number in range(600)))


@pytest.mark.parametrize("labels", ["aa_s2 aa_s3 aa_s4", "aa[2] aa[3] aa[4]", "aa_s0 aa_s1 aa_s2"])
def test_states_are_used_as_given(tmp_path, labels):
    corpus = read_labels(tmp_path, f"{labels} {labels}")
    assert phones(corpus) == ["aa"] * 6
    assert corpus.utterances[0].times.state.tolist() == [0, 1, 2, 0, 1, 2]


def test_five_states_fold_to_three(tmp_path):
    corpus = read_labels(tmp_path, " ".join(f"x^x-aa+t=x[{state}]" for state in range(2, 7)))
    assert corpus.utterances[0].times.state.tolist() == [0, 1, 2]
    assert edges(corpus) == [(0.0, 0.2), (0.2, 0.3), (0.3, 0.5)]


def test_a_pause_among_states_is_cut_into_thirds(tmp_path):
    labelled(tmp_path, intervals=[*evenly("aa_s2 aa_s3 aa_s4 spn"), (0.4, 1.0, "sp")])
    corpus = read(tmp_path)
    assert phones(corpus) == ["aa", "aa", "aa", None, "sil", "sil", "sil"]
    assert corpus.utterances[0].times.state.tolist()[4:] == [0, 1, 2]
    assert edges(corpus)[4:] == [(0.4, 0.6), (0.6, 0.8), (0.8, 1.0)]
