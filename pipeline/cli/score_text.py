"""Scores as text."""

import json

from rich.console import Console
from rich.table import Table
from rich.text import Text

from pipeline.scoring.results import Figures, Scores

_RATES = {
    "phone_error_rate": ("Phone error rate", "{:.1f}%"),
    "phone_accuracy": ("Phone accuracy", "{:.1f}%"),
    "state_accuracy": ("State accuracy", "{:.1f}%"),
    "cross_entropy": ("Cross-entropy", "{:.3f}"),
}


def print_scores(scores: Scores, *, as_json: bool) -> None:
    if as_json:
        print(json.dumps(scores.to_json(), indent=2))
        return
    speakers = Table("Speaker", box=None, pad_edge=False)
    for title, _ in _RATES.values():
        speakers.add_column(title, justify="right")
    for row in scores.speakers:
        speakers.add_row(Text(row.speaker or "unknown"), *(_figure(row, rate) for rate in _RATES))
    Console().print(speakers)

    print("\nHeld-out speakers" if scores.held_out else "\nNOT held out")
    for rate, (title, form) in _RATES.items():
        interval = getattr(scores.intervals, rate)
        bounds = f"  (95% interval {form.format(interval.low)} to {form.format(interval.high)})" if interval else ""
        print(f"  {title:<17}{_figure(scores, rate):>6}{bounds}")
    print(
        f"  {scores.substitutions:,} substitutions, {scores.deletions:,} deletions and "
        f"{scores.insertions:,} insertions in {scores.reference_phones:,} phones"
    )
    print(f"  Protocol {scores.protocol}: {scores.protocol_description}")
    for caveat in scores.caveats:
        print(f"  {caveat}")


def _figure(figures: Figures, rate: str) -> str:
    value = getattr(figures, rate)
    return "none" if value is None else _RATES[rate][1].format(value)
