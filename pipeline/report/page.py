"""One self-contained HTML page about a model's scores."""

from collections.abc import Mapping
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from pipeline.files import write_text
from pipeline.report.confusions import confusion_matrix
from pipeline.report.curves import History, plot_curves
from pipeline.report.example import Example, plot_example
from pipeline.scoring.results import Scores

__all__ = ["Example", "write_report"]

_TEMPLATES = Environment(
    loader=PackageLoader("pipeline.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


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
    page = _TEMPLATES.get_template("page.html").render(
        title=title,
        scores=scores,
        facts=facts,
        history=history,
        curves=plot_curves(history) if history else None,
        matrix=confusion_matrix(scores),
        example=example,
        example_plot=plot_example(example) if example else None,
    )
    write_text(path, page)
