"""Redraw the plots of docs/findings.md and refill its tables, from data/results/studies."""

import json
import re
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

ROOT = Path(__file__).parents[2]
PAGE = ROOT / "docs/findings.md"
PICTURES = ROOT / "docs/pictures"
RATE_STUDIES = {"t5": "Sigmoid, zero biases", "t3": "Sigmoid, biases of -4", "t1": "Tanh"}


def study(name: str) -> dict:
    return json.loads((ROOT / f"data/results/studies/{name}.json").read_text(encoding="utf-8"))


def distinct(cells: list[dict], key: str) -> list[str]:
    return list(dict.fromkeys(cell[key] for cell in cells))


def decimals(cell: dict) -> int:
    return {"test cross-entropy": 3, "word error (%)": 1, "epochs to success": 0}[cell["measure"]]


def mean_text(cell: dict) -> str:
    digits = decimals(cell)
    if cell["mean"] is None:
        return "diverged"
    spread = f" ± {cell['interval']['high'] - cell['mean']:.{digits}f}" if cell["interval"] else ""
    failed = cell["values"].count(None)
    return f"{cell['mean']:.{digits}f}{spread}" + f", {failed} failed" * bool(failed)


def difference_text(pair: dict, digits: int) -> str:
    """In bold where the interval leaves out zero."""
    if not (interval := pair["interval"]):
        return ""
    text = f"{pair['difference']:+.{digits}f} ± {interval['high'] - pair['difference']:.{digits}f}"
    is_clear = interval["low"] * interval["high"] > 0 and round(pair["difference"], digits)
    return f"**{text}**" if is_clear else text


def by_condition(results: dict) -> list[list[str]]:
    """A column per arm, and the second arm against the first."""
    cells = results["cells"]
    arms = distinct(cells, "arm")
    if len(arms) == 1:
        return [["", cells[0]["measure"].capitalize()], *([cell["condition"], mean_text(cell)] for cell in cells)]
    digits = decimals(cells[0])
    gaps = {pair["context"]: pair for pair in results["pairs"] if [pair["first"], pair["second"]] == arms[:2]}
    rows = [["", *arms, f"{arms[1]} less {arms[0]}"]]
    for condition in distinct(cells, "condition"):
        means = [mean_text(cell) for cell in cells if cell["condition"] == condition]
        rows.append([condition, *means, difference_text(gaps[condition], digits)])
    if best := gaps.get("each at its best rate on dev"):
        rows.append([best["context"], *[""] * len(arms), difference_text(best, digits)])
    return rows


def by_arm(results: dict) -> list[list[str]]:
    first, *_ = cells = results["cells"]
    gaps = {pair["second"]: pair for pair in results["pairs"] if pair["first"] == first["arm"]}
    digits = decimals(first)
    rows = [["", first["measure"].capitalize(), f"Less {first['arm']}", "Seconds a run"]]
    for cell in cells:
        gap = difference_text(gaps[cell["arm"]], digits) if cell is not first else ""
        rows.append([cell["arm"], mean_text(cell), gap, f"{cell['seconds']:.2g}"])
    return rows


def table(marker: re.Match[str]) -> str:
    results = study(marker[1])
    header, *rows = (by_condition if results["cells"][0]["condition"] else by_arm)(results)
    lines = [f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows)]
    return "\n".join([f"<!-- table: {marker[1]} -->", *lines, ""])


def draw_rates(figure: Figure) -> None:
    for axes, (name, title) in zip(figure.subplots(1, 3, sharey=True), RATE_STUDIES.items(), strict=True):
        cells = study(name)["cells"]
        for arm, marker in zip(distinct(cells, "arm"), "os^", strict=True):
            own = [cell for cell in cells if cell["arm"] == arm]
            means = np.array([cell["mean"] for cell in own], float)
            axes.plot([cell["of_condition"]["rate"] for cell in own], means, marker=marker, fillstyle="none", label=arm)
        axes.set(title=title, xscale="log", xlabel="rate", ylim=(1.6, 3))
        axes.grid(alpha=0.3)
    figure.axes[0].set_ylabel("test cross-entropy")
    figure.axes[-1].legend(frameon=False)


def draw_times(figure: Figure) -> None:
    panels = (("modern", "dev loss", "Phones"), ("digits", "word error (%)", "Digits"))
    for axes, (name, curve, title) in zip(figure.subplots(1, 2), panels, strict=True):
        for cell in study(name)["cells"]:
            band = cell["bands"][curve]["seconds"]
            axes.plot(band["x"], band["mean"], label=cell["arm"])
            axes.fill_between(band["x"], band["low"], band["high"], alpha=0.2)
        axes.set(title=title, xlabel="seconds on one core", ylabel=curve)
        axes.grid(alpha=0.3)
        axes.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    figure.axes[1].set(xscale="log", ylim=(30, 80))


PAGE.write_text(re.sub(r"<!-- table: (\S+) -->\n(?:\|.*\n)*", table, PAGE.read_text("utf-8")), "utf-8")
for name, draw in (("rates", draw_rates), ("times", draw_times)):
    figure = Figure(figsize=(11, 3.4), layout="constrained")
    draw(figure)
    figure.savefig(PICTURES / f"{name}.png", dpi=100)
