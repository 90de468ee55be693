"""From a store to a model."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from pipeline.corpus.relabelling import has_closures, in_inventory, with_closures_merged
from pipeline.corpus.split import train_and_dev
from pipeline.corpus.store import Store, open_store
from pipeline.corpus.wording import counted, duration, some
from pipeline.errors import CorpusError, DivergedError, FormatError, SettingError
from pipeline.files import sole_writer
from pipeline.model import Model
from pipeline.phones import IGNORED
from pipeline.progress import SILENT, Progress
from pipeline.provenance import Heard, Provenance
from pipeline.training import adaptation
from pipeline.training.decoder import build_recognizer, estimate_language_model
from pipeline.training.inputs import Inputs
from pipeline.training.phone_classifier import train_classifier
from pipeline.training.realignment import needs_realignment, realign
from pipeline.training.recipe import Recipe, default_recipe, load_recipe
from pipeline.training.run_folder import RunFolder, speech_digest


def train(
    store: Path,
    output: Path,
    *,
    dev: Path | None = None,
    recipe: Recipe | None = None,
    start_from: Model | None = None,
    overwrite: bool = False,
    progress: Progress = SILENT,
) -> Model:
    """Train into the run folder `output`, or carry on with the same run if it was interrupted.

    With `start_from`, that model is adapted to the store, by default under the recipe `adapt`.
    """
    recipe = recipe or load_recipe(default_recipe(adapting=start_from is not None))
    training, tuning, how = train_and_dev(open_store(store), open_store(dev) if dev else None)
    tuning = in_inventory(tuning, training.inventory)
    if not has_closures(training):
        tuning = with_closures_merged(tuning)
    tuning.require_bands(training.bands, str(training.path))
    speech = speech_digest(training, tuning)
    if start_from:
        front_end = start_from.classifier.front_end
        training.require_bands(front_end.bands, "the model")
        recipe, inputs = adaptation.in_shape_of(start_from, recipe), Inputs(front_end, front_end)
        _require_other_folder(start_from, RunFolder(output))
        speech += adaptation.weights_digest(start_from)
    else:
        inputs = Inputs.fit(training, recipe.bases, recipe.cepstra)
    architecture = recipe.architecture(inputs.full.size, training.inventory.state_count)
    settings = recipe.resolved(architecture)

    folder = RunFolder(output)
    folder.claim()
    with sole_writer(folder.model):
        folder.begin(settings, speech, overwrite=overwrite)
        if folder.model.exists():
            folder.checkpoint.unlink(missing_ok=True)
            progress.note(f"This run is already finished: {folder.model}")
            return Model.load(folder.model)
        progress.note(how)
        progress.note(f"Training on {_extent(training)}; tuning on {_extent(tuning)}.")
        if dev and (shared := sorted(set(training.speakers) & set(tuning.speakers))):
            progress.note(f"Dev shares speakers with training ({some(shared)}), so its figures are too good.")
        shape = " (the model's, whatever the recipe says)" if start_from else ""
        progress.note(f"Network {architecture}{shape}; {recipe.optimizer} at rate {settings['rate']:g}.")
        try:
            model = _trained_model(training, tuning, inputs, recipe, start_from, folder, progress)
        except DivergedError:
            folder.checkpoint.unlink(missing_ok=True)
            raise
        model.save(folder.model)
        folder.checkpoint.unlink()
    return model


def _require_other_folder(start_from: Model, folder: RunFolder) -> None:
    with suppress(FormatError):
        held = folder.model.exists() and adaptation.weights_digest(Model.load(folder.model))
        if held == adaptation.weights_digest(start_from):
            raise SettingError(f"{folder.path} holds the model to adapt, which would be lost. Name another with -o.")


def _require_speech(store: Store) -> None:
    phones = (utterance.labels.phones.phone for utterance in store.utterances if utterance.labels)
    if not any(((each != IGNORED) & (each != store.inventory.silence)).any() for each in phones):
        raise CorpusError(
            f"{store.path} has nothing but pauses and unknown words to train on. "
            "The summary of prepare tells which words or labels were not understood."
        )


def _trained_model(
    training: Store,
    tuning: Store,
    inputs: Inputs,
    recipe: Recipe,
    start_from: Model | None,
    folder: RunFolder,
    progress: Progress,
) -> Model:
    trained_on, tuned_on = _heard(training), _heard(tuning)
    with_same_phones = start_from if start_from and start_from.inventory == training.inventory else None
    if needs_realignment(training, tuning, recipe):
        if not folder.labels.exists():
            aligner = with_same_phones.classifier if with_same_phones else None
            folder.save_labels(realign(training, tuning, recipe, progress, aligner))
        training, tuning, left_out = folder.load_labels(training, tuning)
        if left_out:
            progress.note(f"Left out {counted(len(left_out), 'utterance')} whose text does not fit: {folder.misfits}")

    _require_speech(training)
    start = adaptation.network_for(start_from, training.inventory) if start_from else None
    classifier, history = train_classifier(
        training, tuning, inputs, recipe, start=start, checkpoint=folder.checkpoint, progress=progress
    )
    folder.save_history(history)
    earlier = None
    if with_same_phones:
        # A phone that the new speech happens to lack must stay recognizable.
        classifier = replace(
            classifier, state_frames=classifier.state_frames + with_same_phones.classifier.state_frames
        )
        earlier = with_same_phones.recognizer
    table = estimate_language_model(training, recipe.ngram, earlier.language_model if earlier else None)
    recognizer = build_recognizer(classifier, table, tuning, progress, earlier)

    classifier = inputs.widened(classifier)
    if start_from:
        trained_on, tuned_on = start_from.provenance.train + trained_on, start_from.provenance.dev + tuned_on
    # Times stay out of the model, so that the same seed gives the same file.
    curves = [{key: value for key, value in row.items() if key != "seconds"} for row in history]
    settings = recipe.resolved(classifier.network.architecture)
    provenance = Provenance(trained_on, tuned_on, has_closures(training), settings, curves)
    return Model(training.inventory, classifier, recognizer, provenance)


def _heard(store: Store) -> Heard:
    files = sorted({utterance.file_fingerprint for utterance in store.utterances})
    return Heard(store.speakers, [utterance.fingerprint for utterance in store.utterances], files, store.hours)


def _extent(store: Store) -> str:
    speakers = counted(len(store.speakers), "speaker") if store.speakers else "unknown speakers"
    return f"{duration(store.hours)} of {speakers}"
