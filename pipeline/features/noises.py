"""Sounds that are not speech: coloured noise, hum, melodies and clicks.

Each function takes a number of samples, their rate in Hz and a generator, and draws its own settings.
"""

import numpy as np

from pipeline.base.arrays import Floats

_PERIOD_SAMPLES = 512


def colour_db(hz: Floats, tilt_db: float, ripple_db: float, random: np.random.Generator) -> Floats:
    """Return gains at these frequencies that fall by `tilt_db` per octave, with smooth random ripples."""
    octaves = np.arange(-4, 4.5, 0.5)
    gains = random.normal(0, ripple_db, len(octaves)) - tilt_db * octaves
    return np.asarray(np.interp(hz, 1000 * 2**octaves, gains), np.float32)


def coloured_noise(length: int, rate: int, random: np.random.Generator) -> Floats:
    """Steady noise, from hiss to rumble."""
    import scipy.fft  # Slow to import.

    size = scipy.fft.next_fast_len(length + 1, real=True)
    hz = scipy.fft.rfftfreq(size, 1 / rate)
    spectrum = random.standard_normal(2 * len(hz), np.float32).view(np.complex64)
    return scipy.fft.irfft(spectrum * 10 ** (colour_db(hz, random.uniform(-2, 8), 3, random) / 20), size)[:length]


def hum(length: int, rate: int, random: np.random.Generator) -> Floats:
    """The hum of the mains or of a motor."""
    hz = random.choice([50, 60, 100, 120, random.uniform(40, 400)])
    return _tone(np.full(length, hz / rate), random)


def melody(length: int, rate: int, random: np.random.Generator) -> Floats:
    """One to three instruments, which play held or plucked notes with rests."""
    tune = np.zeros(length, np.float32)
    for _ in range(random.integers(1, 4)):
        note_samples = int(rate * random.uniform(0.1, 0.7))
        count, time = length // note_samples + 1, np.linspace(0, 1, note_samples, dtype=np.float32)
        hz = random.uniform(100, 700) * 2 ** (random.integers(13, size=count) / 12)
        envelope = np.minimum(np.minimum(time, 1 - time) * random.uniform(5, 100), 1)
        envelope *= np.exp(-random.uniform(0, 4) * time)
        loudness = np.outer(random.random(count) < 0.9, envelope).reshape(-1)[:length]
        tune += loudness * _tone((hz / rate).repeat(note_samples)[:length], random)
    return tune


def clicks(length: int, rate: int, random: np.random.Generator) -> Floats:
    """Clicks and knocks, such as a keyboard's."""
    loudness = np.zeros(length, np.float32)
    decay = np.exp(-np.linspace(0, 6, int(rate * random.uniform(0.003, 0.1))))
    for start in random.integers(length, size=int(length / rate * random.uniform(0.3, 6)) + 1):
        loudness[start : start + len(decay)] += random.uniform(0.2, 1) * decay[: length - start]
    return loudness * coloured_noise(length, rate, random)


def _tone(cycles_per_sample: Floats, random: np.random.Generator) -> Floats:
    """Play one period of random harmonics at a pitch that may change."""
    harmonics = np.arange(1, min(int(random.integers(1, 25)), max(int(0.5 / cycles_per_sample.max()), 1)) + 1)
    strengths = random.uniform(0.2, 1, len(harmonics)) / harmonics ** random.uniform(0.5, 2)
    period = strengths @ np.sin(np.outer(harmonics, np.linspace(0, 2 * np.pi, _PERIOD_SAMPLES, endpoint=False)))
    places = (_PERIOD_SAMPLES * np.cumsum(cycles_per_sample)).astype(np.int64)
    return np.asarray(period, np.float32)[places % _PERIOD_SAMPLES]
