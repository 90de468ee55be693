import numpy as np
import pytest

from pipeline.base.errors import SettingError
from pipeline.base.phones import ENGLISH, IGNORED, Inventory
from pipeline.scoring.protocols import Edits, choose


def tokens(text, inventory=ENGLISH):
    return np.array([IGNORED if phone == "?" else inventory.index[phone] for phone in text.split()])


@pytest.mark.parametrize(
    ("protocol", "reference", "hypothesis", "expected"),
    [
        ("default", "ao ax axr el en zh", "aa ah er l n sh", Edits(0, 0, 0, 6)),
        ("default", "sil k ae t sil", "k sil ae t", Edits(0, 0, 0, 3)),
        ("default", "s sil s", "s", Edits(0, 1, 0, 2)),
        ("default", "k ae t s iy m", "b ae s iy m z", Edits(1, 1, 1, 6)),
        ("default", "k ? t", "k t", Edits(0, 0, 0, 2)),
        ("default", "", "k", Edits(0, 0, 1, 0)),
        ("default", "", "", Edits(0, 0, 0, 0)),
        ("timit", "sil sil k ao", "sil k aa", Edits(0, 1, 0, 4)),
        ("timit", "k ? t", "k sil t", Edits(0, 0, 1, 2)),
    ],
)
def test_edits(protocol, reference, hypothesis, expected):
    chosen = choose(protocol, ENGLISH)
    assert chosen.edits(tokens(reference), tokens(hypothesis)) == expected
    assert chosen.errors(tokens(reference), tokens(hypothesis)) == sum(expected[:3])


def test_english_has_39_classes_and_says_so():
    protocol = choose("default", ENGLISH)
    assert len(protocol.classes) == 39
    assert protocol.description == "45 phones folded to 39, silence removed from both sides, repeats not merged"


def test_other_inventories_are_not_folded_even_where_names_match():
    inventory = Inventory(("aa", "ao", "sil"))
    protocol = choose("default", inventory)
    assert protocol.classes == inventory.phones
    assert protocol.errors(tokens("aa", inventory), tokens("ao", inventory)) == 1
    assert "not folded" in protocol.description


def test_unknown_protocol_lists_the_choices():
    with pytest.raises(SettingError, match="default, timit"):
        choose("sclite", ENGLISH)
