"""Timed phones for new recordings."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from pathlib import Path

import numpy as np

from pipeline import labelling
from pipeline.errors import AudioError, SettingError
from pipeline.features.logmel import FRAMES_PER_SECOND
from pipeline.model import Model
from pipeline.parallel import reachable
from pipeline.phones import ENGLISH, ENGLISH_IPA
from pipeline.progress import SILENT, Progress
from pipeline.segments import Annotation, Segment, Tier
from pipeline.speech import Speech, read_speech
from pipeline.timing import phone_segments
from pipeline.workflows.outputs import OutputFolder, output_format
from pipeline.workflows.overwriting import require_free
from pipeline.workflows.posteriors import FrameScores
from pipeline.workflows.recordings import Processed, name_recordings, process_recordings

PLOT_SECONDS = 10
"""Phone labels cannot be read in a plot of more."""


@dataclass(frozen=True)
class Transcriber:
    """With `ipa`, the English phones are spelt in IPA; a model with other phones keeps its own."""

    model: Model
    ipa: bool = False

    @cached_property
    def spellings(self) -> dict[str, str]:
        inventory = self.model.inventory
        return ENGLISH_IPA if self.ipa and inventory == ENGLISH else {phone: phone for phone in inventory.phones}

    def respelt(self, phones: Iterable[Segment]) -> list[Segment]:
        return [phone._replace(label=self.spellings[phone.label]) for phone in phones]

    def phones(self, speech: Speech) -> list[Segment]:
        if not len(speech.frames):
            return []
        model = self.model
        spans, confidences = labelling.recognize(model.classifier, model.recognizer, speech.frames)
        return self.respelt(phone_segments(spans, confidences, model.inventory, 0, speech.duration_s))

    def plot(self, name: str, speech: Speech, phones: list[Segment], path: Path) -> None:
        """Draw the first `PLOT_SECONDS` into a PNG file. A recording without frames gets none."""
        from pipeline.report.example import Example, save_example  # Matplotlib is slow to import.

        shown = speech.frames[: PLOT_SECONDS * FRAMES_PER_SECOND]
        if not len(shown):
            return
        if len(shown) < len(speech.frames):
            name = f"{name} (the first {PLOT_SECONDS} s of {speech.duration_s:,.1f} s)"
        rows = chain.from_iterable(FrameScores(self.model, "phone").blocks(speech.frames))
        posteriors = np.array(list(islice(rows, len(shown))))
        save_example(Example(name, shown, posteriors, tuple(self.spellings.values()), None, phones), path)


def transcribe_to_folder(
    transcriber: Transcriber,
    paths: Iterable[Path],
    output: Path,
    *,
    format: str = "textgrid",
    plot: bool = False,
    channel: int | None = None,
    overwrite: bool = False,
    progress: Progress = SILENT,
) -> Processed[Path]:
    """Write one file per recording into `output`, and with `plot` a picture beside it."""
    folder = OutputFolder(reachable(output), output_format(format))
    recordings = name_recordings(paths)

    def picture(name: str) -> Path:
        return folder.path / f"{name}.png"

    if not overwrite:
        require_free([*map(folder.file, recordings), *map(picture, recordings if plot else ())])

    def write(name: str, path: Path) -> Path:
        speech = read_speech(transcriber.model.classifier.front_end, path, channel=channel)
        phones = transcriber.phones(speech)
        folder.write(_annotation(name, speech, phones))
        if plot:
            transcriber.plot(name, speech, phones, picture(name))
        return folder.file(name)

    return process_recordings(recordings, write, "Transcribing", progress)


def transcribe_to_text(
    transcriber: Transcriber,
    paths: Iterable[Path],
    *,
    format: str = "ctm",
    channel: int | None = None,
    progress: Progress = SILENT,
) -> tuple[str, dict[str, AudioError]]:
    """One document with all recordings that can be read, and the errors of the others."""
    chosen = output_format(format)
    recordings = name_recordings(paths)
    if not chosen.render_many and len(recordings) > 1:
        raise SettingError(f"A {chosen.suffix} file holds one recording. Name a folder for them with -o.")

    def annotate(name: str, path: Path) -> Annotation:
        speech = read_speech(transcriber.model.classifier.front_end, path, channel=channel)
        return _annotation(name, speech, transcriber.phones(speech))

    processed = process_recordings(recordings, annotate, "Transcribing", progress)
    annotations = list(processed.results.values())
    text = chosen.render_many(annotations) if chosen.render_many else "".join(map(chosen.render, annotations))
    return text, processed.failures


def _annotation(name: str, speech: Speech, phones: list[Segment]) -> Annotation:
    return Annotation(name, speech.duration_s, [Tier("phones", phones)])
