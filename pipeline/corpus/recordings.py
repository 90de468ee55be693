"""Checking the audio that a layout lists, and giving recordings and utterances names of their own."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from pipeline import audio
from pipeline.base.errors import AudioError, CorpusError
from pipeline.base.files import Names
from pipeline.base.messages import Findings, LeftOut, Progress
from pipeline.corpus.annotations.intervals import OVERSHOOT_S
from pipeline.corpus.layouts.listing import Entry
from pipeline.corpus.records import Recording

_ROUNDING_S = 0.001


class Recorded(NamedTuple):
    recording: Recording
    sample_rate: int
    entries: list[Entry]


def open_recordings(
    entries: Sequence[Entry], channel: int | None, findings: Findings, progress: Progress
) -> Iterator[Recorded]:
    """Each readable recording with its entries. `channel`, from 0, holds where the layout names none."""
    grouped: dict[tuple[Path, int | None], list[Entry]] = {}
    for entry in entries:
        grouped.setdefault((entry.audio, channel if entry.channel is None else entry.channel), []).append(entry)
    names = Names()
    for done, ((path, picked), group) in enumerate(grouped.items(), 1):
        name = names.claim(group[0].recording)
        try:
            info = audio.inspect(path)
            if picked is not None and picked >= info.channels:
                raise AudioError(f"has no channel {picked + 1} (counting from 1); it has {info.channels}")
        except AudioError as error:
            findings.left_out.append(LeftOut(str(path), str(error).removeprefix(f"{path}: ")))
        else:
            recording = Recording(name, path, info.duration_s, picked)
            yield Recorded(recording, info.sample_rate, _without_repeats(group, findings))
        progress.advance("Reading the corpus", done, len(grouped))


def fit_span(start_s: float, end_s: float | None, recording: Recording, findings: Findings) -> tuple[float, float]:
    """Cut a small overshoot off a stretch of a recording, and raise CorpusError for a large one."""
    duration_s = recording.duration_s
    end_s = duration_s if end_s is None else end_s
    if start_s < -OVERSHOOT_S or max(start_s, end_s) > duration_s + OVERSHOOT_S:
        raise CorpusError(f"runs from {start_s:.6g} to {end_s:.6g} s, but the audio lasts {duration_s:.6g} s")
    if min(end_s, duration_s) <= max(start_s, 0.0):
        raise CorpusError(f"has no length: it runs from {start_s:.6g} to {end_s:.6g} s")
    if start_s < -_ROUNDING_S or end_s > duration_s + _ROUNDING_S:
        findings.mended["utterances cut to the length of their audio"] += 1
    return max(start_s, 0.0), min(end_s, duration_s)


def _without_repeats(entries: Sequence[Entry], findings: Findings) -> list[Entry]:
    """A stretch that is listed twice could end up on both sides of a split."""
    first_of: dict[tuple[float, float | None], Entry] = {}
    for entry in entries:
        first = first_of.setdefault((entry.start_s, entry.end_s), entry)
        if entry.end_s == entry.start_s:
            findings.mended["zero-length segments dropped"] += 1
        elif first is not entry:
            findings.left_out.append(LeftOut(entry.item, f"the same audio as {first.item}"))
    return [entry for entry in first_of.values() if entry.end_s != entry.start_s]
