"""Sounds that are no speech, for a word model to turn down."""

from collections.abc import Iterator

import numpy as np
from scipy import signal

RATE = 16000


def non_speech(takes: int, seed: int) -> Iterator[tuple[str, np.ndarray]]:
    """Yield `takes` of each kind with its name. Every other take lies in a quiet room."""
    random = np.random.default_rng(seed)
    for take in range(takes):
        time = np.arange(int(random.uniform(0.4, 2) * RATE)) / RATE
        white, mains, pitch = random.normal(size=len(time)), (50, 60)[take // 2 % 2], 2 ** random.uniform(7.5, 11.5)
        notes = 220 * 2 ** (random.integers(0, 24, 16) / 12)[(time / random.uniform(0.12, 0.4)).astype(int) % 16]
        tune = 2 * np.pi * np.cumsum(notes) / RATE
        clicks = np.zeros(len(time))
        clicks[random.integers(len(time), size=random.integers(1, 12))] = 1
        sounds = {
            "hum": sum(np.sin(2 * np.pi * mains * k * time) / k for k in range(1, 2 + take % 7)),
            "buzz": signal.sawtooth(2 * np.pi * 2 * mains * time),
            "noise": np.fft.irfft(np.fft.rfft(white) / np.arange(1, len(time) // 2 + 2) ** (take % 3 / 2)),
            "burst": signal.lfilter([1], [1, -random.uniform(0, 0.98)], white) * np.exp(-time * random.uniform(5, 40)),
            "beeps": np.sin(2 * np.pi * pitch * time) * (time * random.uniform(1, 5) % 1 < 0.5),
            "dial tones": np.sin(2 * np.pi * random.choice([697, 852]) * time) + np.sin(2 * np.pi * 1336 * time),
            "sweep": signal.chirp(time, pitch, time[-1], 2 ** random.uniform(7, 12)),
            "clicks": clicks,
            "melody": sum(np.sin(k * tune) / k for k in range(1, 2 + take % 5)),
            "silence": np.round(white / 2),
        }
        for kind, sound in sounds.items():
            sound = sound / np.abs(sound).max() * (1e-4 if kind == "silence" else 0.3)
            if take % 2:
                sound = np.pad(sound, RATE // 3)
                sound += random.normal(size=len(sound)) * np.abs(sound).max() * 10 ** -random.uniform(2, 3.5)
            yield kind, sound.astype(np.float32)
