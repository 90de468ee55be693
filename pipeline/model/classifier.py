"""From log-Mel frames to state posteriors."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from pipeline.base.arrays import HOST, Device, Floats, Ints, to_host
from pipeline.base.errors import SettingError
from pipeline.base.phones import STATES_PER_PHONE
from pipeline.features.config import FrontEndConfig
from pipeline.features.front_end import FrontEnd, Normalization
from pipeline.features.paired import paired, release_rows
from pipeline.network.layers import Dropout, Residual
from pipeline.network.mlp import Arrays, Network, network_arrays, read_network

_BLOCK_POSITIONS = 512
_BLOCK_PER_MARGIN = 10
"""A block is at least so many times as long as its margins, which are computed twice."""
_LOWEST_ALIGNMENT_SCORE = -20.0
"""One odd frame, or a phone that training never met, must not decide a whole alignment."""


@dataclass(frozen=True)
class Classifier:
    """A front end and a network, which give state posteriors for log-Mel frames.

    `state_frames` counts each state's training frames. All is kept on the host, and computed on `device`.
    """

    front_end: FrontEnd
    network: Network
    state_frames: Ints
    device: Device = HOST

    def contents(self, *, half_precision: bool = False) -> tuple[Arrays, dict[str, Any]]:
        """Return the arrays and the description that a model file holds of it."""
        front_end = self.front_end
        assert front_end.normalization
        arrays = {
            "training_mean": front_end.training_mean,
            "feature_mean": front_end.normalization.mean,
            "feature_std": front_end.normalization.std,
            "state_frames": self.state_frames,
            **network_arrays(self.network, half_precision=half_precision),
        }
        return arrays, {"front_end": front_end.config.to_json(), "architecture": asdict(self.network.architecture)}

    @classmethod
    def of_contents(cls, arrays: Arrays, description: Mapping[str, Any]) -> Classifier:
        """Put it together from `contents`. Format version 1 varied only the bands and bases, which its arrays show."""
        settings = description.get("front_end") or {
            "bands": len(arrays["training_mean"]),
            "bases": len(arrays["context_basis"]),
        }
        try:
            config = FrontEndConfig.of_json(settings)
        except SettingError as error:
            raise ValueError(str(error)) from None
        normalization = Normalization(arrays["feature_mean"], arrays["feature_std"])
        front_end = FrontEnd(config, arrays["training_mean"], normalization)
        return cls(front_end, read_network(arrays, description["architecture"]), arrays["state_frames"])

    def on(self, device: Device) -> Classifier:
        return replace(self, front_end=replace(self.front_end, config=self.front_end.config.on(device)), device=device)

    @cached_property
    def _placed(self) -> tuple[FrontEnd, Network]:
        return self.front_end.on(self.device), self.network.on(self.device)

    @property
    def log_priors(self) -> Floats:
        """The log of each state's share of the training frames, or 0 for one without any, so that it never wins."""
        priors = np.where(self.state_frames > 0, self.state_frames / self.state_frames.sum(), 1)
        return np.log(priors, dtype=np.float32)

    def log_posteriors(self, frames: Floats) -> Iterator[Floats]:
        """Yield the log posteriors of one utterance, in blocks (frames, states)."""
        left = len(frames)
        for block in self._blocks(frames, Network.log_posteriors, self.network.architecture.stride):
            yield block[:left]
            left -= len(block)

    def latest_log_posteriors(self, frames: Floats, first: int, history: int) -> Floats:
        """Return the log posteriors of the frames from `first` on, for which the network sees `history` more."""
        front_end, network = self._placed
        stride = network.architecture.stride
        start = max(first - history, 0) // stride
        run = self._centres(len(frames))[None, start:]
        block = to_host(network.log_posteriors(front_end.features(front_end.windows(frames)[run])))
        return block[first - start * stride : len(frames) - start * stride]

    def hidden_features(self, frames: Floats) -> Iterator[Floats]:
        """Yield blocks of the output layer's inputs, with a row for every `stride`-th frame."""
        return self._blocks(frames, Network.hidden_features, 1)

    def layer_outputs(self, frames: Floats, layer: int | None = None) -> Iterator[Floats]:
        """Yield blocks (frames, units) of a hidden layer or block, counted from 1, or of the output layer's inputs."""
        ends = [end for end, each in enumerate(self.network.layers, 1) if isinstance(each, Dropout | Residual)]
        if layer is not None and not 1 <= layer <= len(ends):
            raise SettingError(f"The model has {len(ends)} hidden layers and blocks, so --layer cannot be {layer}.")

        def outputs(network: Network, x: Floats) -> Floats:
            for each in network.layers[: ends[layer - 1] if layer else -1]:
                x = each.forward(x, None)
            return x.reshape(-1, x.shape[-1])

        left = len(frames)
        for block in self._blocks(frames, outputs, 1):
            rows = block.repeat(self.network.architecture.stride, axis=0)[:left]
            left -= len(rows)
            yield rows

    def inputs(self, frames: Floats) -> Iterator[Floats]:
        """Yield the network's inputs for every frame, in blocks (frames, inputs)."""
        windows = self.front_end.windows(frames)
        for first in range(0, len(frames), _BLOCK_POSITIONS):
            yield self.front_end.features(windows[np.arange(first, min(first + _BLOCK_POSITIONS, len(frames)))])

    def blank_frame(self) -> Floats:
        """Return one frame of zeros, (1, bands), with which to try the shapes."""
        config = self.front_end.config
        frame = np.zeros((1, config.bands), np.float32)
        if source := config.source:
            return paired(frame, np.zeros((1, source.width), source.dtype), source.frames_per_row)
        return frame

    def _blocks(self, frames: Floats, outputs: Callable[[Network, Floats], Floats], rows: int) -> Iterator[Floats]:
        """Run the network over the frames in blocks. `outputs` gives that many `rows` per position."""
        if not len(frames):
            return
        front_end, network = self._placed
        windows = front_end.windows(frames)
        back, ahead = network.architecture.reach
        centres, size = self._centres(len(frames)), max(_BLOCK_POSITIONS, _BLOCK_PER_MARGIN * (back + ahead))
        for first in range(0, len(centres), size):
            lead = min(first, back)
            run = centres[None, first - lead : first + size + ahead]
            block = outputs(network, front_end.features(windows[run]))
            release_rows(frames)
            yield to_host(block[lead * rows : (lead + size) * rows])

    def _centres(self, frame_count: int) -> Ints:
        """Return the frame at the middle of each position."""
        stride = self.network.architecture.stride
        return self.device.put(np.minimum(np.arange(0, frame_count, stride) + stride // 2, frame_count - 1))

    def alignment_scores(self, log_posteriors: Floats, silence: int) -> Floats:
        """Return scaled log likelihoods. Silence counts as an average phone, or speech would spread into the pauses."""
        log_priors = self.log_priors
        log_priors.reshape(-1, STATES_PER_PHONE)[silence] = -np.log(len(log_priors))
        scores: Floats = np.maximum(log_posteriors, _LOWEST_ALIGNMENT_SCORE) - log_priors
        return scores


def sum_states(log_posteriors: Floats) -> Floats:
    """Sum log posteriors (frames, states) into posteriors (frames, phones)."""
    first, *others = (np.exp(log_posteriors[:, state::STATES_PER_PHONE]) for state in range(STATES_PER_PHONE))
    posteriors: Floats = sum(others, first)
    return posteriors
