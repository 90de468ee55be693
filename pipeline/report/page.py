"""What all pages share: the look of plots, the confusion matrix, and the way into one self-contained HTML file."""

import base64
import io
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib.style
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from pipeline.formats import ledger
from pipeline.scoring.results import Confusion

INK, MUTED, RULE = "#1c2430", "#5b6675", "#dde2e8"
BLUE, ORANGE = "#1f63b0", "#cf5f16"
PALE_BLUE, PALE_ORANGE, PALE_GREY = "#dfeaf7", "#fbe6d6", "#f3f5f7"

_WIDTH_INCHES = 11
_STYLE = {
    "text.parse_math": False,
    # Text stays text, so the browser finds a font for labels in any script.
    "svg.fonttype": "none",
    "svg.hashsalt": "phonepipe",
    "figure.constrained_layout.wspace": 0.05,
    "font.size": 9.5,
    "text.color": INK,
    "axes.edgecolor": RULE,
    "axes.labelcolor": MUTED,
    "axes.titlelocation": "left",
    "axes.titlesize": 10.5,
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "grid.color": RULE,
    "legend.frameon": False,
}

_TEMPLATES = Environment(
    loader=PackageLoader("pipeline.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def plot(draw: Callable[[Figure], None], *, height_inches: float) -> str:
    """Let `draw` fill a figure as wide as the page, and return it as a `data:` address of an SVG image."""
    image = io.BytesIO()
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure = Figure(figsize=(_WIDTH_INCHES, height_inches), layout="constrained")
        draw(figure)
        figure.savefig(image, format="svg", metadata={"Date": None, "Creator": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(image.getvalue()).decode()}"


def write_page(path: Path, template: str, **contents: Any) -> None:
    """Fill `template` with `contents`, escaped, and write it to `path`."""
    ledger.write_recorded(path, _TEMPLATES.get_template(template).render(contents))


class ConfusionCell(NamedTuple):
    """A cell of a confusion matrix: its count, and that as a fraction of the row's tokens."""

    tokens: int
    share: float


Matrix = dict[str | None, dict[str | None, ConfusionCell]]


def confusion_matrix(confusions: Iterable[Confusion], classes: Sequence[str | None]) -> Matrix:
    """Arrange confusions by reference and then recognized class. None is for insertions and deletions."""
    tokens = Counter({(pair.reference, pair.recognized): pair.tokens for pair in confusions})
    occurring = {None, *(name for pair in tokens for name in pair)}
    shown = [name for name in classes if name in occurring]
    totals: Counter[str | None] = Counter()
    for (reference, _), count in tokens.items():
        totals[reference] += count
    matrix = {}
    for reference in shown:
        row = {recognized: tokens[reference, recognized] for recognized in shown}
        total = max(totals[reference], 1)
        matrix[reference] = {recognized: ConfusionCell(count, count / total) for recognized, count in row.items()}
    return matrix
