"""The plot of one stretch of speech: its spectrogram, its phones and the posteriorgram."""

import threading
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pipeline.base.arrays import Floats, Ints
from pipeline.base.files import whole_file
from pipeline.base.phones import SILENCE
from pipeline.base.segments import Segment
from pipeline.report.page import MUTED, PALE_BLUE, PALE_GREY, PALE_ORANGE, RULE, plot

_MOST_ROWS = 36
_LOWEST_PEAK = 0.1
_ROW_INCHES, _SPECTROGRAM_INCHES, _TIER_INCHES, _MARGIN_INCHES = 0.14, 1.7, 0.36, 0.9
_PAGE_SHARE_PER_LETTER = 0.008
_PNG_WIDTH_INCHES, _PNG_DPI = 14, 120
_DRAWING = threading.Lock()
"""Matplotlib's style is global, so threads take turns."""


@dataclass(frozen=True)
class Example:
    """A few seconds of speech. Segment times count from its first frame.

    `log_mel` is (frames, bands); `phone_posteriors` is (frames, phones) and holds probabilities.
    """

    name: str
    duration_s: float
    log_mel: Floats
    phone_posteriors: Floats
    phones: tuple[str, ...]
    reference: list[Segment] | None
    recognized: list[Segment]


def plot_example(example: Example) -> str:
    """Plot the example for a page, as a `data:` address."""
    return plot(partial(_draw, example), height_inches=sum(_heights(example)) + _MARGIN_INCHES)


def save_example(example: Example, path: Path) -> None:
    """Write the plot as a PNG file, under the example's name."""
    height_inches = sum(_heights(example)) + _MARGIN_INCHES
    with _DRAWING, matplotlib.style.context(["default", {"text.parse_math": False}]), whole_file(path) as scratch:
        figure = Figure(figsize=(_PNG_WIDTH_INCHES, height_inches), layout="constrained")
        figure.suptitle(example.name, size=10)
        _draw(example, figure)
        figure.savefig(scratch, format="png", dpi=_PNG_DPI)


def likely_phones(posteriors: Floats) -> Ints:
    """The phones that deserve a row, in the order in which they peak."""
    peaks = posteriors.max(axis=0)
    count = np.clip((peaks >= _LOWEST_PEAK).sum(), 1, _MOST_ROWS)
    highest = np.argsort(-peaks)[:count]
    return highest[np.argsort(posteriors[:, highest].argmax(axis=0))]


def _tiers(example: Example) -> list[tuple[str, list[Segment], str]]:
    reference = [] if example.reference is None else [("reference", example.reference, PALE_ORANGE)]
    return [*reference, ("recognized", example.recognized, PALE_BLUE)]


def _heights(example: Example) -> list[float]:
    rows = max(len(likely_phones(example.phone_posteriors)), 6)
    return [_SPECTROGRAM_INCHES, *[_TIER_INCHES] * len(_tiers(example)), _ROW_INCHES * rows]


def _draw(example: Example, figure: Figure) -> None:
    duration_s = example.duration_s
    rows, heights = likely_phones(example.phone_posteriors), _heights(example)
    spectrogram, *tiers, posteriorgram = figure.subplots(len(heights), sharex=True, height_ratios=heights)
    _draw_frames(spectrogram, example.log_mel[:, ::-1], duration_s, cmap="gray_r")
    spectrogram.set(yticks=[], ylabel="Mel bands")
    for axes, (name, segments, color) in zip(tiers, _tiers(example), strict=True):
        _draw_tier(axes, name, segments, duration_s, color)
    _draw_frames(posteriorgram, example.phone_posteriors[:, rows], duration_s, cmap="Blues", limits=(0, 1))
    posteriorgram.set_yticks(np.arange(len(rows)) + 0.5, [example.phones[row] for row in rows], size=8.5)
    posteriorgram.hlines(range(1, len(rows)), 0, duration_s, color=RULE, linewidth=0.5)
    posteriorgram.set(xlim=(0, duration_s), xlabel="seconds", ylabel="posteriors")
    for axes in (spectrogram, *tiers):
        axes.tick_params(length=0, pad=8)


def _draw_frames(
    axes: Axes, frames: Floats, duration_s: float, *, cmap: str, limits: tuple[float, float] | None = None
) -> None:
    extent = (0, duration_s, frames.shape[1], 0)
    axes.imshow(frames.T, extent=extent, aspect="auto", interpolation="none", cmap=cmap, clim=limits)


def _draw_tier(axes: Axes, name: str, segments: list[Segment], duration_s: float, color: str) -> None:
    spans, colors = [], []
    for segment in segments:
        start_s, end_s = max(segment.start_s, 0), min(segment.end_s, duration_s)
        if start_s >= end_s:
            continue
        spans.append((start_s, end_s - start_s))
        colors.append(PALE_GREY if segment.label == SILENCE else color)
        fits = (end_s - start_s) / duration_s >= _PAGE_SHARE_PER_LETTER * len(segment.label)
        if segment.label == SILENCE and not fits:
            continue
        style = {"size": 8.5} if fits else {"size": 7.5, "rotation": 90}
        axes.text((start_s + end_s) / 2, 0.5, segment.label, style, ha="center", va="center", in_layout=False)
    axes.broken_barh(spans, (0, 1), facecolors=colors, edgecolor=MUTED, linewidth=0.4)
    axes.set(ylim=(0, 1), yticks=[0.5], yticklabels=[name])
