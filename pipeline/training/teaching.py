"""Learning from another model: its posteriors as soft targets, and its labels for the speech.

This is knowledge distillation (Hinton, Vinyals and Dean, 2015), at temperature 1.
"""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.base.arrays import Device, Floats
from pipeline.base.errors import CorpusError
from pipeline.base.messages import LeftOut, Progress, some
from pipeline.base.parallel import parallel_map
from pipeline.base.phones import IGNORED, FrameLabels, Inventory, PhoneSpans
from pipeline.decode.alignment import refine_states
from pipeline.decode.confidence import Calibration
from pipeline.decode.recognition import Recognizer
from pipeline.formats import tensors
from pipeline.model import inference
from pipeline.model.classifier import Classifier
from pipeline.model.model import Model
from pipeline.store.building import with_front_end
from pipeline.store.store import Store, StoredUtterance
from pipeline.training import adaptation, realignment
from pipeline.training.batches import SoftTargets
from pipeline.training.joining import by_store, in_chunks
from pipeline.training.recipe import Recipe

TOP_STATES = 6
_KIND, _VERSION = "set of a teacher's outputs", 1

_Output = dict[str, NDArray[Any]]
"""What is kept of an utterance: its `top` states and their `posteriors`, and any new `states` and `phones`."""


class Taught(NamedTuple):
    """The labelled speech, and the soft targets of its training part's frames."""

    labelled: realignment.Relabelled
    soft_targets: SoftTargets | None


def require_teachable(teacher: Model, inventory: Inventory, speech: object) -> None:
    """Raise CorpusError unless the teacher has a counterpart of each phone. `speech` names whose they are."""
    phones = zip(inventory.phones, adaptation.counterparts(teacher.inventory, inventory), strict=True)
    if lacking := [phone for phone, known in phones if known is None]:
        raise CorpusError(
            f"The teacher lacks {len(lacking)} of the phones of {speech} ({some(lacking, 12)}), and would teach "
            "that they never occur. Adapt it to this speech with --from, and take the result as the teacher."
        )


def teach(
    teacher: Model, stores: Mapping[str, Store], recipe: Recipe, folder: Path, device: Device, progress: Progress
) -> Taught:
    """Run the teacher over the speech, except where `folder` holds its outputs already.

    It aligns transcripts, places the states of timed phones, and recognizes untranscribed speech.

    Args:
        teacher: A model with a counterpart of each phone.
        stores: The `train` and the `dev` speech.
        recipe: The student's.
        folder: Gets a file for about every ten minutes of speech.
        device: Where the teacher runs.
        progress: Is told of each file.
    """
    train, refines = stores["train"], recipe.decoding.realignments > 0
    key = [teacher.digest(), train.inventory.phones, refines, TOP_STATES]

    def needs_labels(utterance: StoredUtterance) -> bool:
        return utterance.labels is None or (refines and utterance.detail == "phones")

    @cache
    def ready() -> tuple[Classifier, Recognizer]:
        return _in_inventory(teacher.on(device), by_store(train)[0], recipe)

    def outputs_for(store: Store, role: str) -> Iterator[tuple[str, _Output | LeftOut]]:
        usual = cache(lambda: _usual_confidence(ready()[0], store, role))

        def output(utterance: StoredUtterance) -> _Output | LeftOut:
            return _output(*ready(), store.inventory, usual(), utterance, needs_labels(utterance))

        for speech in in_chunks(store):
            names = [utterance.name for utterance in speech.utterances]
            path = folder / hashlib.sha256(json.dumps([key, store.digest, names]).encode()).hexdigest()[:32]
            if not path.exists():
                usual()  # Before the threads need it.
                heard = with_front_end(speech, ready()[0].front_end.config)
                _save(path, list(parallel_map(output, heard.utterances)))
            yield from zip(names, _load(path), strict=True)

    labelled, soft = realignment.Relabelled({}, []), []
    folder.mkdir(exist_ok=True)
    for role, store in stores.items():
        wanted, outputs, kept = store.only(u for u in store.utterances if role == "train" or needs_labels(u)), {}, []
        for name, output in chain.from_iterable(outputs_for(own, role) for own in by_store(wanted)):
            outputs[name] = output
            progress.advance(f"Running the teacher on the {role} part", len(outputs), len(wanted.utterances))
        for utterance in store.utterances:
            output = outputs.get(utterance.name, {})
            if isinstance(output, LeftOut):
                labelled.left_out.append(output)
                continue
            labels = FrameLabels(output["states"], PhoneSpans(*output["phones"])) if "states" in output else None
            kept.append(replace(utterance, labels=labels or utterance.labels))
            if role == "train":
                kept[-1], targets = _with_soft_targets(kept[-1], output, recipe.targets.teacher_share)
                soft.append(targets)
        labelled.stores[role] = realignment.require_some(store.only(kept))
    return Taught(labelled, SoftTargets(*map(np.concatenate, zip(*soft, strict=True))))


def _with_soft_targets(
    utterance: StoredUtterance, output: _Output, share: float
) -> tuple[StoredUtterance, SoftTargets]:
    """Give the frames that lack a label the state that the teacher recognized. Their target is the teacher's alone."""
    assert utterance.labels
    states, phones = utterance.labels
    is_open = (states == IGNORED) | (utterance.detail == "untranscribed")
    labels = FrameLabels(np.where(is_open, output.get("recognized", states), states).astype(np.int16), phones)
    shares = np.where(is_open, 1, share).astype(np.float16)
    return replace(utterance, labels=labels), SoftTargets(output["top"], output["posteriors"], shares)


def _in_inventory(teacher: Model, speech: Store, recipe: Recipe) -> tuple[Classifier, Recognizer]:
    """Return the teacher's classifier and recognizer for the phones of `speech`."""
    inventory, recognizer = speech.inventory, teacher.recognizer
    if teacher.inventory == inventory:
        return teacher.classifier, recognizer
    heard = with_front_end(speech.sample(adaptation.PRIOR_FRAMES), teacher.config)
    classifier = adaptation.classifier_for(teacher, heard, adaptation.in_shape_of(teacher, recipe))
    phones = np.array(adaptation.counterparts(teacher.inventory, inventory))
    table = recognizer.language_model[np.ix_(*[phones] * recognizer.language_model.ndim)]
    neutral = Calibration.neutral(len(phones))
    return classifier, Recognizer(table, classifier.log_priors, recognizer.weights, inventory.silence, neutral)


def _usual_confidence(classifier: Classifier, store: Store, role: str) -> float:
    if not (probed := realignment.probe(store)).utterances:
        return 1.0
    heard = with_front_end(probed, classifier.front_end.config)
    if realignment.ignores_transcripts(classifier, heard):
        raise realignment.foreign_transcripts(role, store)
    return realignment.usual_confidence(classifier, heard)


@dataclass(frozen=True)
class _Replay(Classifier):
    """A classifier that gives the `blocks` that it has computed for one utterance, however often it is asked."""

    blocks: Sequence[Floats] = ()

    def log_posteriors(self, frames: Floats) -> Iterator[Floats]:
        return (block.astype(np.float32) for block in self.blocks)


def _output(
    classifier: Classifier,
    recognizer: Recognizer,
    inventory: Inventory,
    usual_confidence: float,
    utterance: StoredUtterance,
    needs_labels: bool,
) -> _Output | LeftOut:
    frames = utterance.frames
    blocks = [block.astype(np.float16) for block in classifier.log_posteriors(frames)]
    replay = _Replay(classifier.front_end, classifier.network, classifier.state_frames, blocks=blocks)
    top, posteriors = map(np.concatenate, zip(*map(_top_states, replay.log_posteriors(frames)), strict=True))
    output = {"top": top, "posteriors": posteriors}

    def recognized() -> FrameLabels:
        silence = inventory.silence
        phones = inference.decode(recognizer, frames, replay.log_posteriors(frames)).with_runs_merged(silence)
        scores = (replay.alignment_scores(block, silence) for block in replay.log_posteriors(frames))
        return refine_states(FrameLabels(phones.even_states(len(frames)), phones), scores, silence)

    labels = utterance.labels
    if utterance.detail == "untranscribed":
        labels = recognized()
    elif needs_labels:
        aligned = realignment.relabelled(utterance, replay, inventory, usual_confidence)
        if isinstance(aligned, LeftOut):
            return aligned
        labels = aligned.labels
    assert labels
    if (labels.states == IGNORED).any():
        # A frame that even the search leaves open still needs some state.
        states = recognized().states
        output["recognized"] = np.where(states == IGNORED, top[:, 0], states).astype(np.int16)
    if needs_labels:
        output |= {"states": labels.states.astype(np.int16), "phones": np.array(labels.phones, np.int32)}
    return output


def _top_states(log_posteriors: Floats) -> tuple[NDArray[np.int16], NDArray[np.uint8]]:
    """Return each frame's best states in order, and their posteriors in 255ths of the best one's.

    >>> _top_states(np.log([[0.2, 0.8]]))
    (array([[1, 0]], dtype=int16), array([[255,  64]], dtype=uint8))
    """
    top = np.argsort(-log_posteriors, axis=1)[:, :TOP_STATES]
    logs = np.take_along_axis(log_posteriors, top, axis=1)
    return top.astype(np.int16), np.round(255 * np.exp(logs - logs[:, :1])).astype(np.uint8)


def _save(path: Path, outputs: Sequence[_Output | LeftOut]) -> None:
    kept = ((number, output) for number, output in enumerate(outputs) if isinstance(output, dict))
    arrays = {f"{number}.{name}": array for number, output in kept for name, array in output.items()}
    left_out = [output if isinstance(output, LeftOut) else None for output in outputs]
    tensors.write(path, _KIND, _VERSION, arrays, {"left_out": left_out})


def _load(path: Path) -> list[_Output | LeftOut]:
    arrays, description = tensors.read(path, _KIND, _VERSION)
    outputs: list[Any] = [LeftOut(*row) if row else {} for row in description["left_out"]]
    for key, array in arrays.items():
        number, name = key.split(".")
        outputs[int(number)][name] = array
    return outputs
