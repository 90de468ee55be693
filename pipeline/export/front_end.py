"""The front end as ONNX nodes. Each function mirrors its namesake in `pipeline.features`."""

import numpy as np
from onnx import TensorProto

from pipeline.base.arrays import Floats
from pipeline.export.graph import OnnxGraph, Value
from pipeline.features import level
from pipeline.features.config import FrontEndConfig
from pipeline.features.context import MEAN_BLOCK_FRAMES, PRIOR_FRAMES, SPEECH_RANGE_DB, context_basis, mean_reach
from pipeline.features.front_end import FrontEnd
from pipeline.features.level import BLOCK_FRAMES, DECIBEL, FAR, LOWEST_POWER, TURN_BLOCKS, LevelRule
from pipeline.features.logmel import LOWEST_BAND_POWER, level_rule, mel_filters


def frame_count(op: OnnxGraph, waveform: Value, config: FrontEndConfig) -> Value:
    """Add the nodes that count a waveform's frames."""
    return op("Div", op("Add", op.length(waveform), config.step // 2), config.step)


def context_features(op: OnnxGraph, front_end: FrontEnd, frames: Value, stride: int) -> Value:
    """Return the network's inputs, (positions, features), for log-Mel frames."""
    config, count = front_end.config, op.length(frames)
    last = op("Sub", count, 1)
    centres = op("Min", op("Add", op("Range", 0, count, stride), stride // 2), last)
    rows = op("Clip", op.around(centres, np.arange(config.context) - config.context // 2), 0, last)
    means = _block_means(op, _speech_sums(op, frames), front_end.training_mean, mean_reach(config))
    own_means = op("Gather", means, op.around(op("Div", centres, MEAN_BLOCK_FRAMES), [0]))
    windows = op("Sub", op("Gather", frames, rows), own_means)
    context = op("Flatten", op("MatMul", context_basis(config), windows))
    assert front_end.normalization
    return op("Div", op("Sub", context, front_end.normalization.mean), front_end.normalization.std)


def _mirrored(op: OnnxGraph, waveform: Value, count: Value, config: FrontEndConfig) -> Value:
    """The samples under `count` windows. ONNX's own padding neither repeats the edge nor mirrors more than once."""
    period = op("Mul", op("Max", op.length(waveform), 1), 2)
    stop = op("Add", op("Mul", count, config.step), config.window - config.step - config.lead)
    forward = op("Mod", op("Range", -config.lead, stop, 1), period)
    backward = op("Sub", op("Sub", period, 1), forward)
    never_empty = op("Concat", waveform, [0.0], axis=0)
    return op("Gather", never_empty, op("Min", forward, backward))


def mel_power(op: OnnxGraph, waveform: Value, config: FrontEndConfig) -> Value:
    """Return the band powers, (frames, bands). There is always one frame, as ONNX cannot convolve nothing."""
    samples = _mirrored(op, waveform, op("Max", frame_count(op, waveform, config), 1), config)
    # DC removal, taper and DFT are linear, so together they are one convolution.
    response = np.fft.rfft((np.eye(config.window) - 1 / config.window) * np.hamming(config.window), config.fft_size)
    kernels = response.view(np.float64).T[:, None]
    parts = op("Conv", op("Reshape", samples, [1, 1, -1]), kernels, strides=[config.step])
    parts = op("Transpose", op("Squeeze", parts, [0]))
    return op("MatMul", op("Mul", parts, parts), np.repeat(mel_filters(config), 2, axis=0))


def relative_log(op: OnnxGraph, power: Value, config: FrontEndConfig) -> Value:
    """Return the log of band powers (frames, bands) over each frame's level, floored."""
    log_power = op("Log", op("Max", power, LOWEST_BAND_POWER))
    levels = frame_levels(op, op("ReduceMean", power, axes=[1], keepdims=0), log_power, level_rule(config))
    return op("Max", op("Sub", log_power, op("Unsqueeze", levels, [1])), -config.floor_db * DECIBEL)


def _speech_sums(op: OnnxGraph, frames: Value) -> Value:
    power = op("ReduceMean", op("Exp", frames), axes=[1])
    holds_speech = op("Cast", op("Greater", power, 10 ** (-SPEECH_RANGE_DB / 10)), to=TensorProto.FLOAT)
    counted = op("Concat", op("Mul", frames, holds_speech), holds_speech, axis=1)
    return _window_sums(op, counted, before=0, after=MEAN_BLOCK_FRAMES - 1, step=MEAN_BLOCK_FRAMES)


def _block_means(op: OnnxGraph, sums: Value, training_mean: Floats, reach: int) -> Value:
    near = _window_sums(op, sums, before=reach, after=reach, step=1)
    totals = op("Add", near, PRIOR_FRAMES * np.append(training_mean, 1))
    return op("Div", op("Slice", totals, [0], [-1], [1]), op("Gather", totals, [-1], axis=1))


def _window_sums(op: OnnxGraph, matrix: Value, *, before: int, after: int, step: int) -> Value:
    """The sum of the rows near every `step`-th row."""
    rows = op.around(op("Range", 0, op.length(matrix), step), np.arange(before + 1 + after))
    return op("ReduceSum", op("Gather", op.pad_rows(matrix, before, after), rows), [1], keepdims=0)


def frame_levels(op: OnnxGraph, frame_power: Value, log_power: Value, rule: LevelRule) -> Value:
    """Return each frame's log level, from its mean band power (frames,) and its log band powers (frames, bands)."""
    frame_count, reach = op.length(frame_power), rule.reach
    places = op.around(op("Range", 0, frame_count, BLOCK_FRAMES), np.arange(BLOCK_FRAMES))
    frames = op("Min", places, op("Sub", frame_count, 1))
    power = op("Gather", op("Max", frame_power, LOWEST_POWER), frames)
    loudness = op("Log", power)
    peak = _over_rows(op, "ReduceMax", loudness)
    weights = op("Where", op("Equal", places, frames), power, 0.0)
    weight, weighted = (_sums(op, each) for each in (weights, op("Mul", weights, loudness)))

    def block_means(by_band: Value) -> Value:
        return op("ReduceMean", op("Gather", by_band, frames), axes=[1, 2], keepdims=0)

    voice_bands = op("Slice", log_power, [rule.first], [rule.end], [1])
    change = op("Sub", voice_bands, op("Concat", op.rows(voice_bands, 0, 1), op.rows(voice_bands, 0, -1), axis=0))
    flux = block_means(op("Abs", op("Sub", change, op("ReduceMean", change, axes=[1]))))
    voice, spectrum = block_means(voice_bands), block_means(log_power)

    bands = op("Gather", log_power, op("Gather", frames, 0, axis=1))
    strong = _counts(op, op("Greater", bands, op("Sub", op("ReduceMax", bands, axes=[1]), level.TONE_RANGE)))
    is_flat = op("Less", op("Sub", peak, _over_rows(op, "ReduceMin", loudness)), level.TONE_WAVER)
    strong = _lowest(op, _highest(op, op("Where", is_flat, strong, FAR), 1, FAR), 2, FAR)
    is_tone = op("LessOrEqual", strong, float(level.TONE_BANDS))

    heights = op("Sub", op("Unsqueeze", voice, [1]), op.near(voice, level.EDGE_BLOCKS, FAR))
    rises, falls = (
        op("Greater", _over_rows(op, "ReduceMax", op("Gather", heights, side, axis=1)), level.EDGE_HEIGHT)
        for side in np.arange(level.EDGE_BLOCKS + 1) + np.array([[0], [level.EDGE_BLOCKS]])
    )
    is_voiced = op("And", op("Less", flux, rule.most_flux), op("Or", rises, falls))
    voiced_peak = op("Where", op("And", is_voiced, op("Not", is_tone)), peak, -FAR)
    loudest_voice = _highest(op, voiced_peak, reach, -FAR)
    is_audible = op("Greater", voiced_peak, op("Sub", loudest_voice, level.FAINTEST_TALKER))
    has_voice = op("Greater", loudest_voice, -FAR)
    is_beep = op("And", is_tone, has_voice)
    main_talker = op("Where", has_voice, loudest_voice, FAR)
    turn = _turn_peaks(op, op("Where", is_beep, -FAR, peak), op("Where", is_audible, voiced_peak, -FAR), rises, falls)
    heard_at = op("Where", is_beep, FAR, op("Max", op("Where", op("Less", turn, FAR), turn, main_talker), peak))
    shared, own = (_level_of(op, talker, weight, weighted, heard_at, reach) for talker in (main_talker, turn))
    is_quiet = op("Less", turn, op("Sub", main_talker, level.SAME_TALKER))
    levels = op("Where", op("And", is_quiet, op("Less", own, op("Sub", shared, level.LEAST_DROP))), own, shared)

    background = _highest(op, _lowest(op, spectrum, reach // 2, -FAR), reach // 2, -FAR)
    is_room = op("Less", _highest(op, spectrum, level.ROOM_BLOCKS // 2, -FAR), op("Add", background, level.ROOM_RISE))
    over_room = op(
        "Where", is_room, op("Add", _highest(op, peak, level.ROOM_BLOCKS // 2, -FAR), level.ROOM_DEPTH), -FAR
    )
    levels = op("Max", levels, op("Where", is_beep, op("Add", peak, level.TONE_DEPTH), over_room))
    return op("Gather", levels, op("Div", op("Range", 0, frame_count, 1), BLOCK_FRAMES))


def _turn_peaks(op: OnnxGraph, peak: Value, voiced_peak: Value, rises: Value, falls: Value) -> Value:
    half = TURN_BLOCKS // 2
    tops = _highest(op, peak, half, FAR)
    lowest_voiced = op("Unsqueeze", op("Sub", tops, level.TURN_RANGE), [1])
    voiced, rising, falling = (
        _counts(op, op("Greater", op.near(peaks, half, -FAR), lowest_voiced))
        for peaks in (voiced_peak, op("Where", rises, voiced_peak, -FAR), op("Where", falls, voiced_peak, -FAR))
    )
    has_few_edges = op("Less", op("Min", rising, falling), float(level.TURN_EDGE_BLOCKS))
    is_no_speech = op("Or", op("Less", voiced, float(level.TURN_VOICED_BLOCKS)), has_few_edges)
    turns = _lowest(op, op("Where", is_no_speech, FAR, tops), half, FAR)
    quietest = op("Unsqueeze", _lowest(op, _highest(op, peak, half, -FAR), half, FAR), [1])
    near = op.near(turns, level.HOLD_BLOCKS, FAR)
    holds = op("LessOrEqual", op("Sub", quietest, level.HOLD_RISE), near)
    return op("Min", turns, _over_rows(op, "ReduceMin", op("Where", holds, near, FAR)))


def _level_of(op: OnnxGraph, talker: Value, weight: Value, weighted: Value, heard_at: Value, reach: int) -> Value:
    limit = op("Unsqueeze", op("Add", talker, level.OTHER_TALKER), [1])
    say = op("Div", op("Sub", limit, op.near(heard_at, reach, 0.0)), level.OTHER_TALKER - level.SAME_TALKER)
    say = op("Pow", op("Clip", say, 0.0, 1.0), 2.0)
    total, total_weight = (_sums(op, op("Mul", say, op.near(each, reach, 0.0))) for each in (weighted, weight))
    return op("Div", op("Add", total, LOWEST_POWER * np.log(LOWEST_POWER)), op("Add", total_weight, LOWEST_POWER))


def _highest(op: OnnxGraph, vector: Value, reach: int, beyond: float) -> Value:
    return _over_rows(op, "ReduceMax", op.near(vector, reach, beyond))


def _lowest(op: OnnxGraph, vector: Value, reach: int, beyond: float) -> Value:
    return _over_rows(op, "ReduceMin", op.near(vector, reach, beyond))


def _over_rows(op: OnnxGraph, reduction: str, matrix: Value) -> Value:
    return op(reduction, matrix, axes=[1], keepdims=0)


def _sums(op: OnnxGraph, matrix: Value) -> Value:
    return op("ReduceSum", matrix, [1], keepdims=0)


def _counts(op: OnnxGraph, truths: Value) -> Value:
    return _sums(op, op("Cast", truths, to=TensorProto.FLOAT))
