import numpy as np
import pytest

from pipeline.base.errors import CorpusError
from pipeline.base.phones import ENGLISH, IGNORED, Inventory
from pipeline.store.relabelling import has_closures, in_inventory, with_closures_merged
from pipeline.text.transcripts import Word
from tests.builders import rows_of, spans, store_of, utterance


def test_phones_are_matched_by_name_and_a_stray_one_is_ignored():
    original = utterance("x", frames=7, phones=spans((0, 3, 1), (3, 6, 0)), words=(Word("w", ((0, 1), (1,))),))
    store = store_of(original, inventory=Inventory(("stray", *ENGLISH.phones)))
    (renumbered,) = in_inventory(store, ENGLISH).utterances
    assert renumbered.labels.states.tolist() == [0, 1, 2, *[IGNORED] * 4]
    assert renumbered.labels.phones.phone.tolist() == [0, IGNORED]
    assert renumbered.words == (Word("w", ((0,),)),)


def test_the_phones_of_another_language_are_refused():
    with pytest.raises(CorpusError, match=r"not the model's \(a c\)"):
        in_inventory(store_of(), ENGLISH)


def test_a_closure_joins_the_stop_after_it_or_becomes_its_own():
    sil, t, k, s = (ENGLISH.index[phone] for phone in ("sil", "t", "k", "s"))
    phones = spans((0, 3, sil), (3, 5, t), (5, 8, sil), (8, 11, s), (11, 14, sil))
    closure_of = np.array([t, IGNORED, k, IGNORED, IGNORED])
    merged = with_closures_merged(store_of(utterance("x", phones=phones, closure_of=closure_of), inventory=ENGLISH))
    assert rows_of(merged.utterances[0].labels.phones) == [(0, 5, t), (5, 8, k), (8, 11, s), (11, 14, sil)]
    assert not has_closures(merged)
