"""A study's results as rows, for the terminal, the page and CSV."""

from collections import Counter
from typing import NamedTuple

from pipeline.formats import table
from pipeline.scoring.results import Interval
from pipeline.studies.results import CellResult, StudyResults
from pipeline.studies.study import describe

_NOTES = (
    "Lower is better. Intervals are 95% over the seeds, each taken by itself: among many pairs, about one in "
    "twenty equal ones is called different. They hold for this data. A failed run diverged, or never "
    "solved its toy problem."
)
_OPEN = "open: the best rate was the highest or lowest tried"
_EDGE_NOTE = (
    "* The best rate was the highest or lowest tried, so the verdicts on that cell are open. Repeat the command with "
    "more --tries, or a wider search, to settle them."
)


class TextTable(NamedTuple):
    """The first `text_columns` hold names and the others figures."""

    header: list[str]
    rows: list[list[str]]
    text_columns: int


def notes(results: StudyResults) -> list[str]:
    """What stands under the tables."""
    return [*results.caveats, _NOTES, *[_EDGE_NOTE] * any(cell.is_at_edge for cell in results.cells)]


def cell_table(results: StudyResults) -> TextTable:
    measures = list(dict.fromkeys(cell.measure for cell in results.cells))
    header = [
        "Condition",
        "Arm",
        "Settings",
        " or ".join(measures).capitalize(),
        "95% interval",
        "Dev",
        "Seconds",
        "Failed",
    ]
    rows = [
        [
            *(cell.condition, cell.arm, _chosen(cell) + "*" * cell.is_at_edge),
            *(_figure(cell.mean), _bounds(cell.interval), _figure(cell.dev), _figure(cell.seconds, 2)),
            f"{cell.diverged} of {results.seeds}" if cell.diverged else "",
        ]
        for cell in results.cells
    ]
    return _without_empty_columns(header, rows, 3)


def pair_table(results: StudyResults) -> TextTable:
    header = ["Where", "Pair", "Verdict", "Difference", "95% interval"]
    rows = [
        [
            pair.context,
            f"{pair.second} less {pair.first}",
            pair.verdict,
            _figure(pair.difference, 3, "+"),
            _bounds(pair.interval, 3, "+"),
        ]
        for pair in results.pairs
    ]
    return _without_empty_columns(header, rows, 3)


def cells_csv(results: StudyResults) -> str:
    header = ["condition", "arm", "settings", "measure", "mean", "low", "high", "dev", "seconds", "failed"]
    rows = (
        [
            c.condition,
            c.arm,
            _chosen(c),
            c.measure,
            c.mean,
            *(c.interval or (None, None)),
            c.dev,
            c.seconds,
            c.diverged,
            *c.values,
            _OPEN * c.is_at_edge,
        ]
        for c in results.cells
    )
    return table.render_rows([*header, *(f"seed_{seed}" for seed in range(results.seeds)), "remark"], rows)


def pairs_csv(results: StudyResults) -> str:
    header = ["where", "first", "second", "second_less_first", "low", "high", "verdict"]
    rows = (
        [p.context, p.first, p.second, p.difference, *(p.interval or (None, None)), p.verdict] for p in results.pairs
    )
    return table.render_rows(header, rows)


def _chosen(cell: CellResult) -> str:
    """The commonest choice, where folds differ."""
    own = ({key: value for key, value in each.items() if key not in cell.of_condition} for each in cell.chosen)
    ((text, count),) = Counter(map(describe, own)).most_common(1)
    return text if count == len(cell.chosen) else f"{text} ({count} of {len(cell.chosen)} folds)"


def _figure(value: float | None, digits: int = 4, sign: str = "") -> str:
    if value is None:
        return ""
    return f"{value:{sign}.0f}" if abs(value) >= 10 ** (digits - 1) else f"{value:{sign}#.{digits}g}"


def _bounds(interval: Interval | None, digits: int = 4, sign: str = "") -> str:
    return " to ".join(_figure(bound, digits, sign) for bound in interval or ())


def _without_empty_columns(header: list[str], rows: list[list[str]], text_columns: int) -> TextTable:
    kept = [number for number in range(len(header)) if any(row[number] for row in rows)]
    trimmed = [[row[number] for number in kept] for row in rows]
    return TextTable([header[number] for number in kept], trimmed, sum(number < text_columns for number in kept))
