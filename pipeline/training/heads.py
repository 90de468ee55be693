"""Training targets."""

from dataclasses import replace

import numpy as np

from pipeline.base.arrays import Floats, Ints, namespace, to_host
from pipeline.base.phones import IGNORED, STATES_PER_PHONE, FrameLabels
from pipeline.network.losses import Fit, as_side_targets, cross_entropy, sigmoid_loss
from pipeline.network.mlp import Network
from pipeline.training.recipe import Recipe


def class_loss(recipe: Recipe, logits: Floats, targets: Ints) -> tuple[Fit, Floats]:
    """The fit, and the summed loss's gradient. `logits` may be overwritten."""
    if recipe.loss == "cross-entropy":
        return cross_entropy(logits, targets)
    return sigmoid_loss(recipe.loss, logits, targets, recipe.slope_offset)


def hinted_loss(recipe: Recipe, logits: Floats, targets: Ints, speakers: Ints, hint_count: int) -> tuple[Fit, Floats]:
    """The last `hint_count` outputs name each run's speaker, under a loss of their own that adds only to the cost."""
    xp = namespace(logits)
    speakers = xp.tile(speakers[:, None], (1, len(targets) // len(speakers))).reshape(-1)
    fit, delta = class_loss(recipe, logits[:, :-hint_count], targets)
    hint_fit, hint_delta = class_loss(recipe, logits[:, -hint_count:], speakers)
    cost = fit.cost + recipe.hints * hint_fit.cost
    return fit._replace(cost=cost), xp.concatenate([delta, recipe.hints * hint_delta], axis=1)


NEIGHBOURS = 2
"""The head is laid out as this many more frames of output per position."""


def neighbour_targets(labels: FrameLabels) -> Ints:
    """(frames, 2): the last state of the phone before, and the first state of the phone after."""
    spans = labels.phones.index_of_frames(len(labels.states))
    padded = np.pad(labels.phones.phone, 1, constant_values=IGNORED)
    phones = np.where(spans[:, None] == IGNORED, IGNORED, padded[np.stack([spans, spans + 2], axis=1)])
    states = np.where(phones == IGNORED, IGNORED, STATES_PER_PHONE * phones + [STATES_PER_PHONE - 1, 0])
    return as_side_targets(states.astype(np.int16))


def without_neighbour_head(network: Network) -> Network:
    architecture = replace(network.architecture, stride=network.architecture.stride - NEIGHBOURS)
    *inner, last = network.parameters
    return Network(architecture, [*inner, last[:, : architecture.stride * architecture.outputs].copy()])


def with_hint_outputs(network: Network, count: int) -> Network:
    """They follow the classes and start at zero."""
    if not count:
        return network
    *inner, last = network.parameters
    widened = np.pad(_by_frame(network), [(0, 0), (0, 0), (0, count)]).reshape(len(last), -1)
    return Network(replace(network.architecture, outputs=network.architecture.outputs + count), [*inner, widened])


def copy_without_hints(trained: Network, network: Network) -> None:
    """Bring `network` up to date with the one that was `trained` in its place, on whatever device."""
    class_outputs = _by_frame(trained)[:, :, : network.architecture.outputs]
    for layer, source in zip(network.parameters, [*trained.parameters[:-1], class_outputs], strict=True):
        layer[:] = to_host(source).reshape(layer.shape)


def _by_frame(network: Network) -> Floats:
    return network.parameters[-1].reshape(-1, network.architecture.stride, network.architecture.outputs)
