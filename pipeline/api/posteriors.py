"""The commands that write a matrix per utterance for other tools: posteriors, or features."""

from collections.abc import Callable, Container, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, NamedTuple

from pipeline.api import options
from pipeline.api.options import Option
from pipeline.base.errors import SettingError
from pipeline.base.messages import SILENT, Progress

if TYPE_CHECKING:
    from pipeline.api.recordings import Processed
    from pipeline.base.arrays import Floats
    from pipeline.corpus.records import Utterance
    from pipeline.features.config import FrontEndConfig


COLUMNS_FILE = "columns.txt"
_MOST_HTK_COLUMNS = 8191


def posteriors(
    audio: options.Recordings,
    output: options.Output,
    *,
    model: options.ModelChoice = None,
    format: Annotated[str, Option("npy, ark or htk.")] = "npy",
    per: Annotated[
        Literal["state", "phone"], Option("A column per state, or per phone with its states summed.")
    ] = "state",
    log_likelihoods: Annotated[bool, Option("Write log(posterior / prior), as a hybrid decoder takes it.")] = False,
    channel: options.Channel = None,
    device: options.DeviceName = None,
    scheduler: options.Scheduler = None,
    overwrite: options.Overwrite = False,
    progress: Progress = SILENT,
) -> "Processed[Path]":
    """Write the posteriors of every 10 ms frame of recordings.

    Args:
        audio: Recordings, folders to search, Kaldi data directories or manifests.
        output: The folder for a matrix (frames, columns) per utterance, `columns.txt` and, for Kaldi, an index.
        model: A model or its path; by default the bundled English one.
        format: `npy`, `ark` or `htk`.
        per: A column per `state`, or per `phone` with its states summed.
        log_likelihoods: Write the log of each posterior over its prior.
        channel: The audio channel, counted from 1; by default all are mixed.
        device: Where the network runs.
        scheduler: The address of a Dask cluster to work on.
        overwrite: Replace earlier results that nobody has edited.
        progress: Receives progress and remarks.

    Returns:
        By utterance name, the files (`results`) and the errors of those that cannot be read (`failures`).

    >>> np.load(pipeline.posteriors("hello.wav", "matrices").results["hello"]).shape[1]
    135
    """
    from pipeline.base.parallel import cluster
    from pipeline.model import inference

    used = options.listening(model, device, progress)
    matrices = _Matrices(
        "posteriors",
        (used.digest(), per, log_likelihoods),
        used.config,
        inference.columns(used, per),
        lambda frames: inference.posteriors(used, frames, per, log_likelihoods=log_likelihoods),
        used.is_too_narrowband,
    )
    with cluster(scheduler):
        return matrices.write(audio, Path(output), format, channel, overwrite, progress)


def write_features(
    audio: options.Recordings,
    output: options.Output,
    *,
    kind: Annotated[
        Literal["logmel", "context", "hidden"], Option("Log-Mel frames, the network's inputs, or a hidden layer.")
    ] = "logmel",
    layer: Annotated[int | None, Option("The hidden layer or block, from 1. [default: what the output takes]")] = None,
    model: options.ModelChoice = None,
    format: Annotated[str, Option("npy, ark or htk.")] = "npy",
    channel: options.Channel = None,
    device: options.DeviceName = None,
    scheduler: options.Scheduler = None,
    overwrite: options.Overwrite = False,
    progress: Progress = SILENT,
) -> "Processed[Path]":
    """Write a model's features of every 10 ms frame of recordings.

    Args:
        audio: Recordings, folders to search, Kaldi data directories or manifests.
        output: The folder for a matrix (frames, columns) per utterance, `columns.txt` and, for Kaldi, an index.
        kind: The `logmel` frames, the normalized `context` features that the network takes, or a `hidden` layer.
        layer: The hidden layer or block, counted from 1; by default, what the output layer takes.
        model: A model or its path; by default the bundled English one.
        format: `npy`, `ark` or `htk`.
        channel: The audio channel, counted from 1; by default all are mixed.
        device: Where the network runs.
        scheduler: The address of a Dask cluster to work on.
        overwrite: Replace earlier results that nobody has edited.
        progress: Receives progress and remarks.

    Returns:
        By utterance name, the files (`results`) and the errors of those that cannot be read (`failures`).

    >>> np.load(pipeline.write_features("hello.wav", "inputs", kind="context").results["hello"]).shape[1]
    640
    """
    from pipeline.base.parallel import cluster

    if kind not in ("logmel", "context", "hidden"):
        raise SettingError(f"The kind of features is logmel, context or hidden, not {kind!r}.")
    if layer is not None and kind != "hidden":
        raise SettingError("--layer goes with --kind hidden.")
    if kind == "logmel":
        config = options.loaded(model).config.log_mel_only()
        columns = [f"mel_{hz:.0f}_hz" for hz in config.centres_hz]
        matrices = _Matrices("features", (kind, config.frame_settings()), config, columns, lambda frames: [frames])
    else:
        used = options.listening(model, device, progress)
        classifier = used.classifier
        blocks = classifier.inputs if kind == "context" else partial(classifier.layer_outputs, layer=layer)
        columns = [f"{kind}_{number + 1}" for number in range(next(blocks(classifier.blank_frame())).shape[1])]
        settings = (kind, used.digest(), layer)
        matrices = _Matrices("features", settings, used.config, columns, blocks, used.is_too_narrowband)
    with cluster(scheduler):
        return matrices.write(audio, Path(output), format, channel, overwrite, progress)


class _Matrices(NamedTuple):
    """What a command writes of each utterance: the `blocks` of rows that it makes of the frames of `config`.

    `name` also names the Kaldi index, and `settings` holds all else that the rows depend on.
    """

    name: str
    settings: tuple[object, ...]
    config: "FrontEndConfig"
    columns: list[str]
    blocks: "Callable[[Floats], Iterable[Floats]]"
    is_narrowband: "Callable[[Floats], bool]" = lambda frames: False

    def write(
        self, audio: options.Paths, output: Path, format: str, channel: int | None, overwrite: bool, progress: Progress
    ) -> "Processed[Path]":
        from pipeline.api.output_folder import choose_format, output_folder
        from pipeline.api.recordings import find_recordings, key_of_speech, require_file, write_missing
        from pipeline.base.files import encoded
        from pipeline.base.parallel import reachable
        from pipeline.features.reading import read_frames
        from pipeline.formats import ledger
        from pipeline.formats.outputs import MATRIX_FORMATS, Matrix, render_scp

        chosen, width, rate = choose_format(format, MATRIX_FORMATS), len(self.columns), self.config.frames_per_second
        columns_text, has_index = "".join(f"{column}\n" for column in self.columns), chosen is MATRIX_FORMATS["ark"]
        if chosen is MATRIX_FORMATS["htk"] and width > _MOST_HTK_COLUMNS:
            raise SettingError(f"An HTK file holds up to {_MOST_HTK_COLUMNS:,} columns, not {width:,}. Use npy or ark.")

        def write(name: str, utterances: "Sequence[Utterance]", places: Sequence[Path | None]) -> bool:
            require_file(utterances[0].recording.path)
            frames, _ = read_frames(utterances[0], self.config)
            for scratch in filter(None, places):
                chosen.write(scratch, Matrix(name, len(frames), width, rate, self.blocks(frames)))
            return self.is_narrowband(frames)

        place = reachable(output)
        columns_file, index_file = place / COLUMNS_FILE, place / f"{self.name}.scp"
        found = find_recordings(options.all_paths(audio), channel, progress, per_utterance=True)
        files = {name: place / f"{name}{chosen.suffix}" for name in found.recordings}
        settings = (self.name, *self.settings)
        keys = {files[name]: key_of_speech(each, settings, name) for name, each in found.recordings.items()}
        with output_folder(output) as folder:
            others = {}
            has_same_columns = columns_file.is_file() and columns_file.read_bytes() == encoded(columns_text)
            if columns_file.exists() and not has_same_columns:
                _require_no_other_matrices(place, keys)
                others[columns_file] = ledger.status(columns_file).state
            if has_index and not _only_grows(index_file, encoded(render_scp(files))):
                others[index_file] = ledger.status(index_file).state
            folder.plan(keys, overwrite=overwrite, inputs=found.inputs, others=others)
            listed = {name: [file] for name, file in files.items()}
            written = write_missing(found, listed, folder, write, f"Computing {self.name}", progress)
            if written.results:
                ledger.update(columns_file, columns_text)
                if has_index:
                    ledger.update(index_file, render_scp(written.results))
        return written


def _require_no_other_matrices(folder: Path, replaced: Container[Path]) -> None:
    """Refuse new columns that would come to describe matrices which keep the old ones."""
    from pipeline.base.files import files_under
    from pipeline.formats import ledger
    from pipeline.formats.outputs import MATRIX_FORMATS

    suffixes = {each.suffix for each in MATRIX_FORMATS.values()}
    for file in files_under(folder):
        if file.suffix in suffixes and file not in replaced and ledger.is_unedited(file):
            raise SettingError(
                f"{folder / COLUMNS_FILE} names other columns, those of {file}. Name another folder with -o."
            )


def _only_grows(index: Path, content: bytes) -> bool:
    """Tell whether our own index would lose no line by getting that content."""
    from pipeline.formats import ledger

    return ledger.is_unedited(index) and set(index.read_bytes().splitlines()) <= set(content.splitlines())
