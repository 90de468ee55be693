from dataclasses import replace

import numpy as np
import pytest

from pipeline.base.errors import CorpusError
from pipeline.base.messages import SILENT
from pipeline.base.phones import ENGLISH, ENGLISH_IPA, IGNORED, Inventory
from pipeline.network.mlp import Network
from pipeline.store.splitting import train_and_dev
from pipeline.text.transcripts import Word
from pipeline.training.adaptation import counterparts, in_shape_of
from pipeline.training.flat_start import flat_start
from pipeline.training.phone_classifier import Inputs
from pipeline.training.realignment import realign
from tests.builders import Listener, tiny_recipe

IPA = Inventory(tuple(ENGLISH_IPA.values()))


def transcribed(store, inventory=ENGLISH):
    """The store with its true phones as transcripts, and no times."""

    def without_times(utterance):
        phones = [int(phone) for phone in utterance.labels.phones.phone if phone not in (IGNORED, ENGLISH.silence)]
        return replace(utterance, detail="none", labels=None, words=tuple(Word("", ((p,),)) for p in phones))

    return replace(store, inventory=inventory, utterances=list(map(without_times, store.utterances)))


def realigned(store, model=None, progress=SILENT):
    train, dev, _ = train_and_dev(store, None)
    recipe = in_shape_of(model, tiny_recipe()) if model else tiny_recipe()
    return realign({"train": train, "dev": dev}, recipe, progress, model)


def agreement(labelled, store):
    true = {utterance.name: utterance.labels.states for utterance in store.utterances}
    found = labelled.utterances
    return np.concatenate([each.labels.states // 3 == true[each.name] // 3 for each in found]).mean()


def test_ipa_symbols_meet_english_phones_in_any_usual_spelling():
    found = counterparts(ENGLISH, Inventory(("iː", "ˈɑ", "t͡ʃ", "g", "r", "l", "l̩", "lʲ", "pʰ", "ʁ", "sil")))
    names = [None if number is None else ENGLISH.phones[number] for number in found]
    assert names == ["iy", "aa", "ch", "g", "r", "l", "el", "l", "p", None, "sil"]


@pytest.mark.parametrize("unknown", [(), ("s", "n", "ɪ")])
def test_a_starting_model_aligns_ipa_transcripts(tiny_store, tiny_model, unknown):
    inventory = Inventory(tuple(f"#{IPA.index[phone]}" if phone in unknown else phone for phone in IPA.phones))
    relabelled = realigned(transcribed(tiny_store, inventory), tiny_model, Listener("Flat start", stop_at=1))
    assert not relabelled.left_out
    assert agreement(relabelled.stores["dev"], tiny_store) > 0.7


def test_an_unsure_aligner_does_not_throw_out_transcripts_that_fit(tiny_store, tiny_model):
    network = tiny_model.classifier.network
    flat = Network(network.architecture, [*network.parameters[:-1], network.parameters[-1] / 3])
    unsure = replace(tiny_model, classifier=replace(tiny_model.classifier, network=flat))
    relabelled = realigned(transcribed(tiny_store), unsure)
    assert not relabelled.left_out
    assert agreement(relabelled.stores["dev"], tiny_store) > 0.6


def test_transcripts_of_other_speech_are_refused(tiny_store, tiny_model):
    store, random = transcribed(tiny_store), np.random.default_rng(0)
    mixed = (replace(u, words=tuple(u.words[n] for n in random.permutation(len(u.words)))) for u in store.utterances)
    with pytest.raises(CorpusError, match="belong together"):
        realigned(store.only(mixed), tiny_model)


def test_too_little_speech_is_refused_before_any_training(tiny_store):
    with pytest.raises(CorpusError, match=r"at least 20 s.*2 minutes"):
        realigned(transcribed(tiny_store.sample(1000)), progress=Listener("Flat start", stop_at=1))


def test_a_flat_start_finds_the_phones_in_half_a_minute(tiny_store):
    store = transcribed(tiny_store.sample(3000))
    started = flat_start(store, Inputs.fit(store, tiny_recipe(bases=4, cepstra=0)).full, SILENT)
    assert agreement(started, tiny_store) > 0.65
