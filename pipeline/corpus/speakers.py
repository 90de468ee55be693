"""The --speakers option, and what the summary says about speakers and splits."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path, PurePosixPath
from typing import Protocol

from pipeline.base.errors import SettingError
from pipeline.base.messages import Findings, counted, some
from pipeline.corpus.layouts.manifest import find_columns
from pipeline.corpus.paths import split_named
from pipeline.corpus.records import Draft, Split
from pipeline.formats import kaldi, table
from pipeline.formats.table import TABLE_SUFFIXES

_SPEAKER_FIELD = re.compile(r"\{speaker(?::(\d{1,3}))?\}")
_HOW_TO_NAME = (
    "Name them with --speakers: a folder depth such as 2, a file-name pattern such as '{speaker}_*', "
    "or a table of files and speakers."
)


class _Attributed(Protocol):
    @property
    def speaker(self) -> str | None: ...
    @property
    def split(self) -> Split | None: ...


def spelling_key(name: str) -> str:
    """What the spellings of one speaker or word have in common: case, outer spaces and Unicode form do not count."""
    return unicodedata.normalize("NFC", name.strip().casefold())


def one_spelling_each(names: Iterable[str | None], findings: Findings) -> list[str | None]:
    """Spell each name as it first occurs, so that `Ann` and `ann` are not two people, one of them held out."""
    first: dict[str, str] = {}
    merged = []
    for name in names:
        merged.append(kept := name and first.setdefault(spelling_key(name), name))
        if name != kept:
            findings.mended[f"{name!r} taken for {kept!r}"] += 1
    return merged


def find_speakers(drafts: Sequence[Draft], rule: str, findings: Findings) -> list[str | None]:
    """The speaker of each draft by the user's rule. Speakers that tiers name yield only to a table."""
    if re.fullmatch(r"-?[1-9]\d*", rule):
        found = _by_depth(drafts, int(rule))
    elif _SPEAKER_FIELD.search(rule):
        found = _by_pattern(drafts, rule)
    elif Path(rule).is_file():
        return _by_table(drafts, Path(rule), findings)
    else:
        raise SettingError(f"--speakers {rule}: not a depth from 1, a pattern or a file. {_HOW_TO_NAME}")
    if not any(found):
        names = some(dict.fromkeys(draft.recording.name for draft in drafts), 3)
        raise SettingError(f"--speakers {rule} fits none of the recordings: {names}")
    return [draft.tier or speaker for draft, speaker in zip(drafts, found, strict=True)]


def describe_speakers(utterances: Sequence[_Attributed], source: str) -> list[str]:
    splits_of = defaultdict(set)
    for utterance in utterances:
        if utterance.speaker is not None:
            splits_of[utterance.speaker].add(utterance.split)
    notes = []
    if splits_of:
        notes.append(f"Speakers: {len(splits_of):,} ({some(sorted(splits_of), 12)}), from {source}.")
    if unknown := sum(utterance.speaker is None for utterance in utterances):
        notes.append(f"Speakers are unknown for {counted(unknown, 'utterance')}. {_HOW_TO_NAME}")
    elif len(splits_of) < 3:
        notes.append(f"If there are more speakers than that: {_HOW_TO_NAME}")
    if shared := sorted(speaker for speaker, splits in splits_of.items() if len(splits) > 1):
        notes.append(f"These speakers are in more than one split, so they are not held out: {some(shared)}.")
    return notes


def describe_splits(utterances: Sequence[_Attributed]) -> list[str]:
    sizes = Counter(utterance.split for utterance in utterances)
    parts = [f"{split or 'in none'} {sizes[split]:,}" for split in ("train", "dev", "test", None) if sizes[split]]
    return [f"The corpus comes split, and the split is kept. Utterances: {', '.join(parts)}."] if len(sizes) > 1 else []


def _by_depth(drafts: Sequence[Draft], depth: int) -> list[str | None]:
    """Equal folder names under different parents are different people, and keep their parents' names."""
    paths: list[tuple[str, ...]] = []
    for draft in drafts:
        folders = PurePosixPath(draft.recording.name).parts[:-1]
        stop = depth if depth > 0 else len(folders) + depth + 1
        reaches = 0 < stop <= len(folders)
        parents = [folder for folder in folders[: stop - 1] if not (draft.split and split_named(folder))]
        paths.append((*parents, folders[stop - 1]) if reaches else ())
    uses = Counter(key[-1] for key in {tuple(map(spelling_key, path)) for path in paths} if key)
    return [(path[-1] if uses[spelling_key(path[-1])] == 1 else "/".join(path)) if path else None for path in paths]


def _by_pattern(drafts: Sequence[Draft], pattern: str) -> list[str | None]:
    """`*` is any run of characters and `?` any one. A `{speaker:3}` is exactly three long."""
    before, length, after = _SPEAKER_FIELD.split(pattern, maxsplit=1)
    repeat = f"{{{length}}}" if length else "+?"

    def wildcards(text: str) -> str:
        return re.escape(text).replace(r"\*", "[^/]*?").replace(r"\?", "[^/]")

    expression = re.compile(rf"(?:.*/)?{wildcards(before)}([^/]{repeat}){wildcards(after)}")
    found: list[str | None] = []
    for draft in drafts:
        name, path = draft.recording.name, draft.recording.path
        match = expression.fullmatch(name) or expression.fullmatch(name + path.suffix)
        found.append(match[1] if match else None)
    return found


def _by_table(drafts: Sequence[Draft], path: Path, findings: Findings) -> list[str | None]:
    speaker_of = {_composed(key): _composed(speaker) for key, speaker in _read_table(path).items()}
    keys = [list(map(_composed, _table_keys(draft))) for draft in drafts]
    found = [next(filter(None, map(speaker_of.get, own_keys)), None) for own_keys in keys]
    if not any(found):
        names = some((draft.recording.name for draft in drafts), 3)
        raise SettingError(
            f"--speakers {path} names no recording, folder or speaker of the corpus: it lists "
            f"{some(speaker_of, 3) or 'none'}, and the corpus has {names}"
        )
    if unused := sorted(speaker_of.keys() - chain.from_iterable(keys)):
        findings.notes.append(f"{path} lists names that the corpus does not have: {some(unused)}.")
    return [speaker or draft.speaker for draft, speaker in zip(drafts, found, strict=True)]


def _composed(name: str) -> str:
    """Some file systems store `ú` as two characters, and editors as one."""
    return unicodedata.normalize("NFC", name)


def _table_keys(draft: Draft) -> list[str]:
    """What a table may call a draft, most specific first."""
    name, file = PurePosixPath(draft.recording.name), draft.recording.path
    if draft.tier:
        return [f"{name}/{draft.tier}", f"{name.name}/{draft.tier}", draft.tier]
    recording = [str(name), f"{name}{file.suffix}", str(file), name.name, file.name]
    folders = [key for folder in name.parents[:-1] for key in (str(folder), folder.name)]
    return [draft.name, *recording, draft.speaker or "", *folders]


def _read_table(path: Path) -> dict[str, str]:
    if path.suffix.lower() not in TABLE_SUFFIXES:
        return kaldi.read_table(path)
    rows = table.read(path)
    headings = list(rows[0].cells) if rows else []
    columns = find_columns(headings)
    others = [heading for heading in headings if heading != columns.get("speaker")]
    if "speaker" not in columns or not others:
        raise SettingError(
            f"--speakers {path}: needs a header with a `speaker` column and a column of files, folders or "
            f"sessions; its columns are {some(headings) or 'empty'}"
        )
    key_heading = columns.get("audio", others[0])
    speaker_of: dict[str, str] = {}
    for line, cells, _ in rows:
        key, speaker = cells[key_heading].replace("\\", "/"), cells[columns["speaker"]]
        if key and speaker and spelling_key(speaker_of.setdefault(key, speaker)) != spelling_key(speaker):
            raise SettingError(f"{path}, line {line}: {key} is given to both {speaker_of[key]} and {speaker}")
    return speaker_of
