"""The network's outputs per frame, for other tools to use."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np

from pipeline.arrays import Floats
from pipeline.errors import SettingError
from pipeline.features.logmel import FRAMES_PER_SECOND
from pipeline.files import write_text
from pipeline.formats.matrices import MATRIX_FORMATS, Matrix, render_scp
from pipeline.labelling import sum_states
from pipeline.model import Model
from pipeline.parallel import reachable
from pipeline.phones import STATES_PER_PHONE
from pipeline.progress import SILENT, Progress
from pipeline.speech import read_speech
from pipeline.workflows.outputs import choose_format
from pipeline.workflows.overwriting import require_free
from pipeline.workflows.recordings import Processed, name_recordings, process_recordings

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
    """Write one matrix per recording into `output`, with the names of the columns and, for Kaldi, an index."""
    chosen = choose_format(format, MATRIX_FORMATS)
    recordings = name_recordings(paths)
    files = {name: reachable(output) / f"{name}{chosen.suffix}" for name in recordings}
    has_index = chosen is MATRIX_FORMATS["ark"]
    columns_file, columns_text = output / COLUMNS_FILE, "".join(f"{column}\n" for column in scores.columns)
    if not overwrite:
        require_free([*files.values(), output / SCP_FILE] if has_index else files.values())
        if columns_file.is_file() and columns_file.read_bytes() != columns_text.encode():
            require_free([columns_file])

    def write(name: str, path: Path) -> Path:
        frames = read_speech(scores.model.classifier.front_end, path, channel=channel).frames
        matrix = Matrix(name, len(frames), len(scores.columns), FRAMES_PER_SECOND, scores.blocks(frames))
        chosen.write(files[name], matrix)
        return files[name]

    processed = process_recordings(recordings, write, "Computing posteriors", progress)
    if processed.results:
        write_text(columns_file, columns_text)
        if has_index:
            write_text(output / SCP_FILE, render_scp(processed.results))
    return processed
