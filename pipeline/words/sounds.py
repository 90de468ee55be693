"""Random sounds that are no speech, from which a word model learns what to turn down."""

import numpy as np

from pipeline.base.arrays import Floats, Ints

_SECONDS = (0.1, 1.2)
_PITCH_HZ = (40, 3600)
_MOST_PARTIALS = 40


def random_sound(sample_rate: int, random: np.random.Generator) -> Floats:
    """Make the samples (samples,) of a tone, a tune, noise or clicks: steady, fading or pulsed, and often in a room.

    >>> float(np.abs(random_sound(8000, np.random.default_rng(0))).max())
    1.0
    """
    time = np.arange(int(_log_uniform(_SECONDS, random) * sample_rate)) / sample_rate
    match random.choice(["tone", "noise", "clicks"], p=[0.6, 0.3, 0.1]):
        case "tone":
            sound = _tone(time, sample_rate, random)
        case "noise":
            sound = _coloured(random.normal(size=len(time)), random)
        case _:
            sound = _coloured(
                np.bincount(random.integers(len(time), size=random.integers(1, 20)), None, len(time)), random
            )
    sound = sound * _envelope(time, random)
    sound /= np.abs(sound).max()
    if random.random() < 0.6:
        sound = np.pad(sound, random.integers(sample_rate // 4, size=2))
        sound += _coloured(random.normal(size=len(sound)), random) * 10 ** -random.uniform(1.5, 3.5)
    return np.asarray(sound / np.abs(sound).max(), np.float32)


def _tone(time: Floats, sample_rate: int, random: np.random.Generator) -> Floats:
    """A pitch that holds, glides or steps from note to note, with its harmonics or with unrelated partials."""
    pitch = _log_uniform(_PITCH_HZ, random)
    notes = random.normal(0, 0.5, 16)[(time / random.uniform(0.08, 0.4)).astype(int)]
    octaves = [0 * time, 0 * time, random.normal(0, 2) * time / time[-1], notes][random.integers(4)]
    hertz = np.clip(pitch * 2**octaves, *_PITCH_HZ)
    ratios = np.arange(1.0, int(_log_uniform((1, _MOST_PARTIALS), random)) + 1)
    if random.random() < 0.25:
        ratios = np.append(1, random.uniform(1.1, 3, random.integers(1, 4)))
    gains = ratios[:, None] ** -random.uniform(0, 2) * (np.outer(ratios, hertz) < sample_rate / 2)
    phases = np.outer(ratios, 2 * np.pi * np.cumsum(hertz) / sample_rate) + 1
    tone: Floats = (gains * np.sin(phases.astype(np.float32))).sum(axis=0)
    return tone


def _coloured(sound: Floats | Ints, random: np.random.Generator) -> Floats:
    """Filter `sound` by a random slope and a few broad bumps, and give it unit power."""
    size = 1 << len(sound).bit_length()
    places = np.linspace(0, 1, size // 2 + 1)
    bumps_db = np.interp(places, np.linspace(0, 1, 8), random.normal(0, random.uniform(0, 10), 8))
    gains = 10 ** (bumps_db / 20) / (places + 0.01) ** random.uniform(-0.3, 1.3)
    filtered = np.fft.irfft(np.fft.rfft(sound, size) * gains)[: len(sound)]
    return np.asarray(filtered / filtered.std())


def _envelope(time: Floats, random: np.random.Generator) -> Floats:
    share = time / time[-1]
    steady, fading, swelling = np.ones_like(time), np.exp(-share * random.uniform(2, 12)), np.sin(np.pi * share)
    pulsed = 1e-4 + (time * random.uniform(2, 8) % 1 < random.uniform(0.3, 0.8))
    return np.asarray([steady, steady, fading, swelling, pulsed][random.integers(5)])


def _log_uniform(bounds: tuple[float, float], random: np.random.Generator) -> float:
    return float(np.exp(random.uniform(*np.log(bounds))))
