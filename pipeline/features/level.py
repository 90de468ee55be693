"""The level that each frame is measured against: that of the speech near it.

It is the power-weighted mean of the log powers nearby, so neither gain nor silence moves it. Sound that is far
louder than the talker at hand, such as another talker or a clap, has no say. Beeps and long room tone are put far
below their level, where a model hears silence.

The rule works on blocks of five frames and looks a bounded way to each side. So it needs no whole recording: on live
input it gives the levels of the frames so far.
"""

from typing import Any, NamedTuple

import numpy as np

from pipeline.base.arrays import Floats
from pipeline.base.compiled import compiled

DECIBEL = float(np.log(10) / 10)
"""In natural logs of power, which is what this module counts in."""

BLOCK_FRAMES = 5
LOWEST_POWER = 1e-7
"""The mean band power of about one 16-bit step: anything quieter is silence, not quiet speech."""

TURN_BLOCKS = 23
"""The shortest stretch that gets a level of its own."""
TURN_RANGE = 15 * DECIBEL
TURN_VOICED_BLOCKS, TURN_EDGE_BLOCKS = 5, 2
"""A turn has so many voiced blocks near its peak, and so many that rise and that fall, as a hum's do not."""
EDGE_BLOCKS, EDGE_HEIGHT = 4, 5 * DECIBEL
HOLD_BLOCKS, HOLD_RISE = 60, 6 * DECIBEL
"""A turn goes on this far through sound that is little louder, such as creak, a pause or a run of consonants."""
LEAST_DROP = 5 * DECIBEL
"""A turn that is not this much quieter than the speech around it shares its level, as the end of a sentence does."""
FAINTEST_TALKER = 48 * DECIBEL
SAME_TALKER, OTHER_TALKER = 10 * DECIBEL, 13 * DECIBEL
"""A sound's say in the level fades as it goes from the first to the second above the talker at hand."""

TONE_BANDS, TONE_RANGE, TONE_WAVER = 4, 25 * DECIBEL, 0.3 * DECIBEL
ROOM_BLOCKS, ROOM_RISE = 41, 4 * DECIBEL
TONE_DEPTH, ROOM_DEPTH = 60 * DECIBEL, 40 * DECIBEL

FAR = 1e4
"""Beyond every log power."""


class LevelRule(NamedTuple):
    """What the rule needs to know of a front end.

    Attributes:
        reach: How many blocks to each side have a say in a level.
        first, end, most_flux: Speech is voiced where the shape of bands `first` up to `end` changes by less than
            `most_flux` a frame. Harmonics hold still, and the noise of a breath or a room does not.
    """

    reach: int
    first: int
    end: int
    most_flux: float


def spectral_flux(log_power: Floats) -> Floats:
    """Return how much the shape of each frame differs from the one before; from (frames, bands) to (frames,)."""
    flux: Floats = _flux(np.ascontiguousarray(log_power, np.float32), 0, log_power.shape[1])
    return flux


def frame_levels(frame_power: Floats, log_power: Floats, rule: LevelRule) -> Floats:
    """Return each frame's log level, from its mean band power (frames,) and its log band powers (frames, bands)."""
    frame_power = np.maximum(frame_power, LOWEST_POWER, dtype=np.float64)
    measures = _measure_blocks(frame_power, np.log(frame_power), log_power, rule.first, rule.end)
    levels: Floats = _block_levels(measures, rule.reach, rule.most_flux)
    return levels.repeat(BLOCK_FRAMES)[: len(frame_power)]


@compiled("reassoc", "contract")
def _measure_blocks(power: Any, loudness: Any, log_power: Any, first: int, end: int) -> Any:
    """Return rows with a column per block, in the order in which `_block_levels` names them."""
    count = -(-len(power) // BLOCK_FRAMES)
    measures, frame_flux = np.zeros((7, count)), _flux(log_power, first, end)
    peak, weight, weighted, flux, voice, spectrum, strong_bands = measures
    for block in range(count):
        peak[block], trough = -FAR, FAR
        for place in range(block * BLOCK_FRAMES, (block + 1) * BLOCK_FRAMES):
            frame = min(place, len(power) - 1)
            peak[block], trough = max(peak[block], loudness[frame]), min(trough, loudness[frame])
            if place == frame:
                weight[block] += power[frame]
                weighted[block] += power[frame] * loudness[frame]
            flux[block] += frame_flux[frame] / BLOCK_FRAMES
            voice[block] += _mean(log_power[frame], first, end) / BLOCK_FRAMES
            spectrum[block] += _mean(log_power[frame], 0, log_power.shape[1]) / BLOCK_FRAMES
        bands, is_flat = log_power[block * BLOCK_FRAMES], peak[block] - trough < TONE_WAVER
        strong_bands[block] = (bands > bands.max() - TONE_RANGE).sum() if is_flat else FAR
    return measures


@compiled()
def _block_levels(measures: Any, reach: int, most_flux: float) -> Any:
    """Find the beeps, the voiced blocks and the turns, and give each block its level."""
    peak, weight, weighted, flux, voice, spectrum, strong_bands = measures
    count = len(peak)

    # Three blocks of a pure tone in a row, and the two that hold its clicks.
    is_tone = -_highest(-_highest(strong_bands, 1, FAR), 2, -FAR) <= TONE_BANDS
    lowest = -_highest(-_padded(voice, EDGE_BLOCKS // 2, FAR), EDGE_BLOCKS // 2, -FAR)
    rises, falls = voice - lowest[:count] > EDGE_HEIGHT, voice - lowest[EDGE_BLOCKS:] > EDGE_HEIGHT
    voiced_peak = np.where((flux < most_flux) & (rises | falls) & ~is_tone, peak, -FAR)
    loudest_voice = _highest(voiced_peak, reach, -FAR)
    voiced_peak = np.where(voiced_peak > loudest_voice - FAINTEST_TALKER, voiced_peak, -FAR)
    is_beep = is_tone & (loudest_voice > -FAR)
    main_talker = np.where(loudest_voice > -FAR, loudest_voice, FAR)
    turn = _turn_peaks(np.where(is_beep, -FAR, peak), voiced_peak, rises, falls)
    heard_at = np.where(is_beep, FAR, np.maximum(np.where(turn < FAR, turn, main_talker), peak))

    levels = np.empty(count)
    for block in range(count):
        near = slice(max(block - reach, 0), block + reach + 1)
        levels[block] = _level_of(main_talker[block], weight[near], weighted[near], heard_at[near])
        if turn[block] < main_talker[block] - SAME_TALKER:
            own = _level_of(turn[block], weight[near], weighted[near], heard_at[near])
            if own < levels[block] - LEAST_DROP:
                levels[block] = own

    background = _highest(-_highest(-spectrum, reach // 2, FAR), reach // 2, -FAR)
    is_room = _highest(spectrum, ROOM_BLOCKS // 2, -FAR) < background + ROOM_RISE
    room_peak = _highest(peak, ROOM_BLOCKS // 2, -FAR)
    for block in range(count):
        if is_beep[block] or is_room[block]:
            above = peak[block] + TONE_DEPTH if is_beep[block] else room_peak[block] + ROOM_DEPTH
            levels[block] = max(levels[block], above)
    return levels.astype(np.float32)


@compiled()
def _turn_peaks(peak: Any, voiced_peak: Any, rises: Any, falls: Any) -> Any:
    """Return per block the peak of the quietest stretch of speech that it lies in, or FAR.

    Since every stretch that holds the block is tried, a quiet turn gets its own peak right up to a loud one.
    """
    half = TURN_BLOCKS // 2
    tops = _highest(peak, half, FAR)
    for middle in range(half, len(peak) - half):
        voiced = rising = falling = 0
        for block in range(middle - half, middle + half + 1):
            if voiced_peak[block] > tops[middle] - TURN_RANGE:
                voiced, rising, falling = voiced + 1, rising + rises[block], falling + falls[block]
        if voiced < TURN_VOICED_BLOCKS or min(rising, falling) < TURN_EDGE_BLOCKS:
            tops[middle] = FAR
    turns = -_highest(-tops, half, -FAR)
    quietest, held = -_highest(-_highest(peak, half, -FAR), half, -FAR), turns.copy()
    for block in range(len(peak)):
        for turn in turns[max(block - HOLD_BLOCKS, 0) : block + HOLD_BLOCKS + 1]:
            if quietest[block] - HOLD_RISE <= turn < held[block]:
                held[block] = turn
    return held


@compiled("reassoc", "contract", "nnan", "nsz")
def _level_of(talker: float, weight: Any, weighted: Any, heard_at: Any) -> float:
    """Return the weighted mean of the blocks that are not heard far above the peak of the `talker`."""
    total, total_weight = LOWEST_POWER * np.log(LOWEST_POWER), LOWEST_POWER
    for block in range(len(weight)):
        say = min(max((talker + OTHER_TALKER - heard_at[block]) * (1 / (OTHER_TALKER - SAME_TALKER)), 0.0), 1.0)
        total += say * say * weighted[block]
        total_weight += say * say * weight[block]
    return float(total / total_weight)


@compiled()
def _padded(values: Any, reach: int, beyond: float) -> Any:
    padded = np.full(len(values) + 2 * reach, beyond)
    for index in range(len(values)):
        padded[reach + index] = values[index]
    return padded


@compiled()
def _highest(values: Any, reach: int, beyond: float) -> Any:
    """Return the maximum within `reach` of each value, where those past the ends count as `beyond`."""
    padded = _padded(values, reach, beyond)
    covered = 1
    while covered <= 2 * reach:
        shift = min(covered, 2 * reach + 1 - covered)
        for index in range(len(padded) - shift):
            padded[index] = max(padded[index], padded[index + shift])
        covered += shift
    return padded[: len(values)]


@compiled("reassoc", "contract")
def _flux(log_power: Any, first: int, end: int) -> Any:
    flux = np.zeros(len(log_power))
    for frame in range(1, len(log_power)):
        now, before = log_power[frame], log_power[frame - 1]
        gain = _mean(now, first, end) - _mean(before, first, end)
        for band in range(first, end):
            flux[frame] += abs(now[band] - before[band] - gain) / (end - first)
    return flux


@compiled("reassoc", "contract")
def _mean(values: Any, first: int, end: int) -> float:
    total = 0.0
    for value in values[first:end]:
        total += value
    return total / (end - first)
