"""From a store to a model."""

import shutil
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import add
from pathlib import Path
from typing import NamedTuple

from pipeline.base.errors import CorpusError, DivergedError
from pipeline.base.messages import SILENT, Progress, counted, duration, some
from pipeline.base.phones import IGNORED
from pipeline.base.provenance import Provenance, SpeechRecord
from pipeline.corpus.speakers import spelling_key
from pipeline.model.classifier import Classifier
from pipeline.model.model import Model
from pipeline.scoring.held_out import record_in
from pipeline.store.relabelling import has_closures, in_terms_of
from pipeline.store.splitting import train_and_dev
from pipeline.store.store import Store
from pipeline.training import adaptation
from pipeline.training.copies import Copies, distorted_copies
from pipeline.training.joining import JoinedStore, by_store, held_out_elsewhere, weight_of
from pipeline.training.loop import History
from pipeline.training.phone_classifier import Inputs, Trained, train_classifier
from pipeline.training.realignment import Relabelled, load_labels, needs_realignment, realign, save_labels
from pipeline.training.recipe import Recipe
from pipeline.training.run_folder import Request, RunFolder
from pipeline.training.teaching import Taught, require_teachable, teach
from pipeline.training.tuning import build_recognizer, calibrated, estimate_language_model, keeps_decoder
from pipeline.training.workers import Workers

_LEAST_GAIN_NATS = 0.1
"""A model must beat its priors on dev by this much to have learnt anything of use."""


class TrainingSpeech(NamedTuple):
    """The speech to train and to tune on, notes on how it was chosen, and its stores' digests."""

    training: Store
    tuning: Store
    notes: list[str]
    digests: list[str]

    @classmethod
    def of(cls, store: Store, dev: Store | None, teacher: Model | None = None) -> TrainingSpeech:
        """Choose the speech from a store, which may be several that are joined."""
        training, tuning, dev_origin = train_and_dev(store, dev, has_teacher=bool(teacher))
        notes = [dev_origin]
        if repeated := held_out_elsewhere(store, training, tuning):
            training = training.only(each for each in training.utterances if each.name not in repeated)
            if not training.utterances:
                raise CorpusError(f"All training speech of {store.path} is dev or test speech in another of them.")
            notes.append(f"Not training on {counted(len(repeated), 'utterance')} that another store holds out.")
        if not teacher and (unused := len(store.utterances) - len(store.transcribed().utterances)):
            notes.append(f"Without --teacher, untranscribed speech is not used: {counted(unused, 'utterance')}.")
        if teacher:
            known = next((each for each in (store, tuning) if each.transcribed().utterances), None)
            training = replace(training, inventory=(known or teacher).inventory)
            require_teachable(teacher, training.inventory, training.path)
            if not tuning.transcribed().utterances:
                tuning = replace(tuning, inventory=training.inventory)
                notes.append("Dev has no transcripts, so its labels are the teacher's and its figures are no score.")
        members = store.members if isinstance(store, JoinedStore) else [store]
        return cls(training, in_terms_of(training, tuning), notes, [each.digest for each in (*members, dev) if each])


def train_together(
    output: Path, speech: TrainingSpeech, request: Request, workers: Workers, progress: Progress
) -> None:
    """Train into the run folder `output`. All workers train the network, and their leader does the rest."""
    if workers.is_leader:
        with request.working_folder(output) as working:
            train_in(working, speech, request, workers, progress)
    else:
        folder = RunFolder(output)
        workers.wait()
        working = folder.replacement if request.overwrite and folder.model.exists() else folder
        is_finished = working.model.exists()
        workers.wait()
        if not is_finished:
            _Run.of(speech, request, working, workers).follow()
    workers.wait()


def train_in(folder: RunFolder, speech: TrainingSpeech, request: Request, workers: Workers, progress: Progress) -> None:
    """Lead the training in a folder from `Request.working_folder`."""
    training, tuning, notes, digests = speech
    request.begin(folder, request.speech(training, tuning), digests)
    # The other workers look at the folder between these two.
    workers.wait()
    workers.wait()
    if folder.model.exists():
        progress.note(f"This run is already finished: {folder.home.model}")
    else:
        _Run.of(speech, request, folder, workers).lead(notes, progress)
    folder.checkpoint.unlink(missing_ok=True)
    for kept in (folder.teacher_outputs, folder.copies):
        shutil.rmtree(kept, ignore_errors=True)


def shared_speakers(names: Iterable[str | None], others: Iterable[str | None]) -> list[str]:
    """The `names` that are among the `others` too, however they are spelt."""
    keys = {spelling_key(name) for name in others if name is not None}
    return sorted({name for name in names if name is not None and spelling_key(name) in keys})


@dataclass(frozen=True)
class _Run:
    training: Store
    tuning: Store
    start_from: Model | None
    teacher: Model | None
    noises: tuple[Path, ...]
    folder: RunFolder
    workers: Workers

    @classmethod
    def of(cls, speech: TrainingSpeech, request: Request, folder: RunFolder, workers: Workers) -> _Run:
        return cls(speech.training, speech.tuning, request.start_from, request.teacher, request.noises, folder, workers)

    @cached_property
    def recipe(self) -> Recipe:
        return Recipe.model_validate(self.folder.record.recipe)

    @cached_property
    def inputs(self) -> Inputs:
        if self.start_from:
            return Inputs(self.start_from.classifier.front_end, self.start_from.classifier.front_end)
        return Inputs.fit(self.training, self.recipe)

    @property
    def _stores(self) -> dict[str, Store]:
        return {"train": self.training, "dev": self.tuning}

    def lead(self, notes: list[str], progress: Progress) -> None:
        recipe = self.recipe
        for note in notes:
            progress.note(note)
        progress.note(f"Training on {_extent(self.training)}; tuning on {_extent(self.tuning)}.")
        if isinstance(self.training, JoinedStore):
            for own in by_store(self.training):
                progress.note(f"{own.path}: {_extent(own)}, at weight {weight_of(self.training, own.utterances[0]):g}.")
        if shared := shared_speakers(self.tuning.speakers, self.training.speakers):
            progress.note(f"Dev shares speakers with training ({some(shared)}), so its figures are too good.")
        architecture = recipe.architecture(self.inputs.full.size, self.training.inventory.state_count)
        shape = " (the model's, whatever the recipe says)" if self.start_from else ""
        progress.note(
            f"Network {architecture}{shape}; {recipe.optimization.optimizer} at rate {recipe.optimization.rate:g}."
        )
        self._make_model(progress).save(self.folder.model)

    def follow(self) -> None:
        self.workers.wait()
        taught = self._labelled(SILENT)
        self._train_network(taught, self._copies(taught, SILENT), SILENT)

    def _make_model(self, progress: Progress) -> Model:
        folder = self.folder
        if not self.teacher and needs_realignment(self._stores, self.recipe) and not folder.labels.exists():
            realigned = realign(self._stores, self.recipe, progress, self.start_from, self.workers.device)
            folder.save_misfits(realigned.left_out)
            save_labels(folder.labels, realigned)
        taught = self._labelled(progress)
        labelled = taught.labelled
        if self.teacher:
            folder.save_misfits(labelled.left_out)
            save_labels(folder.labels, labelled)
        if left_out := labelled.left_out:
            progress.note(
                f"Left out {counted(len(left_out), 'utterance')} whose text does not fit: {folder.home.misfits}"
            )
        _require_speech(labelled.stores["train"])
        copies = self._copies(taught, progress)
        self.workers.wait()
        try:
            classifier, history = self._train_network(taught, copies, progress)
        except DivergedError:
            folder.checkpoint.unlink(missing_ok=True)
            raise
        del copies  # Windows cannot remove a file that is mapped.
        folder.save_history(history)
        return self._completed(classifier, history, labelled, progress)

    def _labelled(self, progress: Progress) -> Taught:
        stores, folder = self._stores, self.folder
        if self.teacher:
            return teach(self.teacher, stores, self.recipe, folder.teacher_outputs, self.workers.device, progress)
        is_realigned = needs_realignment(stores, self.recipe)
        return Taught(load_labels(folder.labels, stores) if is_realigned else Relabelled(stores, []), None)

    def _copies(self, taught: Taught, progress: Progress) -> Copies:
        if not (count := self.recipe.augmentation.copies):
            return {}
        speech = taught.labelled.stores["train"]
        speech = replace(speech, config=speech.config.on(self.workers.device))
        return distorted_copies(speech, count, self.recipe.seed, self.noises, self.folder.copies, progress)

    def _train_network(self, taught: Taught, copies: Copies, progress: Progress) -> Trained:
        labelled = taught.labelled
        return train_classifier(
            labelled.stores["train"],
            labelled.stores["dev"],
            self.inputs,
            self.recipe,
            start=adaptation.network_for(self.start_from, self.training.inventory, self.recipe)
            if self.start_from
            else None,
            is_weighted=True,
            soft_targets=taught.soft_targets,
            copies=copies,
            checkpoint=self.folder.checkpoint,
            workers=self.workers,
            progress=progress,
        )

    def _completed(self, classifier: Classifier, history: History, labelled: Relabelled, progress: Progress) -> Model:
        training, tuning, start_from = labelled.stores["train"], labelled.stores["dev"], self.start_from
        earlier = None
        if (
            start_from
            and self.recipe.blend
            and None not in adaptation.counterparts(start_from.inventory, training.inventory)
        ):
            start = adaptation.network_for(start_from, training.inventory, self.recipe)
            classifier, share = adaptation.blended(replace(classifier, network=start), classifier, tuning)
            progress.note(f"Keeping {share:.0%} of the change to the weights, which is best on dev.")
        if start_from and start_from.inventory == training.inventory:
            # A phone that the new speech happens to lack must stay recognizable.
            classifier = replace(classifier, state_frames=classifier.state_frames + start_from.classifier.state_frames)
            earlier = start_from.recognizer
        # A run of version 1 ends as it would have then, and a decoder that is kept was tuned to these posteriors.
        if self.folder.record.version > 1 and not (earlier and keeps_decoder(tuning)):
            classifier = self._calibrated(classifier, tuning, progress)
        table = estimate_language_model(
            training, self.recipe.decoding.ngram, earlier.language_model if earlier else None
        )
        recognizer = build_recognizer(classifier.on(self.workers.device), table, tuning, progress, earlier)

        classifier = self.inputs.widened(classifier)
        trained_on, tuned_on = map(_record_of, self._stores.values())
        forebears = [model for model in (start_from, self.teacher) if model]
        provenance = provenance_of(Trained(classifier, history), self.recipe, trained_on, tuned_on, forebears)
        provenance = replace(provenance, has_closures=has_closures(training))
        return Model(training.inventory, classifier, recognizer, provenance)

    def _calibrated(self, classifier: Classifier, tuning: Store, progress: Progress) -> Classifier:
        classifier, temperature, loss, prior_loss = calibrated(classifier, tuning)
        progress.note(f"Calibrated on dev at temperature {temperature:.2f}: cross-entropy {loss:.2f} nats.")
        if loss > prior_loss - _LEAST_GAIN_NATS:
            progress.note(
                f"This model is no better than the priors, which have {prior_loss:.2f} nats without hearing the "
                "speech. Train for more epochs, on more speech or at another rate, and check that the labels fit."
            )
        return classifier


def provenance_of(
    trained: Trained, recipe: Recipe, trained_on: SpeechRecord, tuned_on: SpeechRecord, forebears: Iterable[Model]
) -> Provenance:
    """Record how a classifier without closures was made. It inherits the speech of its teacher and starting model."""
    for each in {model.digest(): model for model in forebears}.values():
        trained_on, tuned_on = each.provenance.train + trained_on, each.provenance.dev + tuned_on
    # Times stay out of the model, so that the same seed gives the same file.
    curves = [{key: value for key, value in row.items() if key != "seconds"} for row in trained.history]
    return Provenance(trained_on, tuned_on, False, recipe.resolved(trained.classifier.network.architecture), curves)


def _record_of(speech: Store) -> SpeechRecord:
    return reduce(add, (record_in(own.corpus, SpeechRecord.of(own.utterances, own.hours)) for own in by_store(speech)))


def _require_speech(store: Store) -> None:
    phones = (utterance.labels.phones.phone for utterance in store.utterances if utterance.labels)
    if not any(((each != IGNORED) & (each != store.inventory.silence)).any() for each in phones):
        raise CorpusError(
            f"{store.path} has nothing but pauses and unknown words to train on. "
            "The summary of prepare tells which words or labels were not understood."
        )


def _extent(store: Store) -> str:
    speakers = counted(len(store.speakers), "speaker") if store.speakers else "unknown speakers"
    return f"{duration(store.hours)} of {speakers}"
