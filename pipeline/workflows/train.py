"""From a store to a model."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from pipeline.classifier import Classifier
from pipeline.corpus.records import LeftOut
from pipeline.corpus.relabelling import has_closures, in_terms_of
from pipeline.corpus.split import train_and_dev
from pipeline.corpus.store import Store, open_store
from pipeline.corpus.summary import write_list
from pipeline.corpus.wording import counted, duration, some
from pipeline.errors import CorpusError, DivergedError, FormatError, SettingError
from pipeline.files import sole_writer
from pipeline.model import Model
from pipeline.phones import IGNORED
from pipeline.progress import SILENT, Progress
from pipeline.provenance import Heard, Provenance
from pipeline.training import adaptation
from pipeline.training.checkpoint import History
from pipeline.training.decoder import build_recognizer, estimate_language_model
from pipeline.training.inputs import Inputs
from pipeline.training.label_sets import load_labels, save_labels
from pipeline.training.phone_classifier import Trained, train_classifier
from pipeline.training.realignment import Relabelled, needs_realignment, realign
from pipeline.training.recipe import Recipe, default_recipe, load_recipe
from pipeline.training.run_folder import RunFolder, speech_digest
from pipeline.training.team import ALONE, Team


def train(
    store: Path,
    output: Path,
    *,
    dev: Path | None = None,
    recipe: Recipe | None = None,
    start_from: Model | None = None,
    team: Team = ALONE,
    overwrite: bool = False,
    progress: Progress = SILENT,
) -> Model:
    """Train into the run folder `output`, or carry on with the same run if it was interrupted.

    With `start_from`, that model is adapted to the store, by default under the recipe `adapt`. All workers
    of a `team` train the network, and its leader does the rest.
    """
    recipe = recipe or load_recipe(default_recipe(adapting=start_from is not None))
    training, tuning, how = train_and_dev(open_store(store), open_store(dev) if dev else None)
    folder = RunFolder(output)
    if start_from:
        front_end = start_from.classifier.front_end
        training.require_bands(front_end.bands, "the model")
        _require_other_folder(start_from, folder)
        recipe, inputs = adaptation.in_shape_of(start_from, recipe), Inputs(front_end, front_end)
    else:
        inputs = Inputs.fit(training, recipe.bases, recipe.cepstra)
    run = _Run(training, in_terms_of(training, tuning), inputs, recipe, start_from, folder, team)
    if team.is_leader:
        run.lead(how, overwrite, progress)
    else:
        run.follow()
    team.wait()
    return Model.load(folder.model)


def _require_other_folder(start_from: Model, folder: RunFolder) -> None:
    if not folder.model.exists():
        return
    with suppress(FormatError):
        held = Model.load(folder.model)
        # Blending may leave a result with the same weights.
        is_same = adaptation.weights_digest(held) == adaptation.weights_digest(start_from)
        if is_same and held.provenance.train == start_from.provenance.train:
            raise SettingError(f"{folder.path} holds the model to adapt, which would be lost. Name another with -o.")


@dataclass(frozen=True)
class _Run:
    training: Store
    tuning: Store
    inputs: Inputs
    recipe: Recipe
    start_from: Model | None
    folder: RunFolder
    team: Team

    @property
    def _with_same_phones(self) -> Model | None:
        return self.start_from if self.start_from and self.start_from.inventory == self.training.inventory else None

    @property
    def _stores(self) -> dict[str, Store]:
        return {"train": self.training, "dev": self.tuning}

    def lead(self, dev_origin: str, overwrite: bool, progress: Progress) -> None:
        folder, start_from = self.folder, self.start_from
        architecture = self.recipe.architecture(self.inputs.full.size, self.training.inventory.state_count)
        settings = self.recipe.resolved(architecture)
        speech = speech_digest(self.training, self.tuning) + (
            adaptation.weights_digest(start_from) if start_from else ""
        )
        folder.claim()
        with sole_writer(folder.model):
            folder.begin(settings, speech, overwrite=overwrite)
            if folder.model.exists():
                progress.note(f"This run is already finished: {folder.model}")
                self.team.wait()
            else:
                self._announce(dev_origin, progress)
                shape = " (the model's, whatever the recipe says)" if start_from else ""
                progress.note(f"Network {architecture}{shape}; {self.recipe.optimizer} at rate {settings['rate']:g}.")
                self._make_model(progress).save(folder.model)
            folder.checkpoint.unlink(missing_ok=True)

    def follow(self) -> None:
        self.team.wait()
        if not self.folder.model.exists():
            self._train_network(self._labelled(), SILENT)

    def _announce(self, dev_origin: str, progress: Progress) -> None:
        progress.note(dev_origin)
        progress.note(f"Training on {_extent(self.training)}; tuning on {_extent(self.tuning)}.")
        if shared := sorted(set(self.training.speakers) & set(self.tuning.speakers)):
            progress.note(f"Dev shares speakers with training ({some(shared)}), so its figures are too good.")

    def _make_model(self, progress: Progress) -> Model:
        folder = self.folder
        if needs_realignment(self._stores, self.recipe) and not folder.labels.exists():
            aligner = self._with_same_phones.classifier if self._with_same_phones else None
            realigned = realign(self._stores, self.recipe, progress, aligner, self.team.device)
            write_list(folder.misfits, LeftOut._fields, realigned.left_out)
            save_labels(folder.labels, realigned)
        labelled = self._labelled()
        if left_out := labelled.left_out:
            progress.note(f"Left out {counted(len(left_out), 'utterance')} whose text does not fit: {folder.misfits}")
        _require_speech(labelled.stores["train"])
        self.team.wait()
        try:
            classifier, history = self._train_network(labelled, progress)
        except DivergedError:
            folder.checkpoint.unlink(missing_ok=True)
            raise
        folder.save_history(history)
        return self._completed(classifier, history, labelled, progress)

    def _labelled(self) -> Relabelled:
        if needs_realignment(self._stores, self.recipe):
            return load_labels(self.folder.labels, self._stores)
        return Relabelled(self._stores, [])

    def _train_network(self, labelled: Relabelled, progress: Progress) -> Trained:
        return train_classifier(
            labelled.stores["train"],
            labelled.stores["dev"],
            self.inputs,
            self.recipe,
            start=adaptation.network_for(self.start_from, self.training.inventory, self.recipe)
            if self.start_from
            else None,
            checkpoint=self.folder.checkpoint,
            team=self.team,
            progress=progress,
        )

    def _completed(self, classifier: Classifier, history: History, labelled: Relabelled, progress: Progress) -> Model:
        training, tuning, earlier = labelled.stores["train"], labelled.stores["dev"], None
        if same := self._with_same_phones:
            if self.recipe.blend:
                classifier, share = adaptation.blended(same.classifier, classifier, tuning)
                progress.note(f"Keeping {share:.0%} of the change to the weights, which is best on dev.")
            # A phone that the new speech happens to lack must stay recognizable.
            classifier = replace(classifier, state_frames=classifier.state_frames + same.classifier.state_frames)
            earlier = same.recognizer
        table = estimate_language_model(training, self.recipe.ngram, earlier.language_model if earlier else None)
        recognizer = build_recognizer(classifier.on(self.team.device), table, tuning, progress, earlier)

        classifier = self.inputs.widened(classifier)
        trained_on, tuned_on = (Heard.of(store.utterances, store.hours) for store in self._stores.values())
        if self.start_from:
            trained_on, tuned_on = (
                self.start_from.provenance.train + trained_on,
                self.start_from.provenance.dev + tuned_on,
            )
        # Times stay out of the model, so that the same seed gives the same file.
        curves = [{key: value for key, value in row.items() if key != "seconds"} for row in history]
        settings = self.recipe.resolved(classifier.network.architecture)
        provenance = Provenance(trained_on, tuned_on, has_closures(training), settings, curves)
        return Model(training.inventory, classifier, recognizer, provenance)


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
