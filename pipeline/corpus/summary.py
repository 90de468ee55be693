"""Telling the user what became of a corpus: which files were used, what was left out, and why."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from pipeline.audio import AUDIO_SUFFIXES
from pipeline.base.errors import CorpusError, FormatError
from pipeline.base.messages import Findings, LeftOut, counted, some
from pipeline.base.text_files import numbered_lines, read_text
from pipeline.corpus.annotations.label_files import COLLECTIONS, kind_of
from pipeline.corpus.paths import CorpusPath, absolute, meaningful_folders
from pipeline.corpus.records import Utterance
from pipeline.formats import ledger, table
from pipeline.formats.table import TABLE_SUFFIXES

LEFT_OUT_FILE = "left-out.csv"
MISSING_WORDS_FILE = "missing-words.csv"
MISFITS_FILE = "misfits.csv"
PASSED_OVER_FILE = "passed-over.csv"
STORE_LISTS = (LEFT_OUT_FILE, MISSING_WORDS_FILE, PASSED_OVER_FILE)
STORE_INDEX, STORE_FRAMES = "store.json", "frames.f32"
"""The files by which a store is told from a corpus."""

_ITEMS_SHOWN = 5
_FILES_SHOWN = 3

OWN_OUTPUT = "phonepipe's own unedited output"
OUTRANKED = "other labels of the recording come first"
NO_RECORDING = "no recording has that stem and those folders"

_UNREAD_SUFFIXES = frozenset({".cha", ".doc", ".docx", ".exb", ".par", ".rec", ".rtf", ".rttm", ".stm", ".trs"})
_UNREAD_AUDIO = frozenset({".ape", ".ds2", ".dss", ".gsm", ".nsp", ".pcm", ".raw", ".shn", ".voc", ".vox"})


def account_for_files(
    corpus: CorpusPath, entries: Sequence[Utterance], used: Collection[Path], labels: Mapping[Path, str | None]
) -> None:
    """Record each audio and label file as used, passed over or left out.

    Args:
        corpus: Where the corpus lies. Its findings get the result.
        entries: The utterances that its layout lists.
        used: The files that usable utterances were read from.
        labels: For label files that were looked at, why one is passed over if it is unused; None if it was left out
            along with its recording.
    """
    findings = corpus.findings
    listed = {entry.audio for entry in entries}
    named = {item.rsplit(", ", cuts)[0] for item, _ in findings.left_out for cuts in range(3)}
    audio = [file for file in corpus.files if file.suffix.lower() in AUDIO_SUFFIXES]
    others = [
        file for file in corpus.files if _may_be_labels(file, corpus.root) or file.suffix.lower() in _UNREAD_AUDIO
    ]
    all_audio = set(map(_stem_and_folders, audio))
    unused_audio = {_stem_and_folders(file) for file in audio if file not in used}
    in_bad_rows = _names_in_rows(findings.left_out) if unused_audio else set()
    used_by_identity: set[Path] = set()
    deliberate, findings.passed_over = findings.passed_over, {}

    def reason_to_pass_over(file: Path) -> str | None:
        nonlocal used_by_identity
        if reason := next(filter(None, map(deliberate.get, (file, *file.parents))), None):
            return reason
        if file.suffix.lower() in AUDIO_SUFFIXES:
            used_by_identity = used_by_identity or {path.resolve() for path in listed}
            return "a link leads to it under another name" if file.resolve() in used_by_identity else None
        if file in labels:
            return labels[file]
        if kind_of(file) in COLLECTIONS:
            return "CTM and MLF files are only read when --labels names them"
        if file.suffix.lower() in _UNREAD_AUDIO:
            return "not a kind of audio that is read; convert it to WAV"
        if not kind_of(file):
            return "not the manifest" if file.suffix.lower() in TABLE_SUFFIXES else "not a kind of labels that is read"
        if (place := _stem_and_folders(file)) in unused_audio:
            return "the recording is not used"
        return OUTRANKED if place in all_audio else NO_RECORDING

    for file in dict.fromkeys([*audio, *(entry.audio for entry in entries), *others, *labels]):
        is_in_bad_row = file.name in in_bad_rows and file.suffix.lower() in AUDIO_SUFFIXES
        if file in used:
            findings.files[file] = "used"
        elif file in listed or file in findings.files or str(file) in named or is_in_bad_row:
            findings.files[file] = "left out"
        elif reason := reason_to_pass_over(file):
            findings.files[file] = "passed over"
            findings.passed_over[file] = reason
        else:
            findings.files[file] = "left out"
            if file not in labels:
                findings.left_out.append(LeftOut(str(file), "no usable entry of the corpus names this recording"))


def manifests_among(read: Iterable[Path], entries: Sequence[Utterance]) -> list[Path]:
    """Keep the files that a layout read, but for the tables that turned out to list no recordings."""
    listing = {entry.origin.rpartition(", ")[0] for entry in entries if entry.origin}
    return [path for path in read if path.suffix.lower() not in TABLE_SUFFIXES or str(path) in listing]


def note_encodings(read: Mapping[Path, bool], findings: Findings) -> None:
    """Name the files that were not Unicode, given for each file that was read whether it was."""
    if names := sorted(absolute(path).name for path, is_unicode in read.items() if not is_unicode):
        findings.notes.append(
            f"Not Unicode, so read as Windows-1252: {some(names)}. If letters look wrong, save them as UTF-8."
        )


def _names_in_rows(left_out: Iterable[LeftOut]) -> set[str]:
    """The file names in the rows of manifests that are listed already."""
    rows = defaultdict(list)
    for item, _ in left_out:
        if match := re.fullmatch(r"(.+), line (\d+)", item):
            rows[Path(match[1])].append(int(match[2]))
    names = set()
    for path, numbers in rows.items():
        with suppress(FormatError):
            lines = dict(numbered_lines(read_text(path)))
            names |= {name.strip() for number in numbers for name in re.split(r'[,;|\t"/\\]', lines.get(number, ""))}
    return names


def _may_be_labels(file: Path, root: Path) -> bool:
    suffix = file.suffix.lower()
    return suffix in _UNREAD_SUFFIXES or (suffix in TABLE_SUFFIXES and file.parent == root) or bool(kind_of(file))


def _stem_and_folders(file: Path) -> tuple[str, ...]:
    return (*meaningful_folders(file.as_posix()), file.stem)


def write_list(path: Path, header: Sequence[str], rows: Sequence[Sequence[object]], *, presumed: bool = False) -> None:
    """Write a CSV list, or remove it if there are no rows, so that the files show what needs a look.

    A list that the user has edited stays. `presumed` is as for `ledger.status`.
    """
    ledger.update(path, table.render_rows(header, rows) if rows else None, presumed=presumed)


def write_left_out(findings: Findings, folder: Path, *, presumed: bool = False) -> None:
    """Write the list of the items that were left out."""
    write_list(folder / LEFT_OUT_FILE, LeftOut._fields, findings.left_out, presumed=presumed)


def write_lists(findings: Findings, folder: Path, *, presumed: bool = False) -> None:
    """Write the lists of the items that were left out and of the words that the lexicon lacks."""
    write_left_out(findings, folder, presumed=presumed)
    rows = [(word, count, findings.guesses.get(word, "")) for word, count in findings.missing_words.most_common()]
    write_list(folder / MISSING_WORDS_FILE, ("word", "count", "pronunciation"), rows, presumed=presumed)


def write_store_lists(findings: Findings, folder: Path) -> None:
    """Write a store's lists, which also name the files that were passed over."""
    write_lists(findings, folder, presumed=True)
    rows = [(str(file), reason) for file, reason in findings.passed_over.items()]
    write_list(folder / PASSED_OVER_FILE, ("file", "reason"), rows, presumed=True)


def describe_findings(findings: Findings, folder: Path | None) -> list[str]:
    """Put the findings into lines for the user.

    `folder` is where `write_lists` put the whole lists. Without one, all that was left out is named here.
    """
    lines = [
        *findings.notes,
        *(f"Mended: {what} ({count:,})." for what, count in findings.mended.most_common()),
    ]
    if missing := findings.missing_words:
        commonest = some((word for word, _ in missing.most_common()), _ITEMS_SHOWN)
        guessed = len(findings.guesses)
        fate = f"{guessed:,} got a guessed pronunciation, and the others no phones" if guessed else "They get no phones"
        fate = "Their pronunciations are guessed" if guessed == len(missing) else fate
        what = f"correct a copy of {folder / MISSING_WORDS_FILE} and give it" if folder else "give yours"
        lines.append(
            f"Not in the lexicon: {counted(len(missing), 'word')}, spoken {counted(missing.total(), 'time')} "
            f"({commonest}). {fate}; to change that, {what} as a further --lexicon."
        )
    lines += _describe_files(findings)
    if findings.left_out:
        where = f", listed in {folder / LEFT_OUT_FILE}" if folder else ""
        lines.append(f"Left out: {counted(len(findings.left_out), 'item')}{where}")
        lines += describe_items(findings.left_out[: _ITEMS_SHOWN if folder else None])
    return lines


def _describe_files(findings: Findings) -> list[str]:
    """Count the files by what became of them, and name some of those that were passed over."""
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
    """Give each item a line with its reason. The item is not repeated where its reason opens with it."""
    return [
        f"  {reason}" if reason.startswith((f"{item}: ", f"{item}, ")) else f"  {item}: {reason}"
        for item, reason in items
    ]


def require_complete(findings: Findings, strict: bool) -> None:
    """Raise CorpusError, naming every item, if anything was left out and the user asked for --strict."""
    if strict and findings.left_out:
        heading = f"Stopped, because {counted(len(findings.left_out), 'item')} cannot be used:"
        raise CorpusError("\n".join([heading, *describe_items(findings.left_out)]))


def require_usable(path: Path, count: int, findings: Findings, hints: Sequence[str] = ()) -> None:
    """Raise CorpusError, with the first reasons and any `hints`, if the `count` of usable items is zero."""
    if not count:
        heading = f"{path}: nothing usable is left; {counted(len(findings.left_out), 'item')} left out."
        raise CorpusError("\n".join([heading, *describe_items(findings.left_out[:_ITEMS_SHOWN]), *hints]))
