"""Starting from a trained model in place of random weights."""

import hashlib

import numpy as np

from pipeline.arrays import Floats
from pipeline.model import Model
from pipeline.network.mlp import Network
from pipeline.phones import ENGLISH, ENGLISH_IPA, STATES_PER_PHONE, Inventory
from pipeline.training.recipe import Recipe

_SHAPE = ("bases", "hidden", "bottlenecks", "stack", "stack_width", "stride", "run_length", "activation")


def in_shape_of(model: Model, recipe: Recipe) -> Recipe:
    """The recipe, with the settings that shape the network taken from the model."""
    shape = {key: model.provenance.recipe[key] for key in _SHAPE}
    architecture = model.classifier.network.architecture
    shape |= {"quadratic": architecture.quadratic, "recurrent": architecture.recurrent}
    return Recipe.model_validate(recipe.model_dump() | shape | {"cepstra": 0, "neighbour_targets": False})


def weights_digest(model: Model) -> str:
    return hashlib.sha256(b"".join(layer.tobytes() for layer in model.classifier.network.parameters)).hexdigest()


def network_for(model: Model, inventory: Inventory, recipe: Recipe) -> Network:
    """A copy with outputs for `inventory`. A phone that the model lacks starts as the mean of its phones."""
    network = model.classifier.network
    *inner, last = network.parameters
    by_phone = last.reshape(len(last), network.architecture.stride, -1, STATES_PER_PHONE)
    known = dict(zip(_names(model.inventory, inventory), np.moveaxis(by_phone, 2, 0), strict=True))
    unknown = by_phone.mean(axis=2)
    columns = [known.get(name, unknown) for name in _names(inventory, model.inventory)]
    output: Floats = np.stack(columns, axis=2).reshape(len(last), -1)
    architecture = recipe.architecture(network.architecture.inputs, inventory.state_count)
    return Network(architecture, [*(layer.copy() for layer in inner), output])


def _names(inventory: Inventory, beside: Inventory) -> list[str]:
    """English phones meet another inventory's under their IPA names."""
    in_ipa = inventory == ENGLISH and beside != ENGLISH
    return [ENGLISH_IPA[phone] if in_ipa else phone for phone in inventory.phones]
