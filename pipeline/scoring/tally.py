"""Adds up frames and phones per speaker, and turns the sums into scores."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from pipeline.base.arrays import Floats, Ints
from pipeline.base.messages import counted, duration
from pipeline.base.phones import IGNORED, STATES_PER_PHONE
from pipeline.features.config import DEFAULT_FRONT_END
from pipeline.scoring import edits
from pipeline.scoring.edits import closest_reading
from pipeline.scoring.intervals import Interval, error_interval, has_interval, ratio_interval, share_interval
from pipeline.scoring.protocols import Edits, Protocol, count_edits
from pipeline.scoring.results import Confusion, Intervals, PhoneErrors, Scores, SpeakerFigures, UtteranceErrors
from pipeline.text.transcripts import Word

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
    """The summed cross-entropy of `log_posteriors` (frames, states) at the `states` (frames,) not IGNORED."""
    of_reference = log_posteriors[np.arange(len(states)), states][states != IGNORED]
    return -float(np.maximum(of_reference, LOG_POSTERIOR_FLOOR).sum(dtype=np.float64))


class Tally:
    """Running sums of frames and edits per speaker, from which `scores` are made.

    Frames may be added in blocks of any size; phones are added one utterance at a time.
    """

    def __init__(self, protocol: Protocol, frames_per_second: float = DEFAULT_FRONT_END.frames_per_second) -> None:
        self.protocol, self._frames_per_second = protocol, frames_per_second
        self._class_of_state = np.repeat(protocol.class_of_phone[: len(protocol.inventory.phones)], STATES_PER_PHONE)
        self._state_in_class = np.eye(len(protocol.classes), dtype=np.float32)[self._class_of_state]
        self._sums: defaultdict[str | None, Sums] = defaultdict(Counter)
        self._pairs: Counter[tuple[int, int]] = Counter()
        self._coverage: Sums = Counter()
        self._utterances: list[UtteranceErrors] = []
        self._names = dict(enumerate((*protocol.classes, *protocol.strays))) | {edits.GAP: None}

    def add_frames(self, speaker: str | None, log_posteriors: Floats, states: Ints) -> None:
        """Count a block of frames.

        `log_posteriors` is (frames, states); `states` is (frames,) and may hold IGNORED.
        """
        labelled = states != IGNORED
        log_posteriors, states = log_posteriors[labelled], states[labelled]
        best_classes = (np.exp(log_posteriors) @ self._state_in_class).argmax(axis=1)
        self._sums[speaker].update(
            frames=len(states),
            nats=summed_nats(log_posteriors, states),
            right_states=(log_posteriors.argmax(axis=1) == states).sum().item(),
            right_phones=(best_classes == self._class_of_state[states]).sum().item(),
        )

    def add_phones(self, speaker: str | None, reference: Ints, hypothesis: Ints, name: str = "") -> None:
        """Count the edits of one utterance. Both sequences hold one inventory index per phone token."""
        reference, hypothesis = map(self.protocol.scored_classes, (reference, hypothesis))
        self._add_edits(name, speaker, [(reference, hypothesis)], len(reference))

    def add_words(
        self, speaker: str | None, words: Sequence[Word], hypothesis: Ints, frame_count: int, name: str = ""
    ) -> None:
        """Count the fewest edits to any reading of the words, and the phones of each word's first reading."""
        silence, classes = self.protocol.inventory.silence, self.protocol.class_of_phone.tolist()
        readings = [[[classes[p] for p in each if p != silence] for each in word.reference] for word in words]
        stretches = closest_reading(readings, self.protocol.scored_classes(hypothesis[hypothesis != silence]))
        self._add_edits(name, speaker, stretches, sum(len(word[0]) for word in readings if word))
        self._coverage.update(words=len(words), unscored_words=readings.count([]), transcribed_frames=frame_count)

    def add_time(self, states: Ints) -> None:
        """Count an utterance's frames that are not silence, and those of them that have no reference."""
        speech = states // STATES_PER_PHONE != self.protocol.inventory.silence
        self._coverage.update(timed_frames=int(speech.sum()), unscored_frames=int(np.sum(states == IGNORED)))

    def _add_edits(self, name: str, speaker: str | None, stretches: Iterable[tuple[Ints, Ints]], phones: int) -> None:
        """Count an utterance of so many reference `phones`, from the reference and hypothesis of its stretches."""
        kinds, pairs = np.zeros(3, int), []
        for reference, hypothesis in stretches:
            kinds += count_edits(reference, hypothesis)[:3]
            pairs += edits.align(reference, hypothesis).tolist()
        counts = Edits._make([*kinds.tolist(), phones])
        self._sums[speaker].update(counts._asdict(), errors=counts.errors)
        self._pairs.update(map(tuple, pairs))
        said, heard = (tuple(self._names[pair[side]] for pair in pairs) for side in (0, 1))
        self._utterances.append(UtteranceErrors(name, speaker, counts.rate, *counts, said, heard))

    def add(self, other: Tally) -> None:
        """Add the sums of another tally to these."""
        for speaker, sums in other._sums.items():
            self._sums[speaker].update(sums)
        self._pairs.update(other._pairs)
        self._coverage.update(other._coverage)
        self._utterances += other._utterances

    def scores(self, *, held_out: bool | None, caveats: Sequence[str]) -> Scores:
        """Turn the sums into figures, with intervals over the speakers."""
        speakers = sorted(self._sums, key=lambda speaker: (speaker is None, speaker))
        by_speaker = {speaker: self._sums[speaker] for speaker in speakers}
        names, rules = self._names, self.protocol
        confusions = tuple(Confusion(names[a], names[b], tokens) for (a, b), tokens in self._pairs.most_common())
        manners = dict.fromkeys(rules.strays, "other") | dict(zip(rules.classes, rules.manners, strict=True))
        return Scores(
            **_figures(sum(by_speaker.values(), Counter())),
            intervals=Intervals(**{name: _interval(by_speaker, *rate) for name, rate in _RATES.items()}),
            protocol=self.protocol.name,
            protocol_description=self.protocol.description,
            **_unscored(self._coverage, self._frames_per_second),
            held_out=held_out,
            caveats=tuple(caveats),
            speakers=tuple(SpeakerFigures(**_figures(sums), speaker=who) for who, sums in by_speaker.items()),
            classes=(*rules.classes, *rules.strays),
            confusions=confusions,
            phones=_errors_by({phone: phone for phone in manners}, confusions),
            phone_classes=_errors_by(manners, confusions),
            utterances=tuple(sorted(self._utterances, key=lambda u: (-u.errors / max(u.reference_phones, 1), u.name))),
        )


def _figures(sums: Sums) -> dict[str, Any]:
    rates = {
        name: scale * sums[part] / sums[whole] if sums[whole] else None for name, (part, whole, scale) in _RATES.items()
    }
    return rates | {name: sums[name] for name in (*Edits._fields, "frames")}


def _unscored(sums: Sums, frames_per_second: float) -> dict[str, Any]:
    """The share of the speech that has no reference, and its description.

    Transcripts are counted in words and timed labels in frames. Each kind weighs as much as its frames.
    """
    frames = sums["unscored_frames"] + sums["transcribed_frames"] * sums["unscored_words"] / max(sums["words"], 1)
    counts = [f"{sums['unscored_words']:,} of {counted(sums['words'], 'transcribed word')}"] if sums["words"] else []
    if sums["timed_frames"]:
        part, whole = (duration(sums[key] / frames_per_second / 3600) for key in ("unscored_frames", "timed_frames"))
        counts.append(f"{part} of {whole} of {'other' if counts else 'timed'} speech")
    share = 100 * frames / max(sums["timed_frames"] + sums["transcribed_frames"], 1)
    return {"unscored_share": share, "unscored_description": " and ".join(counts) or "no speech"}


def _interval(by_speaker: Mapping[str | None, Sums], part: str, whole: str, scale: int) -> Interval | None:
    """The interval of one rate over the speakers that have it."""
    measured = {speaker: sums for speaker, sums in by_speaker.items() if sums[whole]}
    if not has_interval(measured):
        return None
    parts, wholes = np.array([(sums[part], sums[whole]) for sums in measured.values()]).T
    if scale == 1:
        return ratio_interval(parts, wholes, are_counts=False)
    return (error_interval if part == "errors" else share_interval)(parts, wholes)


def _errors_by(key: Mapping[str, str], confusions: Sequence[Confusion]) -> tuple[PhoneErrors, ...]:
    """Add up the confusions under each phone's `key`, highest rate first."""
    counts: defaultdict[str, Sums] = defaultdict(Counter)
    for reference, recognized, tokens in confusions:
        sums = counts[key[reference or str(recognized)]]
        sums["reference_phones" if reference else "insertions"] += tokens
        if reference and recognized != reference:
            sums["substitutions" if recognized else "deletions"] += tokens
    found = {name: Edits(*(sums[each] for each in Edits._fields)) for name, sums in counts.items()}
    rows = (PhoneErrors(name, each.rate, *each) for name, each in found.items())
    return tuple(sorted(rows, key=lambda row: (-(row.phone_error_rate or 0), row.name)))
