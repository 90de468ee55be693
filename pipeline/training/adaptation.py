"""Starting from a trained model in place of random weights."""

import hashlib
import re
import unicodedata
from dataclasses import replace

import numpy as np

from pipeline.base.arrays import Floats
from pipeline.base.phones import ENGLISH, ENGLISH_IPA, STATES_PER_PHONE, Inventory
from pipeline.model.classifier import Classifier
from pipeline.model.model import Model
from pipeline.network.mlp import Network
from pipeline.scoring.evaluation import cross_entropy
from pipeline.store.store import Store
from pipeline.training.recipe import Recipe

_SHAPE = ("hidden", "bottlenecks", "stack", "stack_width", "stride", "run_length", "activation")
_SHARES = (1, 0.8, 0.6, 0.45, 0.3, 0.15, 0)
_BLENDING_FRAMES = 60_000
PRIOR_FRAMES = 30_000
_MODIFIERS = re.compile("[\u02b0-\u02ff]")
_USUAL_SPELLING = {"g": "ɡ", "r": "ɹ", "ɫ": "l", "ʧ": "tʃ", "ʤ": "dʒ", "a": "ɑ", "ɒ": "ɑ", "ɐ": "ʌ", "ɜ": "ɝ"}
_USUAL_SPELLING |= {"e": "eɪ", "ej": "eɪ", "o": "oʊ", "ow": "oʊ", "əʊ": "oʊ", "aj": "aɪ", "aw": "aʊ", "ɔj": "ɔɪ"}


def in_shape_of(model: Model, recipe: Recipe) -> Recipe:
    """Return the recipe with the settings that shape the network taken from the model."""
    shape = {key: model.provenance.recipe[key] for key in _SHAPE}
    architecture = model.classifier.network.architecture
    shape |= {"context": model.config.context, "bases": model.config.bases}
    shape |= {"quadratic": architecture.quadratic, "recurrent": architecture.recurrent}
    shape |= {"blocks": architecture.blocks, "attention_every": architecture.attention_every}
    return recipe.changed(**shape, cepstra=0, neighbour_targets=False, ctc=0)


def weights_digest(model: Model) -> str:
    """Return a digest of the model's weights."""
    return hashlib.sha256(b"".join(layer.tobytes() for layer in model.classifier.network.parameters)).hexdigest()


def counterparts(known: Inventory, inventory: Inventory) -> list[int | None]:
    """Match each phone of `inventory` with the `known` one of the same name or IPA symbol, or of nearly the same."""
    exact = {name: number for number, name in enumerate(_names(known, inventory))}
    # `l` stands for the laterals, and not `l̩`.
    numbers = {_plain(name): exact[name] for name in sorted(exact, key=len, reverse=True)} | exact
    return [numbers.get(name, numbers.get(_plain(name))) for name in _names(inventory, known)]


def network_for(model: Model, inventory: Inventory, recipe: Recipe) -> Network:
    """Copy the model's network with outputs for `inventory`. A phone that it lacks starts as the mean of its phones."""
    network = model.classifier.network
    *inner, last = network.parameters
    by_phone = last.reshape(len(last), network.architecture.stride, -1, STATES_PER_PHONE)
    unknown = by_phone.mean(axis=2)
    columns = [
        unknown if phone is None else by_phone[:, :, phone] for phone in counterparts(model.inventory, inventory)
    ]
    output: Floats = np.stack(columns, axis=2).reshape(len(last), -1)
    architecture = recipe.architecture(network.architecture.inputs, inventory.state_count)
    return Network(architecture, [*(layer.copy() for layer in inner), output])


def classifier_for(model: Model, store: Store, recipe: Recipe) -> Classifier:
    """Give the model's classifier outputs for the store's phones. Other phones get their mean posteriors as priors."""
    if model.inventory == store.inventory:
        return model.classifier
    classifier = replace(model.classifier, network=network_for(model, store.inventory, recipe))
    utterances = store.sample(PRIOR_FRAMES).utterances
    blocks = (block for each in utterances for block in classifier.log_posteriors(each.frames[:PRIOR_FRAMES]))
    counts = np.sum([np.exp(block).sum(axis=0, dtype=np.float64) for block in blocks], axis=0)
    return replace(classifier, state_frames=np.ceil(counts).astype(np.int64))


def blended(start: Classifier, trained: Classifier, dev: Store) -> tuple[Classifier, float]:
    """Find the point between two classifiers' weights that is best on dev, and how far along it lies.

    A little speech can make a good model worse, and a part of the way is often better than either end.
    """
    dev = dev.sample(_BLENDING_FRAMES)

    def at(share: float) -> Classifier:
        layers = zip(start.network.parameters, trained.network.parameters, strict=True)
        network = Network(trained.network.architecture, [old + share * (new - old) for old, new in layers])
        return replace(trained, network=network)

    share = min(_SHARES, key=lambda share: cross_entropy(at(share), dev))
    return at(share), share


def _names(inventory: Inventory, other: Inventory) -> list[str]:
    """Name the phones for comparison with the `other` inventory's: English ones in IPA, unless both are English."""
    in_ipa = inventory == ENGLISH and other != ENGLISH
    return [ENGLISH_IPA[phone] if in_ipa else phone for phone in inventory.phones]


def _plain(symbol: str) -> str:
    """Strip an IPA symbol of stress, length, ties and diacritics, and use one spelling where lexicons have several."""
    letters = (each for each in unicodedata.normalize("NFKD", _MODIFIERS.sub("", symbol)) if each.isalpha())
    plain = "".join(letters) or symbol
    return _USUAL_SPELLING.get(plain, plain)
