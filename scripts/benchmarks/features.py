"""Features on one core with the audio in memory, in times real time, beside librosa and SciPy."""

import time
from collections.abc import Callable

import librosa
import numpy as np
import scipy.fft
from threadpoolctl import threadpool_limits
from workbench import LIBRISPEECH, save

from pipeline import audio
from pipeline.features.logmel import log_mel
from pipeline.model.model import Model

ROUNDS = 5
BLOCK_FRAMES = 256

front_end = Model.load().classifier.front_end
WINDOW = np.hamming(400).astype(np.float32)
CONTEXT_WINDOW = np.hamming(31).astype(np.float32)


def our_log_mel(samples: np.ndarray) -> np.ndarray:
    return log_mel([samples], front_end.config)


def our_context(samples: np.ndarray) -> None:
    windows = front_end.windows(our_log_mel(samples))
    for first in range(0, len(windows), BLOCK_FRAMES):
        front_end.features(windows[np.arange(first, min(first + BLOCK_FRAMES, len(windows)))])


def peer_log_mel(samples: np.ndarray) -> np.ndarray:
    power = librosa.feature.melspectrogram(
        y=samples, sr=16000, n_fft=512, win_length=400, hop_length=160, window=WINDOW, n_mels=40, htk=True, norm=None
    )
    return np.log(np.maximum(power, 1e-10)).T


def peer_context(samples: np.ndarray) -> None:
    frames = peer_log_mel(samples)
    padded = np.pad(frames - frames.mean(axis=0), ((15, 15), (0, 0)), mode="edge")
    windows = np.lib.stride_tricks.sliding_window_view(padded, 31, axis=0)
    features = scipy.fft.dct(windows * CONTEXT_WINDOW)[..., :16].transpose(0, 2, 1).reshape(len(frames), -1)
    front_end.normalization.apply_in_place(features)


def times_real_time(compute: Callable[[np.ndarray], object], recordings: list[np.ndarray]) -> float:
    began = time.perf_counter()
    for samples in recordings:
        compute(samples)
    return sum(map(len, recordings)) / audio.SAMPLE_RATE / (time.perf_counter() - began)


utterances = [audio.read(path) for path in audio.find_audio(LIBRISPEECH / "test")[::8]]
inputs = {"utterances": utterances, "one long recording": [np.concatenate(utterances)]}
contenders = (our_log_mel, peer_log_mel, our_context, peer_context)
result = {}
with threadpool_limits(1):
    for name, recordings in inputs.items():
        rounds = [[times_real_time(compute, recordings) for compute in contenders] for _ in range(ROUNDS)]
        result[name] = {
            compute.__name__: round(speed) for compute, speed in zip(contenders, np.median(rounds, axis=0), strict=True)
        }
save("features", result)
