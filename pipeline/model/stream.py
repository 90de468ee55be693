"""Live recognition: the steps that a file goes through, repeated on the latest sound as more of it arrives.

Each pass measures the level and the speech mean anew, runs the network over the last seconds, and searches on from
where the path is settled. Only the path that lies some way behind the newest sound is kept. So what was first taken
for speech, such as the noise before the first word, is heard again beside what followed it.
"""

import math
from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from threadpoolctl import ThreadpoolController

from pipeline.audio import channel_index
from pipeline.audio.live import EvenBlocks
from pipeline.base.arrays import Floats, Ints
from pipeline.base.errors import SettingError
from pipeline.base.phones import PhoneSpans
from pipeline.base.segments import Segment
from pipeline.decode.viterbi import START, StatePath
from pipeline.features.context import MEAN_BLOCK_FRAMES
from pipeline.features.detection import is_steady
from pipeline.features.logmel import mel_power, relative_log_and_turns
from pipeline.model import inference
from pipeline.model.classifier import sum_states
from pipeline.model.model import Model

PASS_S = 0.2
"""The sound that arrives between two passes."""
LAG_S = 0.7
"""The path is settled up to this long before the newest sound. A phone waits for that and then for the next pass."""
UNSURE_LAG_S = 3.0
"""The lag while no talker is heard. Any sound is then as loud as speech, and only what follows can tell."""
HISTORY_S = 2.0
"""The most that the network sees of what is settled."""
LONGEST_S = 5.0
"""A longer pause is returned in parts, so that its posteriors do not pile up."""

_TRUSTED_REACH = 0.8
"""Beyond this share of the level's reach, too little of a turn may be left within it."""


class LivePhone(NamedTuple):
    """A phone that is settled.

    Attributes:
        start_s: Its start, in seconds from the start of the stream.
        end_s: Its end, likewise.
        label: The phone.
        confidence: The estimated probability that it is right.
        posteriors: Those of its frames, (frames, columns).
    """

    start_s: float
    end_s: float
    label: str
    confidence: float
    posteriors: Floats

    @property
    def segment(self) -> Segment:
        """The phone without its posteriors."""
        return Segment(self.start_s, self.end_s, self.label, self.confidence)


class _Settled(NamedTuple):
    """The path's nodes (frames,) and log posteriors (frames, states), from the last phone that was returned on.

    `first` is the frame at which they begin, and the first `returned` frames are that phone's.
    """

    first: int
    returned: int
    nodes: Ints
    log_posteriors: Floats

    @property
    def end(self) -> int:
        return self.first + len(self.nodes)


def require_log_mel(model: Model) -> None:
    """Refuse a model whose inputs come from an encoder or from the user's files."""
    if source := model.config.source:
        raise SettingError(
            f"Live speech needs a model of log-Mel frames, and this one takes {source}. "
            "Use the bundled model, or train a small one with this one as --teacher."
        )


class Stream:
    """Recognizes speech while it is spoken. `PhoneModel.stream` makes one, and describes the arguments."""

    def __init__(
        self, model: Model, sample_rate: int, per: inference.Unit, *, ipa: bool = False, channel: int | None = None
    ) -> None:
        require_log_mel(model)
        inference.columns(model, per)
        self._model, self._per, self._labels = model, per, inference.spellings(model, ipa)
        self._blocks = EvenBlocks(sample_rate, model.config.sample_rate, PASS_S, channel_index(channel))
        self._heard = _Heard(model)
        self._settled = _Settled(0, 0, np.empty(0, np.int32), np.empty((0, model.inventory.state_count), np.float32))
        self._ready: list[LivePhone] = []
        self._is_finished = False

    def feed(self, samples: ArrayLike) -> list[LivePhone]:
        """Take the next samples, (samples,) or (samples, channels), and return the phones that are now settled."""
        if self._is_finished:
            raise SettingError("This stream is finished. Make another with model.stream().")
        self._blocks.add(samples)
        for block in self._blocks.whole():
            self._heard.add(block)
            frames, has_talker = self._heard.frames()
            end = min(self._frames(self._blocks.taken_s - LAG_S), self._heard.end - 1)
            if has_talker:
                self._settle(frames, end)
            elif end - self._settled.end >= self._frames(UNSURE_LAG_S):
                self._settle(frames, end - self._frames(UNSURE_LAG_S / 2))
        ready, self._ready = self._ready, []
        return ready

    def finish(self) -> list[LivePhone]:
        """End the stream, and return the remaining phones."""
        if not self._is_finished:
            self._is_finished = True
            self._heard.add(self._blocks.rest())
            self._settle(self._heard.frames()[0], self._heard.end)
        ready, self._ready = self._ready, []
        return ready

    def phones_in(self, pieces: Iterable[ArrayLike]) -> Iterator[LivePhone]:
        """Feed all the pieces and finish, and yield each phone as soon as it is settled."""
        for piece in pieces:
            yield from self.feed(piece)
        yield from self.finish()

    def _frames(self, seconds: float) -> int:
        return round(seconds * self._model.config.frames_per_second)

    def _settle(self, frames: Floats, end: int) -> None:
        """Search all that is not settled, and settle the path up to the frame `end`."""
        settled, recognizer = self._settled, self._model.recognizer
        if end <= settled.end:
            return
        with _thread_pools().limit(limits=1, user_api="blas"):  # Further threads would spin between the passes.
            first = settled.end - self._heard.first
            log_posteriors = self._model.classifier.latest_log_posteriors(frames, first, self._frames(HISTORY_S))
        if is_steady(frames):
            nodes = np.full(len(log_posteriors), recognizer.in_silence)
        else:
            path = recognizer.search([log_posteriors], settled.nodes[-1] if len(settled.nodes) else START)
            nodes = path.nodes.repeat(np.diff(path.edges))
        nodes, log_posteriors = np.append(settled.nodes, nodes), np.vstack([settled.log_posteriors, log_posteriors])
        self._hand_over(settled._replace(nodes=nodes, log_posteriors=log_posteriors), end - settled.first)

    def _hand_over(self, best: _Settled, count: int) -> None:
        """Keep `count` frames of the best path, and make ready the phones that end within them."""
        recognizer, rate = self._model.recognizer, self._model.config.frames_per_second
        # Until the frame after a phone is kept too, the phone may yet go on.
        latest = count if self._is_finished else count - 1
        spans = self._spans(best, latest)
        phone_posteriors = sum_states(best.log_posteriors)
        confidences = recognizer.calibration.confidences(spans, inference.mean_posteriors(phone_posteriors, spans))
        phones, first, returned = [], 0, best.returned
        for start, end, phone, confidence in zip(*(each.tolist() for each in (*spans, confidences)), strict=True):
            if best.returned < end <= latest:
                end_s = self._blocks.taken_s if end == len(best.nodes) else (best.first + end) / rate
                rows = phone_posteriors[start:end] if self._per == "phone" else np.exp(best.log_posteriors[start:end])
                phones.append(LivePhone((best.first + start) / rate, end_s, self._labels[phone], confidence, rows))
                first, returned = start, end - start
        self._settled = _Settled(
            best.first + first, returned, best.nodes[first:count], best.log_posteriors[first:count]
        )
        self._ready += phones

    def _spans(self, best: _Settled, latest: int) -> PhoneSpans:
        """Return the phones of the path, cut where they were returned and a long one at `latest`."""
        recognizer, nodes = self._model.recognizer, best.nodes
        entered = np.flatnonzero(np.diff(nodes, prepend=START))
        spans = recognizer.phones_of(StatePath(nodes[entered], np.append(entered, len(nodes))))
        spans = (spans if best.first else recognizer.without_opening_click(spans)).with_runs_merged(recognizer.silence)
        edges = np.union1d(spans.start, [best.returned, len(nodes)])
        if latest - edges[edges <= latest][-1] >= self._frames(LONGEST_S):
            edges = np.union1d(edges, [latest])
        return PhoneSpans(edges[:-1], edges[1:], spans.phone[np.searchsorted(spans.end, edges[:-1], "right")])


class _Heard:
    """The band powers of the latest sound, from the frame `first` on: as much as the level and the mean look back."""

    def __init__(self, model: Model) -> None:
        from pipeline.features.level import BLOCK_FRAMES  # Numba is slow to import.

        config = self._config = model.config
        self.first = 0
        self._power: Floats = np.empty((0, config.bands), np.float32)
        self._samples: Floats = np.empty(0, np.float32)
        self._samples_first = 0
        self._kept = math.ceil(
            (max(config.level_reach_s, config.mean_reach_s, HISTORY_S) + 2) * config.frames_per_second
        )
        # Blocks and positions then lie where they would in a file.
        self._grid = math.lcm(BLOCK_FRAMES, MEAN_BLOCK_FRAMES, model.classifier.network.architecture.stride)

    @property
    def end(self) -> int:
        return self.first + len(self._power)

    def add(self, block: Floats) -> None:
        """Add samples. The last frames, whose windows reached past the end, are computed again."""
        config, samples = self._config, np.append(self._samples, block)
        edge = math.ceil(config.lead / config.step) + 1
        skipped = edge if self._samples_first else 0
        before = self._power[: self._samples_first + skipped - self.first]
        power = np.vstack([before, mel_power([samples], config)[skipped:]])
        done = max(len(samples) // config.step - 2 * edge, 0)
        self._samples, self._samples_first = samples[done * config.step :], self._samples_first + done
        dropped = max(len(power) - self._kept, 0) // self._grid * self._grid
        self._power, self.first = power[dropped:], self.first + dropped

    def frames(self) -> tuple[Floats, bool]:
        """Return the log-Mel frames that a file of this sound would have, and whether a talker sets the last levels."""
        config = self._config
        frames, turns = relative_log_and_turns(self._power.copy(), config)
        return frames, bool(
            (len(frames) - turns < _TRUSTED_REACH * config.level_reach_s * config.frames_per_second).any()
        )


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()
