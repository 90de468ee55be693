"""Naming the speakers of utterances, and describing speakers and splits."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from pipeline.base.errors import SettingError
from pipeline.base.messages import Findings, counted, some
from pipeline.corpus.layouts.manifests import find_columns, further_cells
from pipeline.corpus.paths import (
    split_named,
)
from pipeline.corpus.records import (
    Utterance,
)
from pipeline.formats import kaldi, table
from pipeline.formats.table import TABLE_SUFFIXES

_DEPTH = re.compile(r"-?[1-9]\d*")
_SPEAKER_FIELD = re.compile(r"\{speaker(?::(\d{1,3}))?\}")
_KEY_HEADING = re.compile(r"session|folder|dir|tier|file|recording|utt")
_HOW_TO_NAME = (
    "Name them with --speakers: a folder depth such as 2, a file-name pattern such as '{speaker}_*', "
    "or a table of files and speakers."
)


def spelling_key(name: str) -> str:
    """Reduce a name to what its spellings have in common: case, outer spaces and Unicode form do not count.

    >>> spelling_key(" Ann") == spelling_key("ANN")
    True
    """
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


def name_speakers(
    utterances: list[Utterance], rule: str | None, findings: Findings, tidy: Callable[[str], str] = str
) -> list[Utterance]:
    """Name the speakers by the `rule` of --speakers, or else as they are listed, with one `tidy` spelling for each."""
    if rule is not None and not (_DEPTH.fullmatch(rule) or _SPEAKER_FIELD.search(rule)) and Path(rule).is_file():
        utterances, rule = _by_table(utterances, Path(rule), findings), None
    found = [each.speaker for each in utterances] if rule is None else _by_rule(utterances, rule)
    named = zip(utterances, one_spelling_each((name and tidy(name) for name in found), findings), strict=True)
    return [each if speaker == each.speaker else replace(each, speaker=speaker) for each, speaker in named]


def describe_speakers(utterances: Sequence[Utterance], source: str) -> list[str]:
    """Describe the splits and the speakers for the summary. `source` says where the speakers' names come from."""
    splits_of = defaultdict(set)
    for utterance in utterances:
        if utterance.speaker is not None:
            splits_of[utterance.speaker].add(utterance.split)
    notes = []
    if len(sizes := Counter(utterance.split for utterance in utterances)) > 1:
        parts = [f"{split or 'in none'} {sizes[split]:,}" for split in ("train", "dev", "test", None) if sizes[split]]
        notes.append(f"The corpus comes split, and the split is kept. Utterances: {', '.join(parts)}.")
    if splits_of:
        notes.append(f"Speakers: {len(splits_of):,} ({some(sorted(splits_of), 12)}), from {source}.")
    if unknown := sum(utterance.speaker is None for utterance in utterances):
        notes.append(f"Speakers are unknown for {counted(unknown, 'utterance')}. {_HOW_TO_NAME}")
    elif len(splits_of) < 3:
        notes.append(f"If there are more speakers than that: {_HOW_TO_NAME}")
    if shared := sorted(speaker for speaker, splits in splits_of.items() if len(splits) > 1):
        notes.append(f"These speakers are in more than one split, so they are not held out: {some(shared)}.")
    return notes


def without_lone_split(utterances: list[Utterance], listed: Iterable[Utterance]) -> list[Utterance]:
    """Take the split off the utterances if all that were `listed` are in the same one, which is then no split."""
    splits = {utterance.split for utterance in listed}
    return [replace(each, split=None) for each in utterances] if len(splits) == 1 and any(splits) else utterances


def _by_rule(utterances: Sequence[Utterance], rule: str) -> list[str | None]:
    """The speaker of each utterance by a depth or a pattern. Speakers that tiers name stay."""
    if _DEPTH.fullmatch(rule):
        found = _by_depth(utterances, int(rule))
    elif _SPEAKER_FIELD.search(rule):
        found = _by_pattern(utterances, rule)
    else:
        raise SettingError(f"--speakers {rule}: not a depth from 1, a pattern or a file. {_HOW_TO_NAME}")
    if not any(found):
        names = some(dict.fromkeys(utterance.recording.name for utterance in utterances), 3)
        raise SettingError(f"--speakers {rule} fits none of the recordings: {names}")
    return [utterance.tier or speaker for utterance, speaker in zip(utterances, found, strict=True)]


def _by_depth(utterances: Sequence[Utterance], depth: int) -> list[str | None]:
    """Name speakers by the folder at a depth. Equal names under different parents are different people."""
    paths: list[tuple[str, ...]] = []
    for utterance in utterances:
        folders = PurePosixPath(utterance.recording.name).parts[:-1]
        stop = depth if depth > 0 else len(folders) + depth + 1
        reaches = 0 < stop <= len(folders)
        parents = [folder for folder in folders[: stop - 1] if not (utterance.split and split_named(folder))]
        paths.append((*parents, folders[stop - 1]) if reaches else ())
    uses = Counter(key[-1] for key in {tuple(map(spelling_key, path)) for path in paths} if key)
    return [(path[-1] if uses[spelling_key(path[-1])] == 1 else "/".join(path)) if path else None for path in paths]


def _by_pattern(utterances: Sequence[Utterance], pattern: str) -> list[str | None]:
    """Name speakers by a file-name pattern: `*` is any text, `?` any character, and `{speaker:3}` three of them."""
    before, length, after = _SPEAKER_FIELD.split(pattern, maxsplit=1)
    repeat = f"{{{length}}}" if length else "+?"

    def wildcards(text: str) -> str:
        return re.escape(text).replace(r"\*", "[^/]*?").replace(r"\?", "[^/]")

    expression = re.compile(rf"(?:.*/)?{wildcards(before)}([^/]{repeat}){wildcards(after)}")
    found: list[str | None] = []
    for utterance in utterances:
        name, path = utterance.recording.name, utterance.recording.path
        match = expression.fullmatch(name) or expression.fullmatch(name + path.suffix)
        found.append(match[1] if match else None)
    return found


class _SpeakerRow(NamedTuple):
    speaker: str
    attributes: dict[str, str]


def _by_table(utterances: Sequence[Utterance], path: Path, findings: Findings) -> list[Utterance]:
    """Give utterances the speakers and attributes in a table. Those that it lacks stay as they are."""
    keys = [list(map(_composed, _table_keys(utterance))) for utterance in utterances]
    speakers = [spelling_key(utterance.speaker or "") for utterance in utterances]
    rows, is_by_speaker = _read_table(path, set(chain.from_iterable(keys)), set(speakers))
    if is_by_speaker:
        keys = [[speaker] for speaker in speakers]
    found = [next(filter(None, map(rows.get, own_keys)), None) for own_keys in keys]
    if not any(found):
        names = some((utterance.recording.name for utterance in utterances), 3)
        raise SettingError(
            f"--speakers {path} names no recording, folder or speaker of the corpus: it lists "
            f"{some(rows, 3) or 'none'}, and the corpus has {names}"
        )
    if unused := sorted(rows.keys() - chain.from_iterable(keys)):
        findings.notes.append(f"{path} lists names that the corpus does not have: {some(unused)}.")
    return [
        replace(
            each,
            speaker=each.speaker if is_by_speaker else row.speaker,
            attributes={**each.attributes, **row.attributes},
        )
        if row
        else each
        for each, row in zip(utterances, found, strict=True)
    ]


def _composed(name: str) -> str:
    """Compose accents, since some file systems store `ú` as two characters and editors as one."""
    return unicodedata.normalize("NFC", name)


def _table_keys(utterance: Utterance) -> list[str]:
    """List what a table may call an utterance, most specific first."""
    name, file = PurePosixPath(utterance.recording.name), utterance.recording.path
    if utterance.tier:
        return [f"{name}/{utterance.tier}", f"{name.name}/{utterance.tier}", utterance.tier]
    recording = [str(name), f"{name}{file.suffix}", str(file), name.name, file.name]
    folders = [key for folder in name.parents[:-1] for key in (str(folder), folder.name)]
    return [utterance.name, *recording, utterance.speaker or "", *folders]


def _read_table(path: Path, names: set[str], speakers: set[str]) -> tuple[dict[str, _SpeakerRow], bool]:
    """Read a --speakers table: a CSV or TSV with a `speaker` column, or two columns as in `utt2spk`.

    Returns:
        Its rows by one of the corpus's `names`, or by one of its `speakers` if that is all they have, and which it is.
    """
    if path.suffix.lower() not in TABLE_SUFFIXES:
        pairs = kaldi.read_table(path).items()
        return {_composed(key): _SpeakerRow(_composed(speaker), {}) for key, speaker in pairs if speaker}, False
    rows = table.read(path)
    headings = list(rows[0].cells) if rows else []
    columns = find_columns(headings)
    if "speaker" not in columns or len(headings) < 2:
        raise SettingError(
            f"--speakers {path}: needs a header with a `speaker` column and a column of files, folders, "
            f"sessions or attributes; its columns are {some(headings) or 'empty'}"
        )
    speaker_heading = columns["speaker"]
    key_heading = columns.get("audio") or next(heading for heading in headings if heading != speaker_heading)
    keys = [_composed(row.cells[key_heading].replace("\\", "/")) for row in rows]
    people = [spelling_key(row.cells[speaker_heading]) for row in rows]
    # An age or a group may happen to be the name of a folder too, so the column that names more is the key.
    lead = len(speakers.intersection(people) - {""}) - len(names.intersection(keys) - {""})
    is_by_speaker = lead >= (headings[0] != speaker_heading) and not (
        "audio" in columns or _KEY_HEADING.match(key_heading)
    )
    if is_by_speaker:
        key_heading, keys = speaker_heading, people
    by_key: dict[str, _SpeakerRow] = {}
    for key, row in zip(keys, rows, strict=True):
        if key and (speaker := _composed(row.cells[speaker_heading])):
            first = by_key.setdefault(key, _SpeakerRow(speaker, {}))
            if spelling_key(first.speaker) != spelling_key(speaker):
                raise SettingError(f"{path}, line {row.line}: {key} is given to both {first.speaker} and {speaker}")
            for name, value in further_cells(row, (key_heading, speaker_heading)).items():
                if (earlier := first.attributes.setdefault(name, value)) != value:
                    raise SettingError(f"{path}, line {row.line}: the {name} of {key} is both {earlier} and {value}")
    return by_key, is_by_speaker
