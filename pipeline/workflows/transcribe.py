"""Timed phones for new recordings."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from pipeline import audio, labelling
from pipeline.arrays import Floats
from pipeline.errors import AudioError
from pipeline.model import Model
from pipeline.parallel import parallel_map
from pipeline.progress import SILENT, Progress
from pipeline.segments import Annotation, Tier
from pipeline.timing import phone_segments


def name_recordings(paths: Sequence[Path]) -> dict[str, Path]:
    """Files by their stems, and those in folders by their relative paths; more of the path where two clash."""
    depths: dict[Path, int] = {}
    for path in paths:
        found = audio.find_audio(path) if path.is_dir() else [path]
        if not found:
            raise AudioError(f"{path}: there is no audio file in this folder.")
        depths |= {file: max(len(file.relative_to(path).parts), 1) for file in found}
    stems = {file: (*file.absolute().parent.resolve().parts[1:], file.stem) for file in depths}
    twins = Counter(stems.values())
    stems = {file: (*parts[:-1], file.name) if twins[parts] > 1 else parts for file, parts in stems.items()}
    files = {parts: file for file, parts in stems.items()}
    while True:
        names = {file: "/".join(parts[-depths[file] :]) for parts, file in files.items()}
        uses = Counter(names.values())
        if len(uses) == len(names):
            return {name: file for file, name in names.items()}
        depths |= {file: depths[file] + 1 for file, name in names.items() if uses[name] > 1}


def transcribe_file(model: Model, path: Path, *, name: str | None = None, channel: int | None = None) -> Annotation:
    """`channel` counts from 1; without it the channels are mixed."""
    duration_s = 0.0

    def blocks() -> Iterator[Floats]:
        nonlocal duration_s
        for block in audio.read_blocks(path, channel=None if channel is None else channel - 1):
            duration_s += len(block) / audio.SAMPLE_RATE
            yield block

    frames = model.classifier.front_end.log_mel(blocks())
    phones, confidences = labelling.recognize(model.classifier, model.recognizer, frames)
    segments = phone_segments(phones, confidences, model.inventory, 0, duration_s)
    return Annotation(name or path.stem, duration_s, [Tier("phones", segments)])


def transcribe(
    model: Model, recordings: Mapping[str, Path], *, channel: int | None = None, progress: Progress = SILENT
) -> Iterator[Annotation | AudioError]:
    """On all cores, in the order given. A recording that cannot be read yields its error."""

    def attempt(name: str) -> Annotation | AudioError:
        try:
            return transcribe_file(model, recordings[name], name=name, channel=channel)
        except AudioError as error:
            return error

    for done, result in enumerate(parallel_map(attempt, recordings), 1):
        progress.advance("Transcribing", done, len(recordings))
        yield result
