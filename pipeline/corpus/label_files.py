"""The kinds of label file, and what each holds."""

import math
import unicodedata
from collections import Counter
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from pathlib import Path

from pipeline.corpus.tiers import LabelTier
from pipeline.corpus.tracks import Track
from pipeline.errors import CorpusError
from pipeline.formats import ctm, htk, lab, ledger, textgrid, timit
from pipeline.formats.text import read_text
from pipeline.segments import Segment

KINDS = {
    ".mlf": "MLF",
    ".ctm": "CTM",
    ".textgrid": "TextGrid",
    ".phn": ".phn",
    ".lab": ".lab",
    ".txt": ".txt",
    ".wrd": ".wrd",
}
"""By suffix. Where a recording has several, the earlier kind wins."""

COLLECTIONS: dict[str, Callable[[Path], Mapping[str, list[Segment]]]] = {"MLF": htk.read_mlf, "CTM": ctm.read}
"""The kinds that hold the labels of many recordings."""


IN_MANIFEST = "the manifest's alignments"
"""The kind of phone times that a layout gives itself."""


def plain_name(name: str) -> str:
    """A name as it is matched. File systems differ in how they store accents, and a CTM cannot hold spaces."""
    return unicodedata.normalize("NFC", name).replace(" ", "_")


def kind_of(path: Path) -> str | None:
    name = path.name.lower()
    zipped = name.endswith(".gz")
    _, dot, suffix = name.removesuffix(".gz").rpartition(".")
    kind = KINDS.get(dot + suffix)
    return None if zipped and kind not in COLLECTIONS else kind


@dataclass(frozen=True, eq=False)
class LabelFile:
    """The labels of one recording or utterance: a whole file, or the entry `key` of a `collection`."""

    path: Path
    kind: str
    key: str = ""
    collection: Mapping[str, list[Segment]] | None = None

    def __str__(self) -> str:
        return f"{self.path}, {self.key}" if self.key else str(self.path)

    def read(self, sample_rate: int) -> list[LabelTier] | str:
        """The timed tiers, or the text of a plain transcript."""
        if self.collection is not None:
            return self._only_tier(self.collection[self.key], self.path if len(self.collection) > 1 else self.kind)
        if self.kind == "TextGrid":
            return self._textgrid_tiers()
        if self.kind == ".txt":
            return timit.strip_sample_numbers(read_text(self.path))
        if self.kind == ".lab":
            content = lab.read(self.path)
            return content if isinstance(content, str) else self._only_tier(content, self.kind)
        name = "phones" if self.kind == ".phn" else "words"
        return [LabelTier(name, self.kind, Track.of(str(self), timit.read_times(self.path, sample_rate)))]

    def silent_span(self, track: Track) -> tuple[float, float] | None:
        """The stretch in which a gap means silence. A CTM leaves pauses out; a TextGrid may end early."""
        if self.kind in ("CTM", IN_MANIFEST):
            return 0.0, math.inf
        return (track.start_s[0], track.end_s[-1]) if self.kind == "TextGrid" else None

    def has_unheard_blanks(self) -> bool:
        """Whether this began as a TextGrid of ours, which says `sil` for pauses and is blank between utterances."""
        return self.kind == "TextGrid" and ledger.standing(self.path).state in ("unedited", "edited")

    def check_coverage(self, track: Track, duration_s: float) -> None:
        """A `.phn` file counts samples, so it fits its audio only at the rate that it was made for."""
        end_s = track.end_s[-1]
        if self.kind == ".phn" and end_s < 0.6 * duration_s and duration_s - end_s > 1:
            raise CorpusError(
                f"the labels end at {end_s:.6g} s, but the audio lasts {duration_s:.6g} s; "
                "they may count samples at another rate"
            )

    def _only_tier(self, segments: list[Segment], family: Hashable) -> list[LabelTier]:
        return [LabelTier("", family, Track.of(str(self), segments))]

    def _textgrid_tiers(self) -> list[LabelTier]:
        tiers = textgrid.read(self.path).tiers
        uses = Counter(tier.name for tier in tiers)
        return [
            LabelTier(
                tier.name or f"tier {number}",
                (tier.name,) if uses[tier.name] == 1 else (self.path, number),
                Track.of(f"{self}, tier {tier.name!r}", htk.without_biphone_contexts(list(tier.segments))),
            )
            for number, tier in enumerate(tiers, 1)
        ]
