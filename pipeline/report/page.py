"""One self-contained HTML page about a model's scores."""

from collections.abc import Mapping
from pathlib import Path

from pipeline.report.confusions import confusion_matrix
from pipeline.report.curves import History, plot_curves
from pipeline.report.example import Example, plot_example
from pipeline.report.rendering import write_page
from pipeline.scoring.results import Scores

__all__ = ["Example", "write_report"]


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
