"""Scores as text."""

import json

from pipeline.cli.terminal import print_table
from pipeline.scoring.results import Figures, Scores, compare_scores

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
    rates = {rate: shown for rate, shown in _RATES.items() if scores.frames or rate == "phone_error_rate"}
    rows = [[row.speaker or "unknown", *(_figure(row, rate) for rate in rates)] for row in scores.speakers]
    print_table(["Speaker", *(title for title, _ in rates.values())], rows)
    print("\nHeld-out speakers" if scores.held_out else "\nNOT held out")
    for rate, (title, form) in rates.items():
        interval = getattr(scores.intervals, rate)
        bounds = f"  (95% interval {form.format(interval.low)} to {form.format(interval.high)})" if interval else ""
        print(f"  {title:<17}{_figure(scores, rate):>6}{bounds}")
    print(
        f"  {scores.substitutions:,} substitutions, {scores.deletions:,} deletions and "
        f"{scores.insertions:,} insertions in {scores.reference_phones:,} phones"
    )
    print(f"  {_unscored(scores)}")
    print(f"  Protocol {scores.protocol}: {scores.protocol_description}")
    for caveat in scores.caveats:
        print(f"  {caveat}")


def print_comparison(first: Scores, second: Scores, names: tuple[str, str], *, as_json: bool) -> None:
    differences = compare_scores(first, second, names)
    if as_json:
        shown = {rate: difference.to_json() for rate, difference in differences.items()}
        print(json.dumps(first.to_json() | {"against": second.to_json(), "differences": shown}, indent=2))
        return
    rows = []
    for rate, (one, two, difference, interval, verdict) in differences.items():
        title, form = _RATES[rate]
        signed = form.replace(":", ":+").removesuffix("%").format
        bounds = " to ".join(map(signed, interval or ()))
        rows.append([title, verdict, form.format(one), form.format(two), signed(difference), bounds])
    print_table(["", "Verdict", *names, "Difference", "95% interval"], rows, text_columns=2)
    print(f"\nPaired over {len(first.speakers):,} speakers. Protocol {first.protocol}: {first.protocol_description}")
    print(_unscored(first))
    for name, scores in zip(names, (first, second), strict=True):
        print("\n  ".join([f"{name}: {'held-out speakers' if scores.held_out else 'NOT held out'}", *scores.caveats]))


def _unscored(scores: Scores) -> str:
    return f"Not scored: {scores.unscored_share:.1f}% of the speech ({scores.unscored_description})"


def _figure(figures: Figures, rate: str) -> str:
    value = getattr(figures, rate)
    return "none" if value is None else _RATES[rate][1].format(value)
