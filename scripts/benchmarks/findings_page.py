"""Redraw the plots of docs/findings.md and refill its tables, from data/results/studies."""

import json
import re
import tomllib
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy import stats

ROOT = Path(__file__).parents[2]
PAGE = ROOT / "docs/findings.md"
PICTURES = ROOT / "docs/pictures"
POWER = 0.8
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
        return "all failed" if cell["measure"] == "epochs to success" else "diverged"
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


def by_condition(name: str) -> list[list[str]]:
    """A column per arm, and the second arm against the first."""
    results = study(name)
    cells = results["cells"]
    arms = distinct(cells, "arm")
    digits = decimals(cells[0])
    gaps = {pair["context"]: pair for pair in results["pairs"] if [pair["first"], pair["second"]] == arms[:2]}
    rows = [["", *arms, f"{arms[1]} less {arms[0]}"]]
    for condition in distinct(cells, "condition"):
        means = [mean_text(cell) for cell in cells if cell["condition"] == condition]
        rows.append([condition, *means, difference_text(gaps[condition], digits)])
    if best := gaps.get("each at its best rate on dev"):
        rows.append([best["context"], *[""] * len(arms), difference_text(best, digits)])
    return rows


def against_first(name: str) -> list[list[str]]:
    """Each arm, or each condition of the only arm, against the first, over the seeds."""
    results = study(name)
    first, *_ = cells = results["cells"]
    key = "condition" if first["condition"] else "arm"
    gaps = {pair["second"]: pair for pair in results["pairs"] if pair["first"] == first[key]}
    rows = [["", first["measure"].capitalize(), f"Less {first[key]}"]]
    for cell in cells:
        gap = difference_text(gaps[cell[key]], decimals(first)) if cell is not first else ""
        rows.append([cell[key], mean_text(cell), gap])
    return rows


def with_seconds(name: str) -> list[list[str]]:
    seconds = ["Seconds a run", *(f"{cell['seconds']:.2g}" for cell in study(name)["cells"])]
    return [[*row, each] for row, each in zip(against_first(name), seconds, strict=True)]


def over_speakers(first: dict, cell: dict) -> list[str]:
    """The difference, paired by speaker, and the smallest one that a t-test at 5% would find with `POWER`."""
    if cell is first:
        return ["", ""]
    gaps = np.subtract(cell["by_part"], first["by_part"])
    error, (critical, margin) = stats.sem(gaps), stats.t.ppf([0.975, POWER], len(gaps) - 1)
    interval = {"low": gaps.mean() - critical * error, "high": gaps.mean() + critical * error}
    return [difference_text({"difference": gaps.mean(), "interval": interval}, 1), f"{(critical + margin) * error:.1f}"]


def sizes(name: str) -> list[list[str]]:
    english, arabic = (study(f"{name}-{corpus}")["cells"] for corpus in ("english", "arabic"))
    rows = [["", "English (%)", "Less the first", "Arabic (%)", "Less the first"]]
    for one, two in zip(english, arabic, strict=True):
        gaps = over_speakers(english[0], one)[0], over_speakers(arabic[0], two)[0]
        rows.append([one["arm"], f"{one['mean']:.1f}", gaps[0], f"{two['mean']:.1f}", gaps[1]])
    return rows


def with_grids(rows: list[list[str]], cells: list[dict]) -> list[list[str]]:
    """Add each arm's range of rates, and how many folds chose one of its ends."""
    arms = tomllib.loads((ROOT / "scripts/benchmarks/studies/digits.toml").read_text(encoding="utf-8"))["arms"]
    columns = [["Rates tried", "Folds at an end"]]
    for cell in cells:
        if grid := arms[cell["arm"]].get("search", {}).get("rate"):
            ends, chosen = (grid[0], grid[-1]), [each["rate"] for each in cell["chosen"]]
            span = " to ".join(np.format_float_positional(end, trim="-") for end in ends)
            columns.append([span, f"{sum(rate in ends for rate in chosen)} of {len(chosen)}"])
        else:
            columns.append(["", ""])
    return [row + more for row, more in zip(rows, columns, strict=True)]


def unheard_speakers(name: str) -> list[list[str]]:
    first, *_ = cells = study(name)["cells"]
    rows = [[cell["arm"], f"{cell['mean']:.1f}", *over_speakers(first, cell)] for cell in cells]
    return with_grids([["", "Word error (%)", f"Less {first['arm']}", "Detectable"], *rows], cells)


def heard_speakers(name: str) -> list[list[str]]:
    return with_grids(against_first(name), study(name)["cells"])


TABLES = {"sizes": sizes, "digits": unheard_speakers, "p2": heard_speakers, "modern": with_seconds}
TABLES |= dict.fromkeys(("p3", "p4", "p5"), against_first)


def table(marker: re.Match[str]) -> str:
    header, *rows = TABLES.get(marker[1], by_condition)(marker[1])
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
    axes = figure.subplots()
    for cell in study("modern")["cells"]:
        band = cell["bands"]["dev loss"]["seconds"]
        axes.plot(band["x"], band["mean"], label=cell["arm"])
        axes.fill_between(band["x"], band["low"], band["high"], alpha=0.2)
    axes.set(xlabel="seconds on one core", ylabel="dev loss")
    axes.grid(alpha=0.3)
    axes.legend(frameon=False)


PAGE.write_text(re.sub(r"<!-- table: (\S+) -->\n(?:\|.*\n)*", table, PAGE.read_text("utf-8")), "utf-8")
for name, draw, width in (("rates", draw_rates, 11), ("times", draw_times, 6)):
    figure = Figure(figsize=(width, 3.4), layout="constrained")
    draw(figure)
    figure.savefig(PICTURES / f"{name}.png", dpi=100)
