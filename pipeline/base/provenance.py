"""What a model was trained on, so that a score can say whether it is held out."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol


class Fingerprinted(Protocol):
    """An utterance or a clip, as far as it is needed to recognize it again."""

    @property
    def speaker(self) -> str | None: ...
    @property
    def fingerprint(self) -> int: ...
    @property
    def file_fingerprint(self) -> int: ...


def fingerprint_of(sha256: str) -> int:
    """The first 64 bits of a hexadecimal digest, as a signed integer."""
    return int.from_bytes(bytes.fromhex(sha256)[:8], signed=True)


@dataclass(frozen=True)
class SpeechRecord:
    """Identifies a body of speech by its speakers' names and by fingerprints, which survive the renaming of files.

    `corpora` lists the speakers under a key for their corpus. It is empty in models of format version 1.
    """

    speakers: list[str]
    fingerprints: list[int]
    file_fingerprints: list[int]
    hours: float
    corpora: dict[str, list[str]] = field(default_factory=dict)

    @classmethod
    def of(cls, speech: Sequence[Fingerprinted], hours: float) -> SpeechRecord:
        speakers = sorted({each.speaker for each in speech if each.speaker is not None})
        files = sorted({each.file_fingerprint for each in speech})
        return cls(speakers, [each.fingerprint for each in speech], files, hours)

    def __add__(self, other: SpeechRecord) -> SpeechRecord:
        """Join two records. Speech that both have counts once, and its hours are judged by its share of utterances."""
        speakers = sorted({*self.speakers, *other.speakers})
        files = list(dict.fromkeys(self.file_fingerprints + other.file_fingerprints))
        known = set(self.fingerprints)
        new = [each for each in other.fingerprints if each not in known]
        hours = other.hours * (len(new) / len(other.fingerprints) if other.fingerprints else 1)
        corpora = self.corpora | {
            key: sorted({*names, *self.corpora.get(key, ())}) for key, names in other.corpora.items()
        }
        return SpeechRecord(speakers, self.fingerprints + new, files, self.hours + hours, corpora)


@dataclass(frozen=True)
class Provenance:
    """How a phone model was made: the speech that trained and tuned it, its recipe and its learning curve.

    `has_closures` is set where the training labels kept stop closures apart, as TIMIT's do.
    """

    train: SpeechRecord
    dev: SpeechRecord
    has_closures: bool
    recipe: dict[str, Any]
    history: list[dict[str, float]]
