"""The page about a word recognizer."""

from collections.abc import Mapping
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from pipeline.report.page import BLUE, MUTED, ORANGE, confusion_matrix, plot, write_page
from pipeline.words.evaluation import WordScores

_MOST_WORDS_IN_MATRIX = 150
_PARTS = {"train": ("training clips", BLUE), "dev": ("dev clips", MUTED), "test": ("scored clips", ORANGE)}


def write_word_report(
    path: Path, title: str, scores: WordScores, methods: Mapping[str, WordScores] | None = None
) -> None:
    """Write the page about word scores. `methods` has those of several on the same folds, to set side by side."""

    def draw(figure: Figure) -> None:
        panels = figure.subplots(1, 2 if methods else 1, squeeze=False)[0]
        for part, curve in scores.curves.items():
            panels[0].plot(range(1, len(curve) + 1), curve, label=_PARTS[part][0], color=_PARTS[part][1], marker=".")
        panels[0].set_title("Word error (%), mean over the folds")
        panels[0].xaxis.set_major_locator(MaxNLocator(integer=True))
        for name, other in (methods or {}).items():
            panels[1].plot(range(1, len(other.curves["test"]) + 1), other.curves["test"], label=name)
            panels[1].set(title="Each method on the scored clips", xscale="log")
        for axes in panels:
            axes.set(xlabel="epoch", ylim=(0, None))
            axes.grid()
            axes.legend()

    write_page(
        path,
        "words.html",
        title=title,
        scores=scores,
        methods=methods or {},
        curves=plot(draw, height_inches=3.4) if scores.curves else None,
        matrix=confusion_matrix(scores.confusions, _most_confused(scores)),
    )


def _most_confused(scores: WordScores) -> list[str]:
    """All words, or of a large vocabulary those of the commonest errors."""
    wrong = (word for spoken, found, _ in scores.confusions if spoken != found for word in (spoken, found))
    kept = set(list(dict.fromkeys([*wrong, *scores.classes]))[:_MOST_WORDS_IN_MATRIX])
    return [word for word in scores.classes if word in kept]
