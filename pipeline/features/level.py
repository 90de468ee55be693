"""The level that each frame is measured against: that of the speech near it.

It is the power-weighted mean of the log powers nearby, so neither gain nor silence moves it. Sound that is far
louder than the talker at hand, such as another talker or a clap, has no say. Beeps and long room tone are put far
below their level, where a model hears silence.

The rule works on blocks of five frames and looks a bounded way to each side. So it needs no whole recording: on live
input it gives the levels of the frames so far.
"""

from typing import Any, NamedTuple

import numpy as np

from pipeline.base.arrays import Floats, Ints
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

_LOWEST_WEIGHTED = LOWEST_POWER * float(np.log(LOWEST_POWER))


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


class Levels(NamedTuple):
    """Each frame's log level, (frames,), and the frames at the middle of a talker's turn, on which levels rest."""

    levels: Floats
    turn_frames: Ints


def spectral_flux(log_power: Floats) -> Floats:
    """Return how much the shape of each frame differs from the one before; from (frames, bands) to (frames,)."""
    log_power = np.ascontiguousarray(log_power, np.float32)
    return np.array([_flux(log_power, frame, 0, log_power.shape[1]) for frame in range(len(log_power))])


def frame_levels(frame_power: Floats, log_power: Floats, rule: LevelRule) -> Levels:
    """Measure the levels from the frames' mean band powers (frames,) and their log band powers (frames, bands)."""
    power, reach = np.maximum(frame_power, LOWEST_POWER, dtype=np.float64), rule.reach
    measures = np.zeros((7, -(-len(power) // BLOCK_FRAMES)))
    _measure_blocks(power, np.log(power), log_power, rule.first, rule.end, measures)
    peak, weight, weighted, flux, voice, spectrum, strong_bands = measures

    # Three blocks of a pure tone in a row, and the two that hold its clicks.
    is_tone = _lowest(_highest(strong_bands, 1, FAR), 2, FAR) <= TONE_BANDS
    padding = np.full(EDGE_BLOCKS // 2, FAR)
    lowest = _lowest(np.concatenate([padding, voice, padding]), EDGE_BLOCKS // 2, FAR)
    rises, falls = voice - lowest[: len(voice)] > EDGE_HEIGHT, voice - lowest[EDGE_BLOCKS:] > EDGE_HEIGHT
    voiced_peak = np.where((flux < rule.most_flux) & (rises | falls) & ~is_tone, peak, -FAR)
    loudest_voice = _highest(voiced_peak, reach, -FAR)
    voiced_peak[voiced_peak <= loudest_voice - FAINTEST_TALKER] = -FAR
    is_beep = is_tone & (loudest_voice > -FAR)

    main_talker = np.where(loudest_voice > -FAR, loudest_voice, FAR)
    talk_peak = np.where(is_beep, -FAR, peak)
    tops = _highest(talk_peak, TURN_BLOCKS // 2, FAR)
    _drop_unvoiced(tops, voiced_peak, rises, falls)
    turn = _turn_peaks(talk_peak, tops)
    heard_at = np.where(is_beep, FAR, np.maximum(np.where(turn < FAR, turn, main_talker), peak))
    levels = np.empty(len(peak))
    _fill_levels(main_talker, turn, weight, weighted, heard_at, reach, levels)

    background = _highest(_lowest(spectrum, reach // 2, -FAR), reach // 2, -FAR)
    is_room = _highest(spectrum, ROOM_BLOCKS // 2, -FAR) < background + ROOM_RISE
    over_room = np.where(is_room, _highest(peak, ROOM_BLOCKS // 2, -FAR) + ROOM_DEPTH, -FAR)
    levels = np.maximum(levels, np.where(is_beep, peak + TONE_DEPTH, over_room))
    turn_frames = np.flatnonzero(tops < FAR) * BLOCK_FRAMES
    return Levels(levels.astype(np.float32).repeat(BLOCK_FRAMES)[: len(power)], turn_frames)


def _turn_peaks(peak: Floats, tops: Floats) -> Floats:
    """Return per block the peak of the quietest stretch of speech that it lies in, or FAR.

    `tops` has the peak of each stretch of speech at its middle. Since every stretch that holds the block is tried,
    a quiet turn gets its own peak right up to a loud one.
    """
    half = TURN_BLOCKS // 2
    turns = _lowest(tops, half, FAR)
    held = turns.copy()
    _hold(turns, _lowest(_highest(peak, half, -FAR), half, FAR), held)
    return held


def _highest(values: Floats, reach: int, beyond: float) -> Floats:
    """Return the maximum within `reach` of each value, where those past the ends count as `beyond`."""
    padded = np.full(len(values) + 2 * reach, beyond)
    padded[reach : reach + len(values)] = values
    _spread_maxima(padded, 2 * reach + 1)
    return padded[: len(values)]


def _lowest(values: Floats, reach: int, beyond: float) -> Floats:
    return -_highest(-values, reach, -beyond)


# The kernels keep to scalar loops over arrays that they are given, which Numba compiles several times faster.


@compiled("reassoc", "contract")
def _measure_blocks(power: Any, loudness: Any, log_power: Any, first: int, end: int, measures: Any) -> None:
    """Fill a column per block, with the rows that `frame_levels` names."""
    bands = log_power.shape[1]
    for block in range(measures.shape[1]):
        peak, trough, start = -FAR, FAR, block * BLOCK_FRAMES
        for place in range(start, start + BLOCK_FRAMES):
            frame = min(place, len(power) - 1)
            peak, trough = max(peak, loudness[frame]), min(trough, loudness[frame])
            if place == frame:
                measures[1, block] += power[frame]
                measures[2, block] += power[frame] * loudness[frame]
            measures[3, block] += _flux(log_power, frame, first, end) / BLOCK_FRAMES
            measures[4, block] += _mean(log_power, frame, first, end) / BLOCK_FRAMES
            measures[5, block] += _mean(log_power, frame, 0, bands) / BLOCK_FRAMES
        measures[0, block], strongest = peak, -FAR
        if peak - trough >= TONE_WAVER:
            measures[6, block] = FAR
            continue
        for band in range(bands):
            strongest = max(strongest, log_power[start, band])
        for band in range(bands):
            measures[6, block] += log_power[start, band] > strongest - TONE_RANGE


@compiled("reassoc", "contract")
def _flux(log_power: Any, frame: int, first: int, end: int) -> float:
    before, flux = max(frame - 1, 0), 0.0
    gain = _mean(log_power, frame, first, end) - _mean(log_power, before, first, end)
    for band in range(first, end):
        flux += abs(log_power[frame, band] - log_power[before, band] - gain) / (end - first)
    return flux


@compiled("reassoc", "contract")
def _mean(log_power: Any, frame: int, first: int, end: int) -> float:
    total = 0.0
    for value in log_power[frame, first:end]:
        total += value
    return total / (end - first)


@compiled()
def _drop_unvoiced(tops: Any, voiced_peak: Any, rises: Any, falls: Any) -> None:
    """Set to FAR the top of each stretch that is not speech."""
    half = TURN_BLOCKS // 2
    for middle in range(half, len(tops) - half):
        voiced = rising = falling = 0
        for block in range(middle - half, middle + half + 1):
            if voiced_peak[block] > tops[middle] - TURN_RANGE:
                voiced, rising, falling = voiced + 1, rising + rises[block], falling + falls[block]
        if voiced < TURN_VOICED_BLOCKS or min(rising, falling) < TURN_EDGE_BLOCKS:
            tops[middle] = FAR


@compiled()
def _hold(turns: Any, quietest: Any, held: Any) -> None:
    """Lower `held` to the turns nearby that the sound around each block could belong to."""
    for block in range(len(turns)):
        for turn in turns[max(block - HOLD_BLOCKS, 0) : block + HOLD_BLOCKS + 1]:
            if quietest[block] - HOLD_RISE <= turn < held[block]:
                held[block] = turn


@compiled()
def _fill_levels(
    main_talker: Any, turn: Any, weight: Any, weighted: Any, heard_at: Any, reach: int, levels: Any
) -> None:
    """Give each block the main talker's level or, in a much quieter turn, that turn's."""
    for block in range(len(levels)):
        near = slice(max(block - reach, 0), block + reach + 1)
        levels[block] = _level_of(main_talker[block], weight[near], weighted[near], heard_at[near])
        if turn[block] < main_talker[block] - SAME_TALKER:
            own = _level_of(turn[block], weight[near], weighted[near], heard_at[near])
            if own < levels[block] - LEAST_DROP:
                levels[block] = own


@compiled("reassoc", "contract", "nnan", "nsz")
def _level_of(talker: float, weight: Any, weighted: Any, heard_at: Any) -> float:
    """Return the weighted mean of the blocks that are not heard far above the peak of the `talker`."""
    total, total_weight = _LOWEST_WEIGHTED, LOWEST_POWER
    for block in range(len(weight)):
        say = min(max((talker + OTHER_TALKER - heard_at[block]) * (1 / (OTHER_TALKER - SAME_TALKER)), 0.0), 1.0)
        total += say * say * weighted[block]
        total_weight += say * say * weight[block]
    return total / total_weight


@compiled()
def _spread_maxima(values: Any, width: int) -> None:
    """Replace each value with the maximum of the `width` values from it on, by doubling."""
    covered = 1
    while covered < width:
        shift = min(covered, width - covered)
        for index in range(len(values) - shift):
            values[index] = max(values[index], values[index + shift])
        covered += shift
