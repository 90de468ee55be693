"""The table of the scorers' figures in docs/benchmarks.md."""

import re
from pathlib import Path

_HEADING = "| Pronunciation scores |"
_ROWS = {
    "Pearson correlation over phones, test part": "{test_part[phones][pearson]:.3f}",
    "The same without the 34 dev speakers": "{test_part_without_dev[phones][pearson]:.3f}",
    "Both with words as the text": "{test_part[words][pearson]:.3f}; {test_part_without_dev[words][pearson]:.3f}",
    "Over words; over utterances": (
        "{test_part[words][pearson_of_words]:.3f}; {test_part[words][pearson_of_utterances]:.3f}"
    ),
    "Mispronounced phones that are marked down": "{test_part[words][mispronounced_marked_down]}%",
    "Correct phones that are marked down": "{test_part[words][correct_marked_down]}%",
    "Marked-down phones whose rating is below 1.5 too": "{test_part[words][marked_down_by_raters_too]}%",
    "Native speakers' phones that are marked down": "{natives[marked_down]}%",
    "Planted mistakes that are marked down; and rightly named": (
        "{natives[planted_marked_down]}%; {natives[planted_heard_as_said]}%"
    ),
    "`transcribe` gives the text's phone: mispronounced; correct": (
        "{transcribed_as_written[mispronounced]}%; {transcribed_as_written[correct]}%"
    ),
}


def rewrite(page: Path, results: dict[str, dict]) -> None:
    """Put a column for each model's results in the place of the table."""
    names = sorted(results, key=lambda name: (-len(results[name]), name))
    lines = [_HEADING + "".join(f" `{name}` |" for name in names), "|---" * (len(names) + 1) + "|"]
    for label, form in _ROWS.items():
        cells = (form.format_map(results[name]) if form[1:].split("[")[0] in results[name] else "" for name in names)
        lines.append(f"| {' | '.join([label, *cells])} |")
    text = page.read_text(encoding="utf-8")
    page.write_text(re.sub(rf"{re.escape(_HEADING)}.*(\n\|.*)*", "\n".join(lines), text), encoding="utf-8")
