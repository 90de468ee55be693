"""What `prepare` tells about a corpus."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from pipeline.base.errors import CorpusError
from pipeline.base.messages import Findings, LeftOut, counted, some
from pipeline.corpus import summary
from pipeline.formats import ledger, table

LEFT_OUT_FILE = "left-out.csv"
MISSING_WORDS_FILE = "missing-words.csv"
MISFITS_FILE = "misfits.csv"
PASSED_OVER_FILE = "passed-over.csv"
STORE_LISTS = (LEFT_OUT_FILE, MISSING_WORDS_FILE, PASSED_OVER_FILE)
_ITEMS_SHOWN = 5
_FILES_SHOWN = 3


def write_list(
    path: Path, header: Sequence[str], rows: Sequence[Sequence[str | int]], *, presumed: bool = False
) -> None:
    """Write a CSV list, or remove it if there are no rows, so that the files show what needs a look.

    A list that the user has edited stays. `presumed` is as for `ledger.status`.
    """
    ledger.update(path, table.render_rows(header, rows) if rows else None, presumed=presumed)


def write_left_out(findings: Findings, folder: Path, *, presumed: bool = False) -> None:
    write_list(folder / LEFT_OUT_FILE, LeftOut._fields, findings.left_out, presumed=presumed)


def write_lists(findings: Findings, folder: Path, *, presumed: bool = False) -> None:
    write_left_out(findings, folder, presumed=presumed)
    write_list(folder / MISSING_WORDS_FILE, ("word", "count"), findings.missing_words.most_common(), presumed=presumed)


def write_store_lists(findings: Findings, folder: Path) -> None:
    write_lists(findings, folder, presumed=True)
    rows = [(str(file), reason) for file, reason in findings.passed_over.items()]
    write_list(folder / PASSED_OVER_FILE, ("file", "reason"), rows, presumed=True)


def describe_findings(findings: Findings, folder: Path | None) -> list[str]:
    """`folder` is where `write_lists` put the whole lists. Without one, all that was left out is named here."""
    lines = [
        *findings.notes,
        *(f"Mended: {what} ({count:,})." for what, count in findings.mended.most_common()),
    ]
    if missing := findings.missing_words:
        commonest = some((word for word, _ in missing.most_common()), _ITEMS_SHOWN)
        where = f"{folder / MISSING_WORDS_FILE} and " if folder else ""
        lines.append(
            f"Not in the lexicon: {counted(len(missing), 'word')}, spoken {counted(missing.total(), 'time')} "
            f"({commonest}). They get no phones; to add them, see {where}--lexicon."
        )
    lines += _describe_files(findings)
    if findings.left_out:
        where = f", listed in {folder / LEFT_OUT_FILE}" if folder else ""
        lines.append(f"Left out: {counted(len(findings.left_out), 'item')}{where}")
        lines += describe_items(findings.left_out[: _ITEMS_SHOWN if folder else None])
    return lines


def _describe_files(findings: Findings) -> list[str]:
    if not findings.files:
        return []
    counts = Counter(findings.files.values())
    parts = (f"{counts[fate]:,} {fate}" for fate in ("used", "passed over", "left out") if counts[fate])
    lines = [f"Audio and label files: {', '.join(parts)}."]
    by_reason = defaultdict(list)
    for file, reason in findings.passed_over.items():
        by_reason[reason].append(file.name)
    for reason, names in by_reason.items():
        lines.append(f"  Passed over, {counted(len(names), 'file')} ({some(names, _FILES_SHOWN)}): {reason}.")
    return lines


def describe_items(items: Sequence[LeftOut]) -> list[str]:
    """A line for each. The item is not repeated where its reason opens with it."""
    return [
        f"  {reason}" if reason.startswith((f"{item}: ", f"{item}, ")) else f"  {item}: {reason}"
        for item, reason in items
    ]


def require_complete(findings: Findings, strict: bool) -> None:
    if strict and findings.left_out:
        heading = f"Stopped, because {counted(len(findings.left_out), 'item')} cannot be used:"
        raise CorpusError("\n".join([heading, *summary.describe_items(findings.left_out)]))
