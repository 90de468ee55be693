"""Short stretches of a recording, for a page to play."""

import base64
import io

import numpy as np
import soundfile

from pipeline.audio import read
from pipeline.base.arrays import Floats
from pipeline.corpus.records import Utterance

_SAMPLE_RATE = 16000
_FEWEST_SAMPLES = 160


def samples_of(utterance: Utterance, start_s: float, end_s: float) -> Floats:
    """Read at least 10 ms of the utterance's channel at 16 kHz. The times are those of its recording."""
    recording = utterance.recording
    samples = read(recording.path, channel=recording.channel, start_s=start_s, end_s=end_s, sample_rate=_SAMPLE_RATE)
    return np.pad(samples, (0, max(_FEWEST_SAMPLES - len(samples), 0)))


def playable(samples: Floats) -> str:
    """Return the samples at a comfortable level, as a `data:` address."""
    sound = io.BytesIO()
    soundfile.write(sound, 0.9 * samples / max(np.abs(samples).max(), 1e-9), _SAMPLE_RATE, format="FLAC")
    return f"data:audio/flac;base64,{base64.b64encode(sound.getvalue()).decode()}"
