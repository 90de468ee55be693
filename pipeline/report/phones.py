"""The page about a phone model's scores."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from pipeline.base.messages import counted, duration
from pipeline.base.phones import IGNORED, PhoneSpans
from pipeline.base.provenance import SpeechRecord
from pipeline.base.segments import Segment
from pipeline.model.classifier import sum_states
from pipeline.model.inference import decode
from pipeline.model.model import Model
from pipeline.report.example import Example, plot_example
from pipeline.report.page import BLUE, MUTED, ORANGE, confusion_matrix, plot, write_page
from pipeline.scoring.evaluation import System
from pipeline.scoring.results import Scores
from pipeline.store.store import Store

History = Sequence[Mapping[str, float]]

_EXAMPLE_FRAMES = 350
_MOST_FRAMES_DECODED = 6000

_PANELS = {
    "Loss": {"train_loss": ("training", BLUE), "dev_loss": ("dev", ORANGE)},
    "Frame accuracy (%)": {"train_accuracy": ("training", BLUE), "dev_accuracy": ("dev", ORANGE)},
    "Learning rate": {"rate": ("rate", MUTED)},
}
_MOST_MARKERS = 25


def write_system_report(path: Path, system: System, scores: Scores, store: Store, *, in_folds: bool = False) -> None:
    """Write the page about the `scores` of a model or of output on `store`.

    A model's page tells how it was trained and has an example, unless others like it were scored `in_folds`.
    """
    facts = {"Scored on": _extent(SpeechRecord.of(store.utterances, store.hours))}
    history: History = []
    example = None
    if isinstance(system, Model):
        recipe = system.provenance.recipe
        facts["Network"] = str(system.classifier.network.architecture)
        facts["Training"] = (
            f"{recipe['optimizer']} at rate {recipe['rate']:g}, {recipe['schedule']}, seed {recipe['seed']}"
        )
        if not in_folds:
            facts["Trained on"], facts["Tuned on"] = _extent(system.provenance.train), _extent(system.provenance.dev)
            facts["Decoder"] = str(system.recognizer)
            history, example = system.provenance.history, _example(system, store)
    else:
        facts["Output"] = str(system.path)
    title = f"Phone scores on {store.path}"
    write_report(path, title=title, scores=scores, history=history, facts=facts, example=example)


def write_report(
    path: Path,
    *,
    title: str,
    scores: Scores,
    history: History,
    facts: Mapping[str, str],
    example: Example | None,
) -> None:
    """Write the page. `facts` are shown as they are, and a section with nothing to show is left out.

    Each row of `history` has `epoch`, `rate`, `train_loss` and `train_accuracy`, and may have
    `dev_loss` and `dev_accuracy`. Accuracies are in percent.
    """
    write_page(
        path,
        "page.html",
        title=title,
        scores=scores,
        facts=facts,
        history=history,
        curves=plot_curves(history) if history else None,
        matrix=confusion_matrix(scores.confusions, [*scores.classes, None]),
        example=example,
        example_plot=plot_example(example) if example else None,
    )


def plot_curves(history: History) -> str:
    """Plot the loss, frame accuracy and learning rate over the epochs, as a `data:` address."""

    def draw(figure: Figure) -> None:
        for axes, (title, curves) in zip(figure.subplots(1, len(_PANELS)), _PANELS.items(), strict=True):
            for key, (label, color) in curves.items():
                if points := [(row["epoch"], row[key]) for row in history if key in row]:
                    marker = "o" if len(points) <= _MOST_MARKERS else ""
                    axes.plot(*zip(*points, strict=True), label=label, color=color, marker=marker, markersize=4)
            axes.set(title=title, xlabel="epoch", xlim=(0, None))
            axes.grid()
        figure.axes[0].legend(loc="upper right")

    return plot(draw, height_inches=3)


def _extent(record: SpeechRecord) -> str:
    return f"{duration(record.hours)}, {counted(len(record.speakers), 'named speaker')}"


def _example(model: Model, store: Store) -> Example:
    """The first seconds of speech in the middle utterance, however well they went."""
    utterance = store.utterances[len(store.utterances) // 2]
    reference, skipped = utterance.labels and utterance.labels.phones, 0
    if reference:
        spoken = reference.start[~np.isin(reference.phone, (IGNORED, model.inventory.silence))]
        skipped = max(int(spoken[0]) - 20, 0) if len(spoken) else 0
    frames = utterance.frames[skipped : skipped + _MOST_FRAMES_DECODED]
    blocks = list(model.classifier.log_posteriors(frames))
    shown = min(len(frames), _EXAMPLE_FRAMES)
    return Example(
        name=utterance.name,
        duration_s=shown / model.config.frames_per_second,
        log_mel=frames[:shown],
        phone_posteriors=sum_states(np.concatenate(blocks)[:shown]),
        phones=model.inventory.phones,
        reference=_excerpt(reference, model, skipped, shown) if reference else None,
        recognized=_excerpt(decode(model.recognizer, frames, blocks), model, 0, shown),
    )


def _excerpt(spans: PhoneSpans, model: Model, first: int, length: int) -> list[Segment]:
    """The phones within `length` frames from `first`, timed from there."""
    start_s, end_s = (np.clip(edges - first, 0, length) / model.config.frames_per_second for edges in spans[:2])
    return [
        Segment(start, end, model.inventory.phones[phone])
        for start, end, phone in zip(start_s, end_s, spans.phone, strict=True)
        if end > start and phone != IGNORED
    ]
