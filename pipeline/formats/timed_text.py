"""Transcripts with times: SRT and WebVTT subtitles, Audacity's labels and FAVE's five columns."""

import csv
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from pipeline.base.errors import FormatError
from pipeline.base.segments import Segment, Tier
from pipeline.base.text_files import excerpt, line_error, numbered_lines, parse_number

_Turn = tuple[str, Segment]

_CUE_TIMES = re.compile(r"^[ \t]*\d+:[\d:,. ]+-->", re.MULTILINE)
_VOICE_START = re.compile(r"(?=<v[ \t.])")
_SPEAKER_LABEL = re.compile(r"^(?:- ?|>> ?)?\[?([^\W\d_][\w.'’-]*(?: [\w.'’()-]+){0,3})\]?:\s+", re.MULTILINE)
_POSITION_CODE = re.compile(r"\{\\[^{}]*\}")
_ROLLING_CUE_S = 0.05
_UNNAMED = "unnamed"

_TIME = re.compile(r"(?:\d{1,3}:){0,2}(?:\d{1,6}(?:[.,]\d+)?|\.\d+)(?:[eE][-+]\d\d?)?")
_QUOTED_TEXT = re.compile(r'\t"(?:[^"\t]|"")*"\t*$', re.MULTILINE)
_SPACED_LABEL = re.compile(r"(\d+[.,]\d{2,}) +(\d+[.,]\d{2,}) +(.*)")


def are_subtitles(text: str) -> bool:
    """Whether a text opens as SRT or WebVTT does."""
    return text.lstrip().startswith("WEBVTT") or bool(_CUE_TIMES.search(text[:500]))


def parse_subtitles(path: Path, text: str) -> list[Tier]:
    r"""Parse SRT or WebVTT into a tier of cues per speaker. Voice tags name speakers, and so do labels as in `Ann: Hi`.

    Args:
        path: The file, for messages.
        text: What it holds.

    Returns:
        The tiers, in the order in which their speakers first appear. Where nobody is named, one without a name.

    >>> [tier] = parse_subtitles(Path("a.vtt"), "WEBVTT\n\n00:01.000 --> 00:02.500\n<v Ann>Fish &amp; chips")
    >>> tier.speaker, tier.segments[0][:3]
    ('Ann', (1.0, 2.5, 'Fish & chips'))
    """
    import webvtt

    is_vtt = text.lstrip().startswith("WEBVTT")
    try:
        # Blank lines before the header are not valid, but they are no reason to lose a transcript.
        captions = webvtt.from_string(text.lstrip() if is_vtt else text, format="vtt" if is_vtt else "srt")
    except webvtt.WebVTTError as error:
        raise FormatError(f"{path}: cannot be read as SRT or WebVTT ({error})") from error
    # A title above the first cue costs nothing, but any other block that is skipped may hold speech.
    for issue in captions.parse_issues:
        if issue.line > 1 or "-->" in "".join(issue.lines):
            raise line_error(path, issue.line, f"expected a cue with its times, found {excerpt(' '.join(issue.lines))}")
    cues = []
    for caption in captions.captions:
        raw = caption.raw_text.replace("\xa0", " ")
        parts = [webvtt.Caption(text=part.strip()) for part in _VOICE_START.split(raw) if part.strip()]
        times = caption.start_in_milliseconds / 1000, caption.end_in_milliseconds / 1000
        cues.append((*times, [(part.voice or "", _POSITION_CODE.sub("", part.text)) for part in parts]))
    turns = [turn for start_s, end_s, parts in cues for turn in _share_cue(start_s, end_s, parts)]
    if not any(speaker for speaker, _ in turns):
        turns = _by_labels(list(_unrolled(turns)) if _is_rolling(turns) else [cue for _, cue in turns])
    return _tiers(turns)


def parse_rows(path: Path, text: str) -> list[Tier] | None:
    r"""Parse rows of a start, an end and a text, which may follow a speaker, or FAVE's speaker code and name.

    Args:
        path: The file, for messages.
        text: What it holds.

    Returns:
        A tier per speaker, or one without a name; None if the text is a plain transcript.

    >>> [tier] = parse_rows(Path("a.txt"), "AN\tAnn\t0.5\t2\tHello there")
    >>> tier.speaker, tier.segments[0][:3]
    ('Ann', (0.5, 2.0, 'Hello there'))
    """
    # A spreadsheet quotes a text that has line breaks. They move behind it, so that the lines keep their numbers.
    text = _QUOTED_TEXT.sub(lambda cell: cell[0].replace("\n", " ") + "\n" * cell[0].count("\n"), text)
    # Audacity puts a label's frequency range on a line of its own.
    lines = [(number, line) for number, line in numbered_lines(text) if line.strip(",;") and line[:2] != "\\\t"]
    rows = [_row(line) for _, line in lines]
    first = next((index for index, row in enumerate(rows) if row), None)
    if first is None or 2 * sum(map(bool, rows)) < len(rows) - min(first, 3):
        return None
    for index, (number, line) in enumerate(lines):
        is_heading = index < first and not re.search(r"\t *-?\d|^[\d.,]+\t", line)
        if not (rows[index] or is_heading):
            raise line_error(path, number, f"expected a start, an end and a text between tabs, found {excerpt(line)}")
    named = list(filter(None, rows))
    codes_of = defaultdict(set)
    for names, _ in named:
        codes_of[names[-1]].add(_folded(names[0]))
    return _tiers((names[-1] if len(codes_of[names[-1]]) == 1 else names[0], segment) for names, segment in named)


def _row(line: str) -> tuple[list[str], Segment] | None:
    """The names before a row's times, and its segment. Without tabs, only decimals tell times from spoken numbers."""
    if spaced := _SPACED_LABEL.fullmatch(line):
        return [""], Segment(_seconds(spaced[1]), _seconds(spaced[2]), spaced[3])
    for delimiter in "\t" if "\t" in line else ";,":
        try:
            cells = next(csv.reader([line], delimiter=delimiter, strict=True))
        except csv.Error:  # Quotation marks that are text.
            cells = line.split(delimiter)
        if delimiter == "\t":
            cells = [cell.strip() for cell in cells]
        # A speaker's code may be a number, so the last place where times can stand is tried first.
        for at in range(min(2, len(cells) - 2), -1, -1):
            times, rest = cells[at : at + 2], cells[at + 2 :]
            if not all(map(_TIME.fullmatch, times)) or (delimiter != "\t" and "".join(times).isdigit()):
                continue
            if at and not any(rest) and _TIME.fullmatch(cells[at - 1]):
                continue  # The second time is a spoken number.
            label = (" " if delimiter == "\t" else delimiter).join(rest).strip(f"{delimiter} ")
            return list(filter(None, cells[:at])) or [""], Segment(_seconds(times[0]), _seconds(times[1]), label)
    return None


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold().strip(" .:")


def _seconds(time: str) -> float:
    return sum(parse_number(part) * 60.0**place for place, part in enumerate(reversed(time.split(":"))))


def _share_cue(start_s: float, end_s: float, parts: list[tuple[str, str]]) -> Iterator[_Turn]:
    """Share a cue's time among those who speak in it, by the length of their texts."""
    parts = [(speaker, text.strip()) for speaker, text in parts if text.strip(" -\n")]
    total, done = sum(len(text) for _, text in parts), 0
    for speaker, text in parts:
        from_s, to_s = (round(start_s + (end_s - start_s) * n / total, 3) for n in (done, done + len(text)))
        done += len(text)
        yield speaker, Segment(from_s, to_s, text)


def _is_rolling(turns: list[_Turn]) -> bool:
    """Whether these are captions that scroll, as YouTube's do: a cue of a few milliseconds moves each line up."""
    return 3 * sum(cue.end_s - cue.start_s < _ROLLING_CUE_S for _, cue in turns) >= len(turns) > 2


def _unrolled(turns: list[_Turn]) -> Iterator[Segment]:
    """Keep only the new line of each cue."""
    for _, cue in turns:
        if cue.end_s - cue.start_s >= _ROLLING_CUE_S:
            yield cue._replace(label=cue.label.rpartition("\n")[2])


def _by_labels(cues: list[Segment]) -> list[_Turn]:
    """Find speakers in labels such as `Ann:`, unless these are so rare that they may be words such as `He said:`."""
    labels = [label for cue in cues for label in _SPEAKER_LABEL.findall(cue.label)]
    are_names = all(word[0].isupper() or not word[0].isalpha() for label in labels for word in label.split())
    are_usual = len(labels) >= len(cues) > 1 or (are_names and len(set(labels)) > 1 and 10 * len(labels) >= len(cues))
    if not are_usual:
        return [("", cue) for cue in cues]
    turns: list[_Turn] = []
    for cue in cues:
        pieces = ["", *_SPEAKER_LABEL.split(cue.label)]
        turns += _share_cue(cue.start_s, cue.end_s, list(zip(pieces[::2], pieces[1::2], strict=True)))
    return turns


def _tiers(turns: Iterable[_Turn]) -> list[Tier]:
    """Sort turns into tiers. One that names nobody continues the speaker before it."""
    by_speaker: dict[str, list[Segment]] = defaultdict(list)
    speaker = ""
    spellings: dict[str, str] = {}
    for named, segment in turns:
        speaker = spellings.setdefault(_folded(named), named) if named else speaker
        by_speaker[speaker].append(segment)
    unnamed = _UNNAMED if len(by_speaker) > 1 else ""
    return [
        Tier(speaker or unnamed, sorted(segments), speaker or unnamed or None)
        for speaker, segments in by_speaker.items()
    ]
