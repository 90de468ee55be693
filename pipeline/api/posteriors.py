"""The network's outputs per frame, for other tools to use."""

from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np

from pipeline.api.output_folder import choose_format, output_folder
from pipeline.api.recordings import Excerpts, Processed, find_recordings, write_missing
from pipeline.base.arrays import Floats
from pipeline.base.errors import SettingError
from pipeline.base.files import encoded, files_under
from pipeline.base.messages import SILENT, Progress
from pipeline.base.parallel import reachable
from pipeline.base.phones import STATES_PER_PHONE
from pipeline.formats import ledger
from pipeline.formats.outputs import MATRIX_FORMATS, Matrix, render_scp
from pipeline.model.classifier import sum_states
from pipeline.model.model import Model

COLUMNS_FILE = "columns.txt"
SCP_FILE = "posteriors.scp"

Unit = Literal["state", "phone"]

_TINY = np.finfo(np.float32).tiny


@dataclass(frozen=True)
class FrameScores:
    """Posteriors, or with `log_likelihoods` the log of each posterior over its prior."""

    model: Model
    per: Unit = "state"
    log_likelihoods: bool = False

    def __post_init__(self) -> None:
        if self.per not in ("state", "phone"):
            raise SettingError(f"Posteriors are per 'state' or per 'phone', not per {self.per!r}.")

    @property
    def columns(self) -> list[str]:
        phones = self.model.inventory.phones
        if self.per == "phone":
            return list(phones)
        return [f"{phone}_s{state + 2}" for phone in phones for state in range(STATES_PER_PHONE)]

    def blocks(self, frames: Floats) -> Iterator[Floats]:
        classifier = self.model.classifier
        blocks = classifier.log_posteriors(frames)
        if self.per == "state":
            return (block - classifier.log_priors if self.log_likelihoods else np.exp(block) for block in blocks)
        phone_frames = classifier.state_frames.reshape(-1, STATES_PER_PHONE).sum(axis=1)
        log_priors = replace(classifier, state_frames=phone_frames).log_priors
        summed = map(sum_states, blocks)
        return (np.log(np.maximum(block, _TINY)) - log_priors for block in summed) if self.log_likelihoods else summed

    def array(self, frames: Floats) -> Floats:
        return np.concatenate([np.empty((0, len(self.columns)), np.float32), *self.blocks(frames)])


def write_posteriors(
    scores: FrameScores,
    paths: Iterable[Path],
    output: Path,
    *,
    format: str = "npy",
    channel: int | None = None,
    overwrite: bool = False,
    progress: Progress = SILENT,
) -> Processed[Path]:
    """Write one matrix per utterance into `output`, with the names of the columns and, for Kaldi, an index."""
    chosen, place = choose_format(format, MATRIX_FORMATS), reachable(output)
    found = find_recordings(paths, channel, progress, per_utterance=True)
    files = {name: place / f"{name}{chosen.suffix}" for name in found.recordings}
    settings = ("posteriors", scores.model.digest(), scores.per, scores.log_likelihoods)
    keys = {files[name]: excerpts.key(settings, name) for name, excerpts in found.recordings.items()}
    has_index = chosen is MATRIX_FORMATS["ark"]
    columns_file, columns_text = place / COLUMNS_FILE, "".join(f"{column}\n" for column in scores.columns)
    index_file = place / SCP_FILE

    def write(name: str, excerpts: Excerpts, places: Sequence[Path | None]) -> bool:
        frames = excerpts.read(scores.model.config, *excerpts.stretches).frames
        for scratch in filter(None, places):
            matrix = Matrix(
                name, len(frames), len(scores.columns), scores.model.config.frames_per_second, scores.blocks(frames)
            )
            chosen.write(scratch, matrix)
        return scores.model.is_unused_to(frames)

    with output_folder(output) as folder:
        others = {}
        if columns_file.exists() and not (
            columns_file.is_file() and columns_file.read_bytes() == encoded(columns_text)
        ):
            _require_no_other_matrices(place, keys)
            others[columns_file] = ledger.status(columns_file).state
        if has_index and not _only_grows(index_file, render_scp(files)):
            others[index_file] = ledger.status(index_file).state
        folder.plan(keys, overwrite=overwrite, inputs=found.inputs, others=others)
        listed = {name: [file] for name, file in files.items()}
        written = write_missing(found, listed, folder, write, "Computing posteriors", progress)
        if written.results:
            ledger.update(columns_file, columns_text)
            if has_index:
                ledger.update(index_file, render_scp(written.results))
    for line in folder.remarks() + written.caveats:
        progress.note(line)
    return written


def _require_no_other_matrices(folder: Path, replaced: Container[Path]) -> None:
    """New columns must not come to describe matrices that keep the old ones."""
    suffixes = {each.suffix for each in MATRIX_FORMATS.values()}
    for file in files_under(folder):
        if file.suffix in suffixes and file not in replaced and ledger.is_unedited(file):
            raise SettingError(
                f"{folder / COLUMNS_FILE} names other columns, those of {file}. Name another folder with -o."
            )


def _only_grows(index: Path, text: str) -> bool:
    """Whether our own index would lose no line by becoming `text`."""
    return ledger.is_unedited(index) and set(index.read_bytes().splitlines()) <= set(encoded(text).splitlines())
