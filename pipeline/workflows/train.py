"""From a store to a model."""

from pathlib import Path

from pipeline.corpus.relabelling import has_closures, in_inventory
from pipeline.corpus.split import train_and_dev
from pipeline.corpus.store import Store, open_store
from pipeline.corpus.wording import counted, duration
from pipeline.errors import CorpusError, DivergedError
from pipeline.files import sole_writer
from pipeline.model import Model
from pipeline.progress import SILENT, Progress
from pipeline.provenance import Heard, Provenance
from pipeline.training.decoder import build_recognizer
from pipeline.training.inputs import Inputs
from pipeline.training.phone_classifier import train_classifier
from pipeline.training.realignment import needs_realignment, realign
from pipeline.training.recipe import Recipe, load_recipe
from pipeline.training.run_folder import RunFolder, speech_digest


def train(
    store: Path,
    output: Path,
    *,
    dev: Path | None = None,
    recipe: Recipe | None = None,
    overwrite: bool = False,
    progress: Progress = SILENT,
) -> Model:
    """Train into the run folder `output`, or carry on with the same run if it was interrupted."""
    recipe = recipe or load_recipe()
    training, tuning, how = train_and_dev(open_store(store), open_store(dev) if dev else None)
    tuning = in_inventory(tuning, training.inventory)
    if tuning.bands != training.bands:
        raise CorpusError(f"{tuning.path} has {tuning.bands} bands and {training.path} has {training.bands}.")
    inputs = Inputs(training, recipe.bases, recipe.cepstra)
    architecture = recipe.architecture(inputs.full.size, training.inventory.state_count)
    settings = recipe.resolved(architecture)

    folder = RunFolder(output)
    folder.claim()
    with sole_writer(folder.model):
        folder.begin(settings, speech_digest(training, tuning), overwrite=overwrite)
        if folder.model.exists():
            progress.note(f"This run is already finished: {folder.model}")
            return Model.load(folder.model)
        progress.note(how)
        progress.note(f"Training on {_extent(training)}; tuning on {_extent(tuning)}.")
        progress.note(f"Network {architecture}; {recipe.optimizer} at rate {settings['rate']:g}.")
        heard = _heard(training), _heard(tuning)
        if needs_realignment(training, tuning, recipe):
            training, tuning = _realigned(training, tuning, recipe, folder, progress)
        try:
            trained = train_classifier(
                training, tuning, inputs, recipe, checkpoint=folder.checkpoint, progress=progress
            )
        except DivergedError:
            folder.checkpoint.unlink(missing_ok=True)
            raise
        folder.save_history(trained.history)
        recognizer = build_recognizer(trained.classifier, training, tuning, recipe.ngram, progress)
        # Times stay out of the model, so that the same seed gives the same file.
        history = [{key: value for key, value in row.items() if key != "seconds"} for row in trained.history]
        provenance = Provenance(*heard, has_closures(training), settings, history)
        model = Model(training.inventory, inputs.widened(trained.classifier), recognizer, provenance)
        model.save(folder.model)
        folder.checkpoint.unlink()
    return model


def _realigned(
    training: Store, tuning: Store, recipe: Recipe, folder: RunFolder, progress: Progress
) -> tuple[Store, Store]:
    if not folder.labels.exists():
        folder.save_labels(realign(training, tuning, recipe, progress))
    training, tuning, left_out = folder.load_labels(training, tuning)
    if left_out:
        progress.note(f"Left out {counted(len(left_out), 'utterance')} whose text does not fit: see {folder.misfits}")
    return training, tuning


def _heard(store: Store) -> Heard:
    return Heard(store.speakers, [utterance.fingerprint for utterance in store.utterances], store.hours)


def _extent(store: Store) -> str:
    speakers = counted(len(store.speakers), "speaker") if store.speakers else "unknown speakers"
    return f"{duration(store.hours)} of {speakers}"
