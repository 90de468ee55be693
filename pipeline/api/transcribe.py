"""Timed phones for new recordings."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from pathlib import Path

import numpy as np

from pipeline.api.output_folder import SpeakerTurn, narrowband_caveats, output_folder, output_format, speaker_tiers
from pipeline.api.posteriors import FrameScores
from pipeline.api.recordings import Excerpts, Processed, find_recordings, process_recordings, write_missing
from pipeline.base.errors import AudioError, SettingError
from pipeline.base.files import write_text
from pipeline.base.messages import SILENT, Progress
from pipeline.base.parallel import reachable
from pipeline.base.phones import ENGLISH, ENGLISH_IPA
from pipeline.base.segments import Annotation, Segment
from pipeline.decode.boundaries import phone_segments
from pipeline.model import inference
from pipeline.model.inference import Speech
from pipeline.model.model import Model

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
        return [phone._replace(label=self.spellings.get(phone.label, phone.label)) for phone in phones]

    def phones(self, speech: Speech, start_s: float = 0, end_s: float | None = None) -> list[Segment]:
        """The phones of speech that lies between these times of its recording."""
        if not len(speech.frames):
            return []
        model, end_s = self.model, end_s or start_s + speech.duration_s
        spans, confidences = inference.recognize(model.classifier, model.recognizer, speech.frames)
        return self.respelt(
            phone_segments(spans, confidences, model.inventory, start_s, end_s, model.config.frames_per_second)
        )

    def annotate(self, name: str, excerpts: Excerpts, picture: Path | None = None) -> tuple[Annotation, bool]:
        """A recording's phones, and whether most of it is narrow-band for the model. `picture` gets its start."""
        has_several = len({stretch.speaker for stretch in excerpts.stretches}) > 1
        turns: list[SpeakerTurn] = []
        narrow_count = 0
        for stretch in excerpts.stretches:
            speech = excerpts.read(self.model.config, stretch)
            end_s = stretch.end_s or speech.duration_s
            phones = self.phones(speech, stretch.start_s, end_s)
            if picture and not turns:
                self.plot(stretch.name or name, speech, self.phones(speech) if stretch.start_s else phones, picture)
            narrow_count += self.model.is_unused_to(speech.frames)
            speaker = stretch.speaker if has_several else None
            turns.append(SpeakerTurn(speaker, stretch.start_s, end_s, {"phones": phones}))
        annotation = Annotation(name, excerpts.duration_s or end_s, speaker_tiers(turns), excerpts.channel)
        return annotation, 2 * narrow_count > len(turns)

    def plot(self, name: str, speech: Speech, phones: list[Segment], path: Path) -> None:
        """Draw the first `PLOT_SECONDS` into a PNG file. A recording without frames gets none."""
        from pipeline.report.example import Example, save_example  # Matplotlib is slow to import.

        rate = self.model.config.frames_per_second
        shown = speech.frames[: round(PLOT_SECONDS * rate)]
        if not len(shown):
            return
        if len(shown) < len(speech.frames):
            name = f"{name} (the first {PLOT_SECONDS} s of {speech.duration_s:,.1f} s)"
        rows = chain.from_iterable(FrameScores(self.model, "phone").blocks(speech.frames))
        posteriors = np.array(list(islice(rows, len(shown))))
        save_example(
            Example(name, len(shown) / rate, shown, posteriors, tuple(self.spellings.values()), None, phones), path
        )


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
    chosen, place = output_format(format), reachable(output)
    found = find_recordings(paths, channel, progress)
    suffixes = [chosen.suffix, ".png"] if plot else [chosen.suffix]
    files = {name: [place / f"{name}{suffix}" for suffix in suffixes] for name in found.recordings}
    model = transcriber.model.digest()
    keys = {
        path: excerpts.key("transcribe", model, transcriber.ipa, name)
        for name, excerpts in found.recordings.items()
        for path in files[name]
    }

    def write(name: str, excerpts: Excerpts, places: Sequence[Path | None]) -> bool:
        annotation, is_narrow = transcriber.annotate(name, excerpts, places[1] if plot else None)
        if places[0]:
            write_text(places[0], chosen.render(annotation))
        return is_narrow

    with output_folder(output) as folder:
        folder.plan(keys, overwrite=overwrite, inputs=found.inputs, others={})
        written = write_missing(found, files, folder, write, "Transcribing", progress)
    for line in folder.remarks() + written.caveats:
        progress.note(line)
    return written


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
    found = find_recordings(paths, channel, progress)
    if not chosen.render_many and len(found.recordings) > 1:
        raise SettingError(f"A {chosen.suffix} file holds one recording. Name a folder for them with -o.")
    done = process_recordings(found.recordings, transcriber.annotate, "Transcribing", progress, failures=found.failures)
    for line in narrowband_caveats({name: is_narrow for name, (_, is_narrow) in done.results.items()}):
        progress.note(line)
    annotations = [annotation for annotation, _ in done.results.values()]
    text = chosen.render_many(annotations) if chosen.render_many else "".join(map(chosen.render, annotations))
    return text, done.failures
