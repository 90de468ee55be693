"""Word error rates."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

from pipeline.scoring.intervals import has_interval, share_interval
from pipeline.scoring.results import Confusion, Interval
from pipeline.words.corpus import Clip


class SpeakerErrors(NamedTuple):
    speaker: str | None
    error_rate: float
    errors: int
    clips: int


@dataclass(frozen=True)
class WordScores:
    """Rates are in percent. `curves` holds each part's mean error over the folds after each epoch."""

    error_rate: float
    interval: Interval | None
    errors: int
    clips: int
    method: str
    protocol: str
    protocol_description: str
    held_out: bool
    caveats: list[str]
    speakers: list[SpeakerErrors]
    classes: list[str]
    confusions: list[Confusion]
    stopping_epochs: list[int] = field(default_factory=list)
    curves: dict[str, list[float]] = field(default_factory=dict)

    @classmethod
    def of(cls, clips: Sequence[Clip], recognized: Sequence[str], **context: Any) -> "WordScores":
        totals = Counter(clip.speaker for clip in clips)
        errors = Counter(clip.speaker for clip, word in zip(clips, recognized, strict=True) if word != clip.word)
        speakers = [
            SpeakerErrors(speaker, 100 * errors[speaker] / total, errors[speaker], total)
            for speaker, total in sorted(totals.items(), key=lambda pair: pair[0] or "")
        ]
        pairs = Counter(zip((clip.word for clip in clips), recognized, strict=True))
        return cls(
            error_rate=100 * errors.total() / len(clips),
            interval=share_interval([errors[s] for s in totals], [*totals.values()]) if has_interval(totals) else None,
            errors=errors.total(),
            clips=len(clips),
            speakers=speakers,
            confusions=[Confusion(*pair, count) for pair, count in pairs.most_common()],
            **context,
        )

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {
            "interval": self.interval and self.interval._asdict(),
            "speakers": [row._asdict() for row in self.speakers],
            "confusions": [confusion._asdict() for confusion in self.confusions],
        }
