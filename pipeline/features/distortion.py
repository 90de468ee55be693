"""Distortions of samples: rooms, noises, other talkers, microphones, telephones and codecs. None shifts the time."""

import io
from collections.abc import Sequence

import numpy as np
import scipy.fft
import soundfile
import soxr

from pipeline.base.arrays import Floats
from pipeline.features import noises as synthetic

_TELEPHONE_RATE = 8000
_CODEC_BLOCK = 1 << 16
"""libsndfile's Vorbis encoder keeps a whole block on the stack."""


def distorted(
    samples: Floats, rate: int, noises: Sequence[Floats], talkers: Sequence[Floats], random: np.random.Generator
) -> Floats:
    """Return the speech as it might have been recorded elsewhere, with as many samples and a peak of at most 1.

    Args:
        samples: Mono speech, (samples,).
        rate: That of all the sounds, in Hz.
        noises: Recordings without speech, which may be mixed in. Synthetic noises need none.
        talkers: Other speech, of which babble is made.
        random: Decides which distortions apply, and how strongly.

    >>> distorted(np.ones(1600, np.float32), 16000, [], [], np.random.default_rng(0)).shape
    (1600,)
    """
    length = len(samples)
    if random.random() < 0.25:
        samples = in_room(samples, rate, random)
    if talkers and random.random() < 0.25:
        chosen = random.integers(len(talkers), size=random.integers(2, 8))
        babble = np.sum([_at_unit_power(_looped(talkers[each], length, random)) for each in chosen], axis=0)
        samples = mixed(samples, babble, random.uniform(9, 25))
    if noises and random.random() < 0.25:
        noise = noises[int(random.integers(len(noises)))]
        samples = mixed(samples, _looped(noise, length, random), random.uniform(5, 28))
    if random.random() < 0.25:
        samples = mixed(samples, synthetic.coloured_noise(length, rate, random), random.uniform(7, 35))
    if random.random() < 0.12:
        sound = (synthetic.hum, synthetic.melody, synthetic.clicks)[random.integers(3)]
        samples = mixed(samples, sound(length, rate, random), random.uniform(8, 30))
    if random.random() < 0.6:
        samples = through_microphone(samples, rate, random)
    samples = _at_full_scale(samples)
    if random.random() < 0.06:
        samples = np.clip(samples * np.float32(random.uniform(1.5, 6)), -1, 1)
    if random.random() < 0.2:
        samples = by_telephone(samples, rate, random)
    elif random.random() < 0.05:
        samples = _coded(samples, rate, "OGG", "VORBIS", random.uniform(0.8, 1))
    if random.random() < 0.06:
        samples = gated(samples, rate, random)
    return _at_full_scale(samples)


def mixed(speech: Floats, noise: Floats, ratio_db: float) -> Floats:
    """Add `noise` so many decibels below the mean power of the speech."""
    return speech + _at_unit_power(noise) * np.float32(np.sqrt(np.mean(speech**2)) * 10 ** (-ratio_db / 20))


def in_room(samples: Floats, rate: int, random: np.random.Generator) -> Floats:
    """Add early reflections and a tail of 0.15 to 0.9 s to the direct sound, which stays where it is."""
    length = int(rate * random.uniform(0.15, 0.9))
    response = synthetic.coloured_noise(length, rate, random) if random.random() < 0.3 else None
    response = _at_unit_power(random.standard_normal(length, np.float32) if response is None else response)
    response[random.integers(rate // 25, size=8)] *= 8
    response *= np.logspace(0, -3, length, dtype=np.float32)
    response[: int(rate * random.uniform(0.002, 0.015))] = 0
    response *= 10 ** (random.uniform(-14, 3) / 20) / np.linalg.norm(response)
    response[0] = 1
    size = scipy.fft.next_fast_len(len(samples) + length, real=True)
    return scipy.fft.irfft(scipy.fft.rfft(samples, size) * scipy.fft.rfft(response, size), size)[: len(samples)]


def through_microphone(samples: Floats, rate: int, random: np.random.Generator) -> Floats:
    """Colour the sound, and sometimes cut off its bass or its treble."""
    hz = np.geomspace(20, rate / 2, 200)
    low_hz = random.uniform(60, 350) if random.random() < 0.3 else 20
    high_hz = random.uniform(4000, 7500) if random.random() < 0.15 else rate
    gains_db = synthetic.colour_db(hz, random.uniform(-2, 2), 2.5, random) + _band_db(hz, low_hz, high_hz, random)
    return _filtered(samples, rate, hz, gains_db)


def by_telephone(samples: Floats, rate: int, random: np.random.Generator) -> Floats:
    """Pass the sound at 8 kHz, mostly through a telephone's band, and then through µ-law or the GSM codec."""
    narrow = soxr.resample(samples, rate, _TELEPHONE_RATE)
    if not len(narrow):
        return samples
    if random.random() < 0.75:
        hz = np.geomspace(20, _TELEPHONE_RATE / 2, 200)
        band_db = _band_db(hz, random.uniform(200, 400), random.uniform(3200, 3700), random)
        narrow = _filtered(narrow, _TELEPHONE_RATE, hz, band_db)
    narrow = _at_full_scale(narrow) * np.float32(random.uniform(0.1, 0.9))
    codec = "GSM610" if random.random() < 0.2 else "ULAW"
    wide = soxr.resample(_coded(narrow, _TELEPHONE_RATE, "WAV", codec), _TELEPHONE_RATE, rate)[: len(samples)]
    return np.pad(wide, (0, len(samples) - len(wide)))


def gated(samples: Floats, rate: int, random: np.random.Generator) -> Floats:
    """Turn the quiet stretches into digital silence, as a noise gate or an editor does."""
    step = rate // 50
    peaks = np.maximum.reduceat(np.abs(samples), np.arange(0, len(samples), step))
    is_loud = peaks > peaks.max() * 10 ** (-random.uniform(28, 40) / 20)
    is_open = np.convolve(is_loud, np.ones(9))[3 : 3 + len(peaks)] > 0
    return samples * is_open.repeat(step)[: len(samples)]


def _band_db(hz: Floats, low_hz: float, high_hz: float, random: np.random.Generator) -> Floats:
    below, above = np.minimum(np.log2(hz / low_hz), 0), np.minimum(np.log2(high_hz / hz), 0)
    return np.asarray(below * random.uniform(12, 60) + above * random.uniform(40, 300))


def _filtered(samples: Floats, rate: int, hz: Floats, gains_db: Floats) -> Floats:
    """Apply gains at some frequencies with zero phase."""
    size = scipy.fft.next_fast_len(len(samples) + rate // 20, real=True)
    gains = np.interp(scipy.fft.rfftfreq(size, 1 / rate), hz, 10 ** (gains_db / 20)).astype(np.float32)
    return scipy.fft.irfft(scipy.fft.rfft(samples, size) * gains, size)[: len(samples)]


def _coded(samples: Floats, rate: int, container: str, codec: str, compression: float | None = None) -> Floats:
    file = io.BytesIO()
    with soundfile.SoundFile(file, "w", rate, 1, codec, format=container, compression_level=compression) as sound:
        for start in range(0, len(samples), _CODEC_BLOCK):
            sound.write(samples[start : start + _CODEC_BLOCK])
    file.seek(0)
    return np.asarray(soundfile.read(file, len(samples), dtype="float32", fill_value=0)[0])


def _looped(sound: Floats, length: int, random: np.random.Generator) -> Floats:
    rest = sound[random.integers(len(sound)) :][:length]
    return np.concatenate([rest, np.resize(sound[: length - len(rest)], length - len(rest))])


def _at_unit_power(sound: Floats) -> Floats:
    return sound / np.float32(max(np.sqrt(np.mean(sound**2)), 1e-12))


def _at_full_scale(sound: Floats) -> Floats:
    return sound / np.float32(max(np.abs(sound).max(), 1e-12))
