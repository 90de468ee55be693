"""From log-Mel frames to state posteriors."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pipeline.arrays import Floats, Ints
from pipeline.features.front_end import FrontEnd
from pipeline.network.mlp import Network
from pipeline.phones import STATES_PER_PHONE

_BLOCK_POSITIONS = 512
_LOWEST_ALIGNMENT_SCORE = -20.0
"""One odd frame, or a phone that training never met, must not decide a whole alignment."""


@dataclass(frozen=True)
class Classifier:
    """`state_frames` counts each state's training frames."""

    front_end: FrontEnd
    network: Network
    state_frames: Ints

    @property
    def log_priors(self) -> Floats:
        """A state without training frames gets 0, so that dividing by its prior never makes it win."""
        priors = np.where(self.state_frames > 0, self.state_frames / self.state_frames.sum(), 1)
        return np.log(priors, dtype=np.float32)

    def log_posteriors(self, frames: Floats) -> Iterator[Floats]:
        """Blocks of (frames, states) for one utterance."""
        if not len(frames):
            return
        windows = self.front_end.windows(frames)
        architecture = self.network.architecture
        stride, margin = architecture.stride, sum(architecture.stack)
        centres = np.minimum(np.arange(0, len(frames), stride) + stride // 2, len(frames) - 1)
        for first in range(0, len(centres), _BLOCK_POSITIONS):
            lead = min(first, margin)
            run = centres[None, first - lead : first + _BLOCK_POSITIONS + margin]
            block = self.network.log_posteriors(self.front_end.features(windows[run]))
            yield block[lead * stride :][: min(_BLOCK_POSITIONS * stride, len(frames) - first * stride)]

    def alignment_scores(self, log_posteriors: Floats, silence: int) -> Floats:
        """Scaled log likelihoods. Silence counts as an average phone, or speech would spread into the pauses."""
        log_priors = self.log_priors
        log_priors.reshape(-1, STATES_PER_PHONE)[silence] = -np.log(len(log_priors))
        scores: Floats = np.maximum(log_posteriors, _LOWEST_ALIGNMENT_SCORE) - log_priors
        return scores
