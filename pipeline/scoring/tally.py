"""Adds up frames and phones per speaker, and turns the sums into scores."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pipeline.arrays import Floats, Ints
from pipeline.phones import IGNORED, STATES_PER_PHONE
from pipeline.scoring import edits
from pipeline.scoring.intervals import speaker_interval
from pipeline.scoring.protocols import Edits, Protocol
from pipeline.scoring.results import Confusion, Interval, Intervals, Scores, SpeakerFigures

LOG_POSTERIOR_FLOOR = float(np.log(1e-20))
"""Keeps the cross-entropy finite when the reference has a state that the model rules out."""

_RATES = {
    "cross_entropy": ("nats", "frames", 1),
    "state_accuracy": ("right_states", "frames", 100),
    "phone_accuracy": ("right_phones", "frames", 100),
    "phone_error_rate": ("errors", "reference_phones", 100),
}
"""Each rate's numerator, denominator and scale."""

Sums = Counter[str]


def summed_nats(log_posteriors: Floats, states: Ints) -> Any:
    """The cross-entropy of the frames that are not IGNORED."""
    of_reference = log_posteriors[np.arange(len(states)), states][states != IGNORED]
    return -float(np.maximum(of_reference, LOG_POSTERIOR_FLOOR).sum(dtype=np.float64))


class Tally:
    """Frames may be added in blocks of any size; phones are added one utterance at a time."""

    def __init__(self, protocol: Protocol) -> None:
        self.protocol = protocol
        self._class_of_state = np.repeat(protocol.class_of_phone, STATES_PER_PHONE)
        self._state_in_class = np.eye(len(protocol.classes), dtype=np.float32)[self._class_of_state]
        self._sums: defaultdict[str | None, Sums] = defaultdict(Counter)
        self._pairs: Counter[tuple[int, int]] = Counter()

    def add_frames(self, speaker: str | None, log_posteriors: Floats, states: Ints) -> None:
        """`log_posteriors` is (frames, states); `states` is (frames,) and may hold IGNORED."""
        labelled = states != IGNORED
        log_posteriors, states = log_posteriors[labelled], states[labelled]
        best_classes = (np.exp(log_posteriors) @ self._state_in_class).argmax(axis=1)
        self._sums[speaker].update(
            frames=len(states),
            nats=summed_nats(log_posteriors, states),
            right_states=(log_posteriors.argmax(axis=1) == states).sum().item(),
            right_phones=(best_classes == self._class_of_state[states]).sum().item(),
        )

    def add_phones(self, speaker: str | None, reference: Ints, hypothesis: Ints) -> None:
        """Both hold one inventory index per phone token."""
        counts = self.protocol.edits(reference, hypothesis)
        self._sums[speaker].update(counts._asdict(), errors=counts.errors)
        pairs = edits.align(self.protocol.scored_classes(reference), self.protocol.scored_classes(hypothesis))
        self._pairs.update(map(tuple, pairs.tolist()))

    def add(self, other: "Tally") -> None:
        for speaker, sums in other._sums.items():
            self._sums[speaker].update(sums)
        self._pairs.update(other._pairs)

    def scores(self, *, held_out: bool, caveats: Sequence[str]) -> Scores:
        speakers = sorted(self._sums, key=lambda speaker: (speaker is None, speaker))
        by_speaker = {speaker: self._sums[speaker] for speaker in speakers}
        names = dict(enumerate(self.protocol.classes)) | {edits.GAP: None}
        return Scores(
            **_figures(sum(by_speaker.values(), Counter())),
            intervals=Intervals(**{name: _interval(by_speaker, *rate) for name, rate in _RATES.items()}),
            protocol=self.protocol.name,
            protocol_description=self.protocol.description,
            held_out=held_out,
            caveats=tuple(caveats),
            speakers=tuple(SpeakerFigures(**_figures(sums), speaker=who) for who, sums in by_speaker.items()),
            classes=self.protocol.classes,
            confusions=tuple(
                Confusion(names[reference], names[recognized], tokens)
                for (reference, recognized), tokens in self._pairs.most_common()
            ),
        )


def _figures(sums: Sums) -> dict[str, Any]:
    rates = {
        name: scale * sums[part] / sums[whole] if sums[whole] else None for name, (part, whole, scale) in _RATES.items()
    }
    return rates | {name: sums[name] for name in (*Edits._fields, "frames")}


def _interval(by_speaker: Mapping[str | None, Sums], part: str, whole: str, scale: int) -> Interval | None:
    measured = {speaker: sums for speaker, sums in by_speaker.items() if sums[whole]}
    if len(measured.keys() - {None}) < 2:
        return None
    parts, wholes = np.array([(sums[part], sums[whole]) for sums in measured.values()]).T
    return speaker_interval(parts, wholes, scale)
