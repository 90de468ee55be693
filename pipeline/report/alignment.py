"""The page of an alignment's doubtful stretches, each with its spectrogram, tiers and audio."""

import base64
import heapq
import io
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from textwrap import shorten
from typing import Any, NamedTuple

import numpy as np
from matplotlib.image import imsave

from pipeline.base.arrays import Floats
from pipeline.base.segments import Segment
from pipeline.corpus.records import Utterance
from pipeline.decode.boundaries import AlignedText
from pipeline.decode.mismatches import NOT_SPOKEN, POOR_FIT
from pipeline.report.excerpts import playable, samples_of
from pipeline.report.page import write_page
from pipeline.text.phone_sets import NOISE

_MOST_STRETCHES = 40
_CONTEXT_S, _LONGEST_S = 0.8, 5.0
_DOUBTFUL = 0.5
_WORDS_PER_SECOND = 2.5
_TEXT_LETTERS = 200
_WINDOW, _STEP, _FFT = 96, 64, 256
"""In samples: a window of 6 ms gives the wide-band spectrogram on which formants show."""
_RANGE_DB = 55


class DoubtfulStretch(NamedTuple):
    """A stretch to check. `weight` is about how many words are wrong or missing in it."""

    weight: float
    kind: str
    start_s: float
    end_s: float
    text: str


class AlignmentReport:
    """Keeps the worst stretches of the utterances that it is given, in memory that does not grow with their number."""

    def __init__(self) -> None:
        self._worst: list[tuple[DoubtfulStretch, Utterance, list[Segment], list[Segment]]] = []
        self._utterances = self._stretches = 0

    def add(self, utterance: Utterance, aligned: AlignedText) -> None:
        """Take in one aligned utterance."""
        found = list(_stretches(utterance, aligned))
        self._utterances += 1
        self._stretches += len(found)
        for stretch in heapq.nlargest(_MOST_STRETCHES, found):
            shown = _shown_times(stretch, utterance)
            self._worst.append((stretch, utterance, _within(aligned.words, *shown), _within(aligned.phones, *shown)))
        self._worst = heapq.nlargest(_MOST_STRETCHES, self._worst, key=lambda each: each[0].weight)

    def write(self, path: Path, title: str) -> None:
        """Write the page, for which the audio of the stretches is read again."""
        shown = [_view(*each) for each in self._worst]
        counts = {"utterances": self._utterances, "stretches": self._stretches}
        write_page(path, "alignment.html", title=title, shown=shown, doubtful=_DOUBTFUL, **counts)


def _stretches(utterance: Utterance, aligned: AlignedText) -> Iterator[DoubtfulStretch]:
    """Yield the mismatches, and the runs of doubtful words outside them."""
    noises = {
        origin.word for origin, phone in zip(aligned.sources, aligned.phones, strict=True) if phone.label == NOISE
    }
    doubts = np.array([(1 - (word.confidence or 0)) * (n not in noises) for n, word in enumerate(aligned.words)])
    middles_s = np.array([(word.start_s + word.end_s) / 2 for word in aligned.words])
    for kind, start_s, end_s, numbers in aligned.mismatches:
        if kind == NOT_SPOKEN:
            text = " ".join((utterance.words or ())[number].spelling for number in numbers[:_TEXT_LETTERS])
            at_s = end_s if start_s == utterance.start_s else start_s
            yield DoubtfulStretch(len(numbers), kind, at_s, at_s, text)
        elif kind == POOR_FIT:
            inside = slice(*np.searchsorted(middles_s, (start_s, end_s)))
            yield DoubtfulStretch(float(doubts[inside].sum()), kind, start_s, end_s, _text(aligned.words[inside]))
            doubts[inside] = 0
        else:
            yield DoubtfulStretch(_WORDS_PER_SECOND * (end_s - start_s), kind, start_s, end_s, "")
    for is_doubtful, group in groupby(range(len(doubts)), lambda number: doubts[number] > 1 - _DOUBTFUL):
        if is_doubtful:
            run = list(group)
            words = [aligned.words[number] for number in run]
            weight = float(doubts[run].sum())
            yield DoubtfulStretch(weight, "low confidence", words[0].start_s, words[-1].end_s, _text(words))


def _text(words: Sequence[Segment]) -> str:
    return " ".join(word.label for word in words[:_TEXT_LETTERS])


def _shown_times(stretch: DoubtfulStretch, utterance: Utterance) -> tuple[float, float]:
    start_s = max(stretch.start_s - _CONTEXT_S, utterance.start_s)
    return start_s, min(stretch.end_s + _CONTEXT_S, start_s + _LONGEST_S, utterance.end_s)


def _within(segments: Sequence[Segment], start_s: float, end_s: float) -> list[Segment]:
    return [segment for segment in segments if segment.end_s > start_s and segment.start_s < end_s]


def _view(
    stretch: DoubtfulStretch, utterance: Utterance, words: list[Segment], phones: list[Segment]
) -> dict[str, Any]:
    """Return what the template shows of a stretch. Places are percentages of the width."""
    start_s, end_s = _shown_times(stretch, utterance)
    samples = samples_of(utterance, start_s, end_s)

    def placed(first_s: float, last_s: float) -> dict[str, float]:
        left, right = np.clip((np.array([first_s, last_s]) - start_s) / (end_s - start_s), 0, 1) * 100
        return {"left": round(left, 2), "width": round(right - left, 2)}

    return {
        "stretch": stretch._replace(text=shorten(stretch.text, _TEXT_LETTERS, placeholder=" …")),
        "name": utterance.name,
        "times_s": (start_s, end_s),
        "mark": placed(stretch.start_s, stretch.end_s),
        "tiers": [[(each, placed(each.start_s, each.end_s)) for each in tier] for tier in (words, phones)],
        "spectrogram": base64.b64encode(_spectrogram(samples)).decode(),
        "audio": playable(samples),
    }


def _spectrogram(samples: Floats) -> bytes:
    """Draw 0 to 8 kHz as a JPEG image, with high frequencies lifted as Praat lifts them."""
    lifted = np.pad(np.diff(samples), _WINDOW // 2)
    windows = np.lib.stride_tricks.sliding_window_view(lifted, _WINDOW)[::_STEP] * np.hanning(_WINDOW)
    levels_db = 20 * np.log10(np.abs(np.fft.rfft(windows, _FFT)).T + 1e-9)
    image, top_db = io.BytesIO(), levels_db.max()
    imsave(image, levels_db, vmin=top_db - _RANGE_DB, vmax=top_db, cmap="gray_r", origin="lower", format="jpeg")
    return image.getvalue()
