"""Augmentation on Mel bands: changes of tempo and vocal tract, masks, rooms, noise and narrow channels."""

from collections.abc import Sequence

import numpy as np

from pipeline.base.arrays import Floats
from pipeline.features.config import FrontEndConfig
from pipeline.features.logmel import band_cosines, mel_filters, mel_power


def tempo_changes(factors: Floats, context: int) -> Floats:
    """Return matrices (factors, context, context): `change @ window` plays the window `factor` times as fast."""
    centre = context // 2
    return _interpolation(centre + factors[:, None] * (np.arange(context) - centre))


def frequency_warps(factors: Floats, config: FrontEndConfig) -> Floats:
    """Return matrices (factors, bands, bands): `frame @ warp` divides every frequency by `factor`."""
    sources = np.interp(factors[:, None] * config.centres_hz, config.centres_hz, np.arange(config.bands))
    return _interpolation(sources).transpose(0, 2, 1)


def band_masks(count: int, bands: int, widest: int, random: np.random.Generator) -> Floats:
    """Return rows (count, bands) of ones, each with a run of up to `widest` zeros."""
    widths = random.integers(min(widest, bands) + 1, size=(count, 1))
    offsets = np.arange(bands) - random.integers(bands - widths + 1)
    return np.asarray((offsets < 0) | (offsets >= widths), np.float32)


def _interpolation(sources: Floats) -> Floats:
    """Row `i` of each square matrix reads its input linearly at position `sources[..., i]`."""
    size = sources.shape[-1]
    distances = np.abs(np.clip(sources, 0, size - 1)[..., None] - np.arange(size))
    return np.asarray(np.maximum(1 - distances, 0), np.float32)


_NOISE_SECONDS = 20
_WINDOW_LEAKAGE = 4e-6
"""The share of a frame's mean band power that a Hamming window's edges spill into each distant FFT bin."""


def _from_db(decibels: Floats | float) -> Floats:
    return np.asarray(10 ** (decibels / 10), np.float32)


class Corrupter:
    """Simulates rooms, noise and channels on band powers (frames, bands).

    Each method draws its own settings, and may overwrite `power`.
    """

    def __init__(self, config: FrontEndConfig) -> None:
        filters, bands, self._frames_per_second = mel_filters(config), config.bands, config.frames_per_second
        self._bins = np.maximum(filters.sum(axis=0), 1)
        self._octaves = np.log2(config.centres_hz)
        self._shapes = band_cosines(bands, 5)[:, 1:] * np.sqrt(bands / 2, dtype=np.float32)
        samples = np.random.default_rng(0).standard_normal(config.sample_rate * _NOISE_SECONDS, np.float32)
        self._white_noise = mel_power([samples], config)

    def reverberate(self, power: Floats, random: np.random.Generator) -> Floats:
        """Add an exponential tail of 0.15 to 0.8 s, up to as strong as the direct sound."""
        import scipy.signal  # Slow to import.

        decay = float(_from_db(-60 / (random.uniform(0.15, 0.8) * self._frames_per_second)))
        tail = scipy.signal.lfilter([0, 1 - decay], [1, -decay], power, axis=0).astype(np.float32)
        white = _looped(self._white_noise, len(power), random)
        tail *= white * (_from_db(random.uniform(-15, 0)) / self._white_noise.mean(axis=0))
        return self._mix(power, tail, random)

    def add_noise(self, power: Floats, random: np.random.Generator) -> Floats:
        """Add steady noise of a random colour, 8 to 35 dB below the speech."""
        noise = _looped(self._white_noise, len(power), random) * self._colour(random, tilt_db=(-2, 8))
        return self._mix(power, _at_ratio(noise, power, random.uniform(8, 35)), random)

    def add_babble(self, power: Floats, talkers: Sequence[Floats], random: np.random.Generator) -> Floats:
        """Add other utterances, given as log-Mel frames, together 8 to 25 dB below the speech."""
        babble = np.zeros_like(power)
        for frames in talkers:
            babble = self._mix(babble, np.exp(_looped(frames, len(power), random)), random)
        return self._mix(power, _at_ratio(babble, power, random.uniform(8, 25)), random)

    def colour(self, power: Floats, random: np.random.Generator) -> Floats:
        """Change the microphone. The speech mean takes most of that out again, but not its effect on the floor."""
        power *= self._colour(random, tilt_db=(-2, 2))
        return power

    def narrow(self, power: Floats, random: np.random.Generator) -> Floats:
        """Apply a band-pass, mostly a telephone's, with the noise of a logarithmic quantizer."""
        low_hz = random.uniform(200, 400) if random.random() < 0.7 else 20
        high_hz = random.uniform(3200, 4000) if random.random() < 0.85 else random.uniform(4000, 7000)
        gain_db = np.minimum(self._octaves - np.log2(low_hz), 0) * random.uniform(12, 100)
        gain_db += np.minimum(np.log2(high_hz) - self._octaves, 0) * random.uniform(60, 400)
        power *= _from_db(gain_db)
        level = power.mean(axis=1, keepdims=True)
        in_band = self._bins * (self._octaves < np.log2(max(high_hz, 4000)))
        power += level * (in_band / in_band.mean() * _from_db(random.uniform(-55, -33)))
        power += level * random.standard_exponential(level.shape, np.float32) * (_WINDOW_LEAKAGE * self._bins)
        return power

    def _colour(self, random: np.random.Generator, tilt_db: tuple[float, float]) -> Floats:
        """Band gains that fall by `tilt_db` per octave, with a few smooth ripples."""
        tilt = -random.uniform(*tilt_db) * (self._octaves - self._octaves.mean())
        return _from_db(tilt + self._shapes @ random.normal(0, 2, self._shapes.shape[1]))

    def _mix(self, a: Floats, b: Floats, random: np.random.Generator) -> Floats:
        """Powers add only on average: phases agree or cancel, the more so the fewer bins a band has."""
        cross = np.sqrt(a * b)
        cross *= random.random(a.shape, np.float32) - 0.5
        cross *= np.minimum(3.8, 6 / np.sqrt(self._bins))
        cross += a
        cross += b
        return cross


def _looped(frames: Floats, length: int, random: np.random.Generator) -> Floats:
    return frames.take(np.arange(length) + random.integers(len(frames)), axis=0, mode="wrap")


def _at_ratio(noise: Floats, speech: Floats, ratio_db: float) -> Floats:
    noise *= speech.mean() / noise.mean() / _from_db(ratio_db)
    return noise
