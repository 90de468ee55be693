"""The level rule as ONNX nodes, step for step as in `pipeline.features.level`."""

import numpy as np
from onnx import TensorProto

from pipeline.export.graph import Graph, Value
from pipeline.features import level
from pipeline.features.level import BLOCK_FRAMES, FAR, LOWEST_POWER, REACH_BLOCKS, TURN_BLOCKS, Voicing


def frame_levels(op: Graph, frame_power: Value, log_power: Value, voicing: Voicing) -> Value:
    """Return each frame's log level, from its mean band power (frames,) and its log band powers (frames, bands)."""
    frame_count = op.length(frame_power)
    places = op.around(op("Range", 0, frame_count, BLOCK_FRAMES), np.arange(BLOCK_FRAMES))
    frames = op("Min", places, op("Sub", frame_count, 1))
    power = op("Gather", op("Max", frame_power, LOWEST_POWER), frames)
    loudness = op("Log", power)
    peak = _over_rows(op, "ReduceMax", loudness)
    weights = op("Where", op("Equal", places, frames), power, 0.0)
    weight, weighted = (_sums(op, each) for each in (weights, op("Mul", weights, loudness)))

    def block_means(by_band: Value) -> Value:
        return op("ReduceMean", op("Gather", by_band, frames), axes=[1, 2], keepdims=0)

    voice_bands = op("Slice", log_power, [voicing.first], [voicing.end], [1])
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
    is_voiced = op("And", op("Less", flux, voicing.most_flux), op("Or", rises, falls))
    voiced_peak = op("Where", op("And", is_voiced, op("Not", is_tone)), peak, -FAR)
    loudest_voice = _highest(op, voiced_peak, REACH_BLOCKS, -FAR)
    is_audible = op("Greater", voiced_peak, op("Sub", loudest_voice, level.FAINTEST_TALKER))
    has_voice = op("Greater", loudest_voice, -FAR)
    is_beep = op("And", is_tone, has_voice)
    main_talker = op("Where", has_voice, loudest_voice, FAR)
    turn = _turn_peaks(op, op("Where", is_beep, -FAR, peak), op("Where", is_audible, voiced_peak, -FAR), rises, falls)
    heard_at = op("Where", is_beep, FAR, op("Max", op("Where", op("Less", turn, FAR), turn, main_talker), peak))
    shared, own = (_level_of(op, talker, weight, weighted, heard_at) for talker in (main_talker, turn))
    is_quiet = op("Less", turn, op("Sub", main_talker, level.SAME_TALKER))
    levels = op("Where", op("And", is_quiet, op("Less", own, op("Sub", shared, level.LEAST_DROP))), own, shared)

    background = _highest(op, _lowest(op, spectrum, REACH_BLOCKS // 2, -FAR), REACH_BLOCKS // 2, -FAR)
    is_room = op("Less", _highest(op, spectrum, level.ROOM_BLOCKS // 2, -FAR), op("Add", background, level.ROOM_RISE))
    over_room = op(
        "Where", is_room, op("Add", _highest(op, peak, level.ROOM_BLOCKS // 2, -FAR), level.ROOM_DEPTH), -FAR
    )
    levels = op("Max", levels, op("Where", is_beep, op("Add", peak, level.TONE_DEPTH), over_room))
    return op("Gather", levels, op("Div", op("Range", 0, frame_count, 1), BLOCK_FRAMES))


def _turn_peaks(op: Graph, peak: Value, voiced_peak: Value, rises: Value, falls: Value) -> Value:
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


def _level_of(op: Graph, talker: Value, weight: Value, weighted: Value, heard_at: Value) -> Value:
    limit = op("Unsqueeze", op("Add", talker, level.OTHER_TALKER), [1])
    say = op("Div", op("Sub", limit, op.near(heard_at, REACH_BLOCKS, 0.0)), level.OTHER_TALKER - level.SAME_TALKER)
    say = op("Pow", op("Clip", say, 0.0, 1.0), 2.0)
    total, total_weight = (_sums(op, op("Mul", say, op.near(each, REACH_BLOCKS, 0.0))) for each in (weighted, weight))
    return op("Div", op("Add", total, LOWEST_POWER * np.log(LOWEST_POWER)), op("Add", total_weight, LOWEST_POWER))


def _highest(op: Graph, vector: Value, reach: int, beyond: float) -> Value:
    return _over_rows(op, "ReduceMax", op.near(vector, reach, beyond))


def _lowest(op: Graph, vector: Value, reach: int, beyond: float) -> Value:
    return _over_rows(op, "ReduceMin", op.near(vector, reach, beyond))


def _over_rows(op: Graph, reduction: str, matrix: Value) -> Value:
    return op(reduction, matrix, axes=[1], keepdims=0)


def _sums(op: Graph, matrix: Value) -> Value:
    return op("ReduceSum", matrix, [1], keepdims=0)


def _counts(op: Graph, truths: Value) -> Value:
    return _sums(op, op("Cast", truths, to=TensorProto.FLOAT))
