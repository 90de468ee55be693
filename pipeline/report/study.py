"""The page about a study."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from pipeline.report.page import plot, write_page
from pipeline.studies.results import CellResult, StudyResults, cell_table, notes, pair_table

_MOST_CURVE_PLOTS = 60
_ROW_INCHES = 2.8


def write_study_report(path: Path, results: StudyResults) -> None:
    """Write the page with a study's tables, its overview plots and its learning curves."""
    groups: defaultdict[str, dict[str, CellResult]] = defaultdict(dict)
    by_measure: defaultdict[str, list[CellResult]] = defaultdict(list)
    has_arms = len({cell.arm for cell in results.cells}) > 1
    for cell in results.cells:
        by_measure[cell.measure].append(cell)
        groups[cell.condition if has_arms else cell.measure][cell.arm if has_arms else cell.condition] = cell
    curves = {}
    for title, cells in list(groups.items())[:_MOST_CURVE_PLOTS]:
        if names := list(dict.fromkeys(name for cell in cells.values() for name in cell.bands)):
            curves[title] = plot(partial(_draw_curves, cells, names), height_inches=_ROW_INCHES * len(names))
    write_page(
        path,
        "study.html",
        title=results.title,
        results=results,
        overviews=[plot(partial(_draw_overview, cells), height_inches=3.6) for cells in by_measure.values()],
        cells=cell_table(results),
        pairs=pair_table(results),
        notes=notes(results),
        curves=curves,
    )


def _draw_overview(cells: Sequence[CellResult], figure: Figure) -> None:
    """Draw each seed as a dot, and join each arm's means over the conditions."""
    axes = figure.subplots()
    arms, conditions = (list(dict.fromkeys(getattr(cell, key) for cell in cells)) for key in ("arm", "condition"))
    for number, arm in enumerate(arms):
        own, color = [cell for cell in cells if cell.arm == arm], f"C{number}"
        places = np.arange(len(own)) + 0.06 * (number - (len(arms) - 1) / 2) if len(conditions) > 1 else [number]
        axes.plot(
            places, np.array([cell.mean for cell in own], float), color=color, marker="_", markersize=12, label=arm
        )
        for place, cell in zip(places, own, strict=True):
            axes.plot([place] * len(cell.values), np.array(cell.values, float), ".", color=color, alpha=0.5)
            if cell.diverged:
                axes.plot(place, 1, "x", color=color, transform=axes.get_xaxis_transform(), clip_on=False)
    labels = conditions if len(conditions) > 1 else arms
    is_crowded = sum(map(len, labels)) > 110
    axes.set_xticks(range(len(labels)), labels, rotation=35 * is_crowded, ha="right" if is_crowded else "center")
    failures = "; a cross on top marks failed runs" * any(cell.diverged for cell in cells)
    axes.set_title(f"{cells[0].measure.capitalize()}: a dot per seed{failures}")
    axes.grid(axis="y")
    if len(conditions) > 1 and len(arms) > 1:
        figure.legend([line for line in axes.lines if line.get_marker() == "_"], arms, loc="outside right upper")


def _draw_curves(cells: Mapping[str, CellResult], names: Sequence[str], figure: Figure) -> None:
    """Draw the named curves of each cell over epochs and over seconds, with their range over the seeds."""
    lines = {}
    for name, row in zip(names, figure.subplots(len(names), 2, sharey="row", squeeze=False), strict=True):
        for axes, along in zip(row, ("epochs", "seconds"), strict=True):
            for number, (label, cell) in enumerate(cells.items()):
                if band := cell.bands.get(name, {}).get(along):
                    (lines[label],) = axes.plot(band.x, band.mean, color=f"C{number}", marker=".", markersize=3)
                    axes.fill_between(band.x, band.low, band.high, color=f"C{number}", alpha=0.2, linewidth=0)
            starts, ends = zip(*(np.asarray(line.get_xdata())[[0, -1]] for line in axes.lines), strict=True)
            if max(ends) > 50 * min(starts):
                axes.set_xscale("log")
                axes.xaxis.set_major_formatter("{x:g}")
            axes.set(title=name.capitalize(), xlabel="seconds on one core" if along == "seconds" else along)
            axes.grid()
    figure.legend(lines.values(), lines.keys(), loc="outside right upper")
