"""What `prepare` tells about a corpus."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from pipeline.corpus.records import Findings, LeftOut
from pipeline.corpus.store import Store
from pipeline.corpus.wording import counted, duration, some
from pipeline.files import write_text
from pipeline.formats import table
from pipeline.phones import ENGLISH

LEFT_OUT_FILE = "left-out.csv"
MISSING_WORDS_FILE = "missing-words.csv"
MISFITS_FILE = "misfits.csv"
_ITEMS_SHOWN = 5
_DETAILS = {"states": "state times", "phones": "phone times", "none": "transcripts only"}


def write_list(path: Path, header: Sequence[str], rows: Sequence[Sequence[str | int]]) -> None:
    """A list with no rows is no file, so that the files show at a glance what needs a look."""
    if rows:
        write_text(path, table.render_rows(header, rows))
    else:
        path.unlink(missing_ok=True)


def write_left_out(findings: Findings, folder: Path) -> None:
    write_list(folder / LEFT_OUT_FILE, LeftOut._fields, findings.left_out)


def write_lists(findings: Findings, folder: Path) -> None:
    write_left_out(findings, folder)
    write_list(folder / MISSING_WORDS_FILE, ("word", "count"), findings.missing_words.most_common())


def describe_store(store: Store) -> list[str]:
    speakers = counted(len(store.speakers), "speaker") if store.speakers else "speakers unknown"
    details = Counter(_DETAILS[utterance.detail] for utterance in store.utterances)
    phones = "the English set" if store.inventory == ENGLISH else some(store.inventory.phones, 100)
    return [
        f"{store.path}: {duration(store.hours)}, {counted(len(store.utterances), 'utterance')}, {speakers}.",
        f"Phones: {len(store.inventory.phones)} ({phones}).",
        f"Utterances: {', '.join(f'{count:,} with {detail}' for detail, count in details.most_common())}.",
    ]


def describe_findings(findings: Findings, folder: Path | None) -> list[str]:
    """`folder` is where `write_lists` put the whole lists. Without one, all that was left out is named here."""
    lines = [
        *findings.notes,
        *(f"Mended: {what} ({count:,})." for what, count in findings.mended.most_common()),
    ]
    if (missing := findings.missing_words) and folder:
        commonest = some((word for word, _ in missing.most_common()), _ITEMS_SHOWN)
        lines.append(
            f"Not in the lexicon: {counted(len(missing), 'word')}, spoken {counted(missing.total(), 'time')} "
            f"({commonest}). They get no phones; to add them, see {folder / MISSING_WORDS_FILE} and --lexicon."
        )
    if findings.left_out:
        where = f", listed in {folder / LEFT_OUT_FILE}" if folder else ""
        lines.append(f"Left out: {counted(len(findings.left_out), 'item')}{where}")
        lines += describe_items(findings.left_out[: _ITEMS_SHOWN if folder else None])
    return lines


def describe_items(items: list[LeftOut]) -> list[str]:
    return [f"  {reason}" if item in reason else f"  {item}: {reason}" for item, reason in items]
