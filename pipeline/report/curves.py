"""Learning curves."""

from collections.abc import Mapping, Sequence

from matplotlib.figure import Figure

from pipeline.report.drawing import BLUE, MUTED, ORANGE, plot

History = Sequence[Mapping[str, float]]

_PANELS = {
    "Loss": {"train_loss": ("training", BLUE), "dev_loss": ("dev", ORANGE)},
    "Frame accuracy (%)": {"train_accuracy": ("training", BLUE), "dev_accuracy": ("dev", ORANGE)},
    "Learning rate": {"rate": ("rate", MUTED)},
}
_MOST_MARKERS = 25


def plot_curves(history: History) -> str:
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
