"""Copies of a LibriSpeech part through a telephone channel and with babble, made on the samples."""

from pathlib import Path

import numpy as np
import scipy.signal
import soundfile
import soxr
from workbench import LIBRISPEECH, SCRATCH, prepared

from pipeline import audio

BABBLE_TALKERS = 6
BABBLE_SNR_DB = 15


def telephone(samples: np.ndarray, path: Path, _talkers: list[np.ndarray]) -> None:
    """300 to 3400 Hz (Butterworth, order 6, run both ways), 8 kHz, µ-law."""
    band = scipy.signal.butter(6, (300, 3400), "bandpass", fs=8000, output="sos")
    narrow = scipy.signal.sosfiltfilt(band, soxr.resample(samples, audio.SAMPLE_RATE, 8000))
    soundfile.write(path, narrow.clip(-1, 1), 8000, "ULAW")


def babble(samples: np.ndarray, path: Path, talkers: list[np.ndarray]) -> None:
    """Equally loud utterances of other speakers of the same part, none of whom the model has heard."""
    noise = sum(np.resize(talker, len(samples)) / talker.std() for talker in talkers)
    noisy = samples + noise * samples.std() / noise.std() * 10 ** (-BABBLE_SNR_DB / 20)
    soundfile.write(path, noisy, audio.SAMPLE_RATE, "FLOAT")


def degraded_store(split: str, channel) -> Path:
    corpus = SCRATCH / f"{split}-{channel.__name__}-audio"
    if not corpus.exists():
        random = np.random.default_rng(0)
        recordings = {path: audio.read(path) for path in audio.find_audio(LIBRISPEECH / split)}
        for path, samples in recordings.items():
            others = [other for other in recordings if other.parents[1] != path.parents[1]]
            talkers = [recordings[others[number]] for number in random.choice(len(others), BABBLE_TALKERS)]
            copy = corpus / path.relative_to(LIBRISPEECH / split).with_suffix(".wav")
            copy.parent.mkdir(parents=True, exist_ok=True)
            channel(samples, copy, talkers)
    return prepared(corpus, f"{split}-{channel.__name__}", split)
