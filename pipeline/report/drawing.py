"""The look that all plots share, and their way into the page."""

import base64
import io
import warnings
from collections.abc import Callable

import matplotlib.style
from matplotlib.figure import Figure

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


def plot(draw: Callable[[Figure], None], *, height_inches: float) -> str:
    """Let `draw` fill a figure as wide as the page, and return it as a `data:` address of an SVG image."""
    image = io.BytesIO()
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure = Figure(figsize=(_WIDTH_INCHES, height_inches), layout="constrained")
        draw(figure)
        figure.savefig(image, format="svg", metadata={"Date": None, "Creator": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(image.getvalue()).decode()}"
