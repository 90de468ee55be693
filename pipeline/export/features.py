"""The front end as ONNX nodes. Each function mirrors its namesake in `pipeline.features`."""

import numpy as np
from onnx import TensorProto

from pipeline.arrays import Floats
from pipeline.export.graph import Graph, Value
from pipeline.export.level import frame_levels
from pipeline.features import speech_mean
from pipeline.features.context import CONTEXT_FRAMES
from pipeline.features.front_end import FrontEnd
from pipeline.features.level import DECIBEL
from pipeline.features.logmel import (
    FFT_SIZE,
    FLOOR_DB,
    HAMMING,
    LEAD,
    LOWEST_BAND_POWER,
    STEP,
    WINDOW,
    voicing,
)
from pipeline.features.speech_mean import BLOCK_FRAMES, PRIOR_FRAMES, SPEECH_RANGE_DB


def frame_count(op: Graph, waveform: Value) -> Value:
    return op("Div", op("Add", op.length(waveform), STEP // 2), STEP)


def features(op: Graph, front_end: FrontEnd, waveform: Value, stride: int) -> Value:
    """The network's inputs, (positions, features). There is always a position, as ONNX cannot convolve nothing."""
    count = op("Max", frame_count(op, waveform), 1)
    frames = _relative_log(op, _mel_power(op, _mirrored(op, waveform, count), front_end.filters), front_end.bands)
    last = op("Sub", count, 1)
    centres = op("Min", op("Add", op("Range", 0, count, stride), stride // 2), last)
    rows = op("Clip", op.around(centres, np.arange(CONTEXT_FRAMES) - CONTEXT_FRAMES // 2), 0, last)
    means = _block_means(op, _speech_sums(op, frames), front_end.training_mean)
    own_means = op("Gather", means, op.around(op("Div", centres, BLOCK_FRAMES), [0]))
    windows = op("Sub", op("Gather", frames, rows), own_means)
    context = op("Flatten", op("MatMul", front_end.basis, windows))
    return op("Div", op("Sub", context, front_end.normalization.mean), front_end.normalization.std)


def _mirrored(op: Graph, waveform: Value, count: Value) -> Value:
    """The samples under `count` windows. ONNX's own padding neither repeats the edge nor mirrors more than once."""
    period = op("Mul", op("Max", op.length(waveform), 1), 2)
    stop = op("Add", op("Mul", count, STEP), WINDOW - STEP - LEAD)
    forward = op("Mod", op("Range", -LEAD, stop, 1), period)
    backward = op("Sub", op("Sub", period, 1), forward)
    never_empty = op("Concat", waveform, [0.0], axis=0)
    return op("Gather", never_empty, op("Min", forward, backward))


def _mel_power(op: Graph, samples: Value, filters: Floats) -> Value:
    """DC removal, taper and DFT are linear, so together they are one convolution."""
    response = np.fft.rfft((np.eye(WINDOW) - 1 / WINDOW) * HAMMING, FFT_SIZE)
    kernels = response.view(np.float64).T[:, None]
    parts = op("Conv", op("Reshape", samples, [1, 1, -1]), kernels, strides=[STEP])
    parts = op("Transpose", op("Squeeze", parts, [0]))
    return op("MatMul", op("Mul", parts, parts), np.repeat(filters, 2, axis=0))


def _relative_log(op: Graph, power: Value, bands: int) -> Value:
    log_power = op("Log", op("Max", power, LOWEST_BAND_POWER))
    levels = frame_levels(op, op("ReduceMean", power, axes=[1], keepdims=0), log_power, voicing(bands))
    return op("Max", op("Sub", log_power, op("Unsqueeze", levels, [1])), -FLOOR_DB * DECIBEL)


def _speech_sums(op: Graph, frames: Value) -> Value:
    power = op("ReduceMean", op("Exp", frames), axes=[1])
    holds_speech = op("Cast", op("Greater", power, 10 ** (-SPEECH_RANGE_DB / 10)), to=TensorProto.FLOAT)
    counted = op("Concat", op("Mul", frames, holds_speech), holds_speech, axis=1)
    return _window_sums(op, counted, before=0, after=BLOCK_FRAMES - 1, step=BLOCK_FRAMES)


def _block_means(op: Graph, sums: Value, training_mean: Floats) -> Value:
    near = _window_sums(op, sums, before=speech_mean.REACH_BLOCKS, after=speech_mean.REACH_BLOCKS, step=1)
    totals = op("Add", near, PRIOR_FRAMES * np.append(training_mean, 1))
    return op("Div", op("Slice", totals, [0], [-1], [1]), op("Gather", totals, [-1], axis=1))


def _window_sums(op: Graph, matrix: Value, *, before: int, after: int, step: int) -> Value:
    """The sum of the rows near every `step`-th row."""
    rows = op.around(op("Range", 0, op.length(matrix), step), np.arange(before + 1 + after))
    return op("ReduceSum", op("Gather", op.pad_rows(matrix, before, after), rows), [1], keepdims=0)
