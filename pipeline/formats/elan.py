"""ELAN's annotation files, `.eaf`."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from urllib.parse import unquote
from xml.etree import ElementTree

from pipeline.base.errors import FormatError
from pipeline.base.segments import Segment
from pipeline.base.text_files import read_text

_Slots = tuple[str, str]


class ElanTier(NamedTuple):
    """A tier of an ELAN file.

    Attributes:
        name: Its name.
        participant: Who it belongs to, or else who its nearest ancestor does; empty if none says.
        ancestors: The names of the tiers that it depends on, from its parent up.
        segments: Its annotations in time order. Those without times of their own are joined by spaces.
    """

    name: str
    participant: str
    ancestors: tuple[str, ...]
    segments: list[Segment]


def read(path: Path) -> list[ElanTier]:
    """Read the tiers in file order, with times in seconds from the start of the recording.

    >>> _ = Path("a.eaf").write_text('''<ANNOTATION_DOCUMENT><TIME_ORDER>
    ...   <TIME_SLOT TIME_SLOT_ID="t1" TIME_VALUE="500"/><TIME_SLOT TIME_SLOT_ID="t2" TIME_VALUE="900"/></TIME_ORDER>
    ...   <TIER TIER_ID="speech" PARTICIPANT="Ann"><ANNOTATION>
    ...   <ALIGNABLE_ANNOTATION ANNOTATION_ID="a1" TIME_SLOT_REF1="t1" TIME_SLOT_REF2="t2">
    ...   <ANNOTATION_VALUE>Yes</ANNOTATION_VALUE></ALIGNABLE_ANNOTATION></ANNOTATION></TIER></ANNOTATION_DOCUMENT>''')
    >>> [(tier.participant, tier.segments[0][:3]) for tier in read(Path("a.eaf"))]
    [('Ann', (0.5, 0.9, 'Yes'))]
    """
    try:
        root = ElementTree.fromstring(read_text(path).lstrip())
        if root.tag != "ANNOTATION_DOCUMENT":
            raise ValueError(f"it holds <{root.tag}>")
        return list(_tiers(root, _time_origin_ms(root, path)))
    except (ElementTree.ParseError, KeyError, OverflowError, ValueError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise FormatError(f"{path}: cannot be read as an ELAN file: {cause}") from error


def _time_origin_ms(root: ElementTree.Element, path: Path) -> int:
    """Where in the recording the times start. Of several media, it is the sound with this file's stem."""

    def rank(media: ElementTree.Element) -> tuple[bool, bool]:
        stem = PurePosixPath(unquote(media.get("MEDIA_URL", ""))).stem
        return stem == path.stem, media.get("MIME_TYPE", "").startswith("audio")

    media = max(root.iter("MEDIA_DESCRIPTOR"), key=rank, default=None)
    return 0 if media is None else int(media.get("TIME_ORIGIN", 0))


def _tiers(root: ElementTree.Element, origin_ms: int) -> Iterator[ElanTier]:
    times_s = {
        slot.attrib["TIME_SLOT_ID"]: (int(slot.attrib["TIME_VALUE"]) + origin_ms) / 1000
        for slot in root.iter("TIME_SLOT")
        if "TIME_VALUE" in slot.attrib
    }
    tiers = {tier.attrib["TIER_ID"]: tier for tier in root.iter("TIER")}
    lineages = {name: _lineage(name, tiers) for name in tiers}
    slots_of: dict[str, _Slots] = {}
    segments = {}
    for name in sorted(tiers, key=lambda name: len(lineages[name])):  # Parents first.
        texts: dict[_Slots, list[str]] = defaultdict(list)
        for annotation in tiers[name].iterfind("ANNOTATION/*"):
            own = annotation.attrib
            is_timed = annotation.tag == "ALIGNABLE_ANNOTATION"
            slots = (own["TIME_SLOT_REF1"], own["TIME_SLOT_REF2"]) if is_timed else slots_of[own["ANNOTATION_REF"]]
            slots_of[own["ANNOTATION_ID"]] = slots
            texts[slots].append(annotation.findtext("ANNOTATION_VALUE", "").strip())
        segments[name] = sorted(_between_times(texts, times_s))
        if texts and not segments[name] and len(lineages[name]) == 1:
            raise ValueError(f"tier {name!r} has no times")
    for name, lineage in lineages.items():
        participant = next(filter(None, (tiers[each].get("PARTICIPANT", "").strip() for each in lineage)), "")
        yield ElanTier(name, participant, tuple(lineage[1:]), segments[name])


def _lineage(name: str, tiers: Mapping[str, ElementTree.Element]) -> list[str]:
    """A tier's name, and those of the tiers above it."""
    lineage = {name: None}
    while parent := tiers[name].get("PARENT_REF"):
        if parent in lineage:
            raise ValueError(f"tier {parent!r} depends on itself")
        lineage[name := parent] = None
    return list(lineage)


def _between_times(texts: Mapping[_Slots, list[str]], times_s: Mapping[str, float]) -> Iterator[Segment]:
    """Make segments of annotations. Where a slot has no time, the annotations on both sides of it are joined."""
    from_untimed = {start: end for start, end in texts if start not in times_s}
    for (start, end), labels in texts.items():
        if start in times_s:
            labels = list(labels)
            while end in from_untimed:
                labels += texts[end, from_untimed[end]]
                end = from_untimed.pop(end)
            if end in times_s:
                yield Segment(times_s[start], times_s[end], " ".join(filter(None, labels)))
