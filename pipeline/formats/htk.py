"""HTK labels, in units of 100 ns, and master label files (MLF) of them.

NIST's CTM shares two things with them: entries that are parsed one recording at a time, and context-dependent labels.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby, repeat
from operator import itemgetter
from pathlib import Path

from pipeline.base.errors import FormatError
from pipeline.base.segments import Annotation, Segment
from pipeline.base.text_files import excerpt, line_error, one_token, parse_number, read_text
from pipeline.formats.marks import are_marked, marked_line

MAX_BYTES = 8 << 30
"""State labels for 1000 hours take about 3 GB."""

TICKS_PER_SECOND = 10_000_000
MLF_HEADER = "#!MLF!#"

_ENTRY_START = re.compile(r"\s*(?:#!MLF!#\s*)*(.*)")
_ENTRY_END = re.compile(r"\n[ \t]*\.[ \t]*$", re.MULTILINE)
_TIMED_LINE = re.compile(r"\n[ \t]*[\d.]+[ \t]+\d")
_PLAIN_LINES = re.compile(r"""\n*+(?:\d{1,18} \d{1,18} [^\s"'\\]++\n++)*+""")
_BARE_STATE = re.compile(r"s\d")
_QUOTED_LABEL = re.compile(r"""\s*(\S+)\s+(\S+)\s+("(?:[^"\\]|\\.)*")(?!\S)(.*)""")
_READS_AS_NUMBER = re.compile(r"[-+.]*\d")
_IN_CONTEXT = re.compile(r"(?:(?P<left>[^-+]+)-)?(?P<phone>[^-+]+?)(?:\+(?P<right>[^-+]+?))?(?P<state>_s\d|\[\d\])?")
_CONTEXT_FREE = frozenset({"sil", "sp", "pau", "h#", "ax-h", ""})
_ESCAPE = re.compile(rb"""\\([0-3][0-7]{2}|[\\"'])""")


def read_mlf(path: Path) -> Mapping[str, list[Segment]]:
    """Read the segments of each entry, named without `*/` and suffix. A bad entry raises FormatError on look-up."""
    text = read_text(path, max_bytes=MAX_BYTES)
    if not re.match(rf"\s*{MLF_HEADER}", text):
        raise FormatError(f"{path}, line 1: a master label file starts with {MLF_HEADER}")
    spans = defaultdict(list)
    position = 0
    while (start := _ENTRY_START.match(text, position)) and start[1]:
        end = _ENTRY_END.search(text, start.end())
        position = end.end() if end else len(text)
        spans[_entry_name(start[1])].append((start.start(1), position))
    if spans and not _TIMED_LINE.search(text):
        raise FormatError(
            f"{path}: holds transcripts without times; labels need lines of 'start end label', "
            "and transcripts go into a .txt file beside each recording"
        )
    return Entries(path, text, dict(spans), _parse_entry)


def is_model_labelled(entries: Mapping[str, list[Segment]], key: str) -> bool:
    """Tell whether every label of an entry is as phonepipe wrote it."""
    return isinstance(entries, Entries) and are_marked(map(str.split, entries.lines(key)[1:-1]))


def render_mlf(*annotations: Annotation) -> str:
    """Write a master label file, with one entry for the phones of each recording."""
    return "".join([f"{MLF_HEADER}\n", *(_entry(each.recording, phone_segments(each)) for each in annotations)])


def parse_labels(lines: list[str]) -> list[Segment]:
    """Parse lines of `start end label`, up to the end of the first alternative. Raises BadLineError.

    >>> parse_labels(["0 2500000 sil"])
    [Segment(start_s=0.0, end_s=0.25, label='sil', confidence=None)]
    """
    if _PLAIN_LINES.fullmatch(text := "\n".join([*lines, ""])):  # The usual case, several times as fast by columns.
        fields = text.split()
        times_s = ([ticks / TICKS_PER_SECOND for ticks in map(float, fields[column::3])] for column in (0, 1))
        rows = zip(*times_s, fields[2::3], repeat(None))
        return without_biphone_contexts(list(map(tuple.__new__, repeat(Segment), rows)))
    segments = []
    model = None
    for index, line in enumerate(lines):
        if not (fields := line.split()):
            continue
        if fields[0] == "///":
            break
        if '"' in line and (quoted := _QUOTED_LABEL.fullmatch(line)):
            fields = [*quoted.groups()[:3], *quoted[4].split()]
        try:
            start, end, label, *rest = fields
            start_s, end_s = parse_number(start) / TICKS_PER_SECOND, parse_number(end) / TICKS_PER_SECOND
        except ValueError:
            raise BadLineError(index, f"expected 'start end label', found {excerpt(line)}") from None
        # `HVite -f` writes `s2 score model`, and names the model on its first state only.
        if (rest or model) and _BARE_STATE.fullmatch(label):
            model = next((field for field in rest[:2] if not re.fullmatch(r"-?\d+\.\d+", field)), model)
            label = f"{model}_{label}" if model else label
        segments.append(Segment(start_s, end_s, _unescape(label)))
    return without_biphone_contexts(segments)


def without_biphone_contexts(segments: list[Segment]) -> list[Segment]:
    """Turn biphones such as `d+ow` and `ow-n` into their centre phones, `d` and `n`.

    A phone's own symbol may hold a hyphen or a plus sign too. So labels count as biphones only beside triphones,
    or where most labels have a context and each context names its neighbour.
    """
    labels = set(map(itemgetter(2), segments))
    if not any("-" in label or "+" in label for label in labels):
        return segments
    parsed = {label: match for label in labels if (match := _IN_CONTEXT.fullmatch(label))}
    parsed = {label: match for label, match in parsed.items() if label.lower() not in _CONTEXT_FREE}
    biphones = {label: match for label, match in parsed.items() if bool(match["left"]) != bool(match["right"])}
    has_triphones = any(match["left"] and match["right"] for match in parsed.values())
    if not (has_triphones or _contexts_name_neighbours([parsed[s.label] for s in segments if s.label in parsed])):
        return segments
    centres = {label: match["phone"] + (match["state"] or "") for label, match in biphones.items()}
    return [segment._replace(label=centres.get(segment.label, segment.label)) for segment in segments]


def phone_segments(annotation: Annotation) -> list[Segment]:
    """The labelled segments of all tiers named `phones`, in time order."""
    segments = (segment for tier in annotation.tiers if tier.name == "phones" for segment in tier.segments)
    return sorted((segment for segment in segments if segment.label.strip()), key=lambda s: s.start_s)


class BadLineError(Exception):
    """A parser refuses the line at `index` of those that it was given."""

    def __init__(self, index: int, cause: str) -> None:
        super().__init__(cause)
        self.index = index


@dataclass(frozen=True, eq=False)
class Entries(Mapping[str, list[Segment]]):
    """The segments of a file of many recordings, by recording.

    Each look-up parses its entry anew, and raises FormatError if that entry is bad.
    """

    path: Path
    text: str = field(repr=False)
    spans: Mapping[str, Sequence[tuple[int, int]]] = field(repr=False)
    parse: Callable[[list[str]], list[Segment]]

    def __getitem__(self, key: str) -> list[Segment]:
        try:
            return self.parse(self.lines(key))
        except BadLineError as error:
            raise line_error(self.path, self._line_number(self.spans[key], error.index), error) from error

    def lines(self, key: str) -> list[str]:
        return [line for start, end in self.spans[key] for line in self.text[start:end].split("\n")]

    def __contains__(self, key: object) -> bool:
        return key in self.spans

    def __iter__(self) -> Iterator[str]:
        return iter(self.spans)

    def __len__(self) -> int:
        return len(self.spans)

    def _line_number(self, spans: Sequence[tuple[int, int]], index: int) -> int:
        for start, end in spans:
            line_count = self.text.count("\n", start, end) + 1
            if index < line_count:
                break
            index -= line_count
        return self.text.count("\n", 0, start) + 1 + index


def _entry_name(pattern: str) -> str:
    return re.sub(r"^\*[/\\]?|\.\w+$", "", _unescape(pattern.strip())).replace("\\", "/")


def _parse_entry(lines: list[str]) -> list[Segment]:
    try:
        end = list(map(str.strip, lines)).index(".")
    except ValueError:
        raise BadLineError(0, "the entry has no closing '.', so the file is cut short") from None
    if end + 1 < len(lines):
        raise BadLineError(end + 1, f"a second entry for {lines[0].strip()}")
    return parse_labels(["", *lines[1:end]])  # the blank stands for the name, to keep line numbers


def _contexts_name_neighbours(labels: list[re.Match[str]]) -> bool:
    """Whether most labels have a context, and each context is the phone next to it."""
    models = [model for model, _ in groupby(label.group("left", "phone", "right") for label in labels)]
    models = [model for model in models if model[1].lower() not in _CONTEXT_FREE]
    phones = [None, *(phone for _, phone, _ in models), None]
    contexts = [
        (context, neighbour)
        for (left, _, right), before, after in zip(models, phones, phones[2:], strict=False)
        for context, neighbour in ((left, before), (right, after))
        if context
    ]
    agree = all(context == neighbour or context.lower() in _CONTEXT_FREE for context, neighbour in contexts)
    return agree and 2 * len(contexts) > len(models)


def _unescape(name: str) -> str:
    """Undo HTK's quoting, and its three octal digits for each byte beyond ASCII."""
    if name[0] in "\"'" and name[0] == name[-1] and len(name) > 2:
        name = name[1:-1]
    if "\\" not in name:
        return name
    raw = _ESCAPE.sub(lambda found: bytes([int(found[1], 8)]) if found[1].isdigit() else found[1], name.encode())
    return raw.decode(errors="backslashreplace")


def _escape(name: str) -> str:
    return re.sub(r"""[\\"]|^'""", r"\\\g<0>", name)


def _label(label: str) -> str:
    """Write a label, quoted if HTK would take it for a number, as it would X-SAMPA's vowel `9`."""
    name = _escape(one_token(label))
    return f'"{name}"' if _READS_AS_NUMBER.match(name) else name


def _entry(recording: str, segments: Sequence[Segment]) -> str:
    lines = (
        marked_line(str(round(start_s * TICKS_PER_SECOND)), str(round(end_s * TICKS_PER_SECOND)), _label(label), score)
        + "\n"
        for start_s, end_s, label, score in segments
    )
    return f'"*/{_escape(recording)}.lab"\n{"".join(lines)}.\n'
