"""A word model as ONNX nodes. Each function mirrors its namesake in `pipeline.words`."""

import numpy as np
from numpy.typing import ArrayLike
from onnx import ModelProto, TensorProto, helper

from pipeline.base.phones import STATES_PER_PHONE
from pipeline.export.front_end import context_features, mel_power, relative_log
from pipeline.export.graph import OnnxGraph, Value
from pipeline.export.model import forward, packaged, posteriors, require_log_mel
from pipeline.features.front_end import Normalization
from pipeline.features.logmel import band_cosines
from pipeline.words import front_ends, lpc, time_axis
from pipeline.words.model import UNDECIDED, WordClassifier, WordRecognizer
from pipeline.words.recipe import Features
from pipeline.words.rejection import SHARPNESS, SHORTEST, Prototypes, Verifier, warping_band

_FAR = 1e6
_TINY = float(np.finfo(np.float32).tiny)


def onnx_word_model(model: WordClassifier) -> ModelProto:
    """From `waveform` (samples,) to the number of the nearest `word`, and the `confidences` (words,)."""
    op, front_end, size = OnnxGraph(), model.front_end, len(model.vocabulary)
    if isinstance(front_end, front_ends.PhoneFrontEnd):
        vectors, levels = _phone_frames(op, front_end, "waveform")
    else:
        vectors, levels = _lpc_frames(op, front_end.settings, "waveform")
    template = _template(op, front_end.settings, vectors, levels)
    confidences = probabilities = _probabilities(op, model.recognizer, template)
    word = op("ArgMax", probabilities, keepdims=0, name="word")
    if model.verifier:
        known = _known(op, model.verifier, template)
        nearest = op("Min", known, op("Add", op("Mul", op("Sub", known, UNDECIDED), probabilities), UNDECIDED))
        confidences = op("Where", op("Equal", word, np.arange(size)), nearest, op("Mul", known, probabilities))
    op("Identity", confidences, name="confidences")
    outputs = [
        helper.make_tensor_value_info("word", TensorProto.INT64, []),
        helper.make_tensor_value_info("confidences", TensorProto.FLOAT, [size]),
    ]
    return packaged(op, outputs, {"words": model.vocabulary, "sample_rate": front_end.sample_rate})


def _lpc_frames(op: OnnxGraph, settings: Features, waveform: Value) -> tuple[Value, Value]:
    centred = op("Sub", waveform, op("ReduceMean", waveform))
    emphasized = op("Sub", centred, op("Mul", op("Pad", op.rows(centred, 0, -1), [1, 0]), lpc.PRE_EMPHASIS))
    kernels = np.fft.rfft(np.diag(np.hamming(lpc.WINDOW)), lpc.FFT_SIZE).view(np.float64).T[:, None]
    samples = op("Reshape", _at_least(op, emphasized, lpc.WINDOW), [1, 1, -1])
    parts = op("Transpose", op("Squeeze", op("Conv", samples, kernels, strides=[lpc.STEP]), [0]))
    squares = op("Mul", parts, parts)
    levels = _levels_db(op, squares)
    word = _find_word(op, levels, lpc.STEP / lpc.LPC_RATE)
    # The predictor of a pure tone is too ill-conditioned for float32.
    cosines = _double(op, np.repeat(lpc.lag_cosines(settings.order, settings.mel_warp), 2, axis=0))
    autocorrelation = op("MatMul", op("Cast", op("Slice", squares, *word), to=TensorProto.DOUBLE), cosines)
    vectors = _lpc_vectors(op, autocorrelation, settings)
    vectors = op("Sub", vectors, op("Mul", op("ReduceMean", vectors, axes=[0]), float(settings.mean_removal)))
    levels = op("Max", op("Slice", levels, *word), -time_axis.RANGE_DB)
    if settings.energy:
        vectors = op("Concat", vectors, op("Div", op("Unsqueeze", levels, [1]), float(front_ends.DB_PER_UNIT)), axis=1)
    return vectors, levels


def _lpc_vectors(op: OnnxGraph, autocorrelation: Value, settings: Features) -> Value:
    def dot(one: Value, other: Value) -> Value:
        return op("ReduceSum", op("Mul", one, other), [1])

    def columns(matrix: Value, numbers: ArrayLike) -> Value:
        return op("Gather", matrix, numbers, axis=1)

    error = op("Add", op("Mul", columns(autocorrelation, [0]), _double(op, 1 + 1e-9)), _double(op, _TINY))
    predictor = reflections = reflection = op("Div", columns(autocorrelation, [1]), error)
    for i in range(1, settings.order):
        error = op("Sub", error, op("Mul", error, op("Mul", reflection, reflection)))
        predicted = dot(predictor, columns(autocorrelation, np.arange(i, 0, -1)))
        reflection = op("Div", op("Sub", columns(autocorrelation, [i + 1]), predicted), error)
        predictor = op("Sub", predictor, op("Mul", reflection, columns(predictor, np.arange(i)[::-1])))
        predictor, reflections = (op("Concat", each, reflection, axis=1) for each in (predictor, reflections))
    match settings.coefficients:
        case "predictor":
            return op("Cast", predictor, to=TensorProto.FLOAT)
        case "log-area":
            limit = lpc.LARGEST_REFLECTION
            clipped = op("Clip", op("Cast", reflections, to=TensorProto.FLOAT), -limit, limit)
            return op("Log", op("Div", op("Sub", 1.0, clipped), op("Add", 1.0, clipped)))
        case "cepstra":
            weighted = columns(predictor, [0])
            for n in range(1, settings.order):
                own = op("Mul", columns(predictor, [n]), _double(op, n + 1))
                column = op("Add", own, dot(weighted, columns(predictor, np.arange(n)[::-1])))
                weighted = op("Concat", weighted, column, axis=1)
            return op("Div", op("Cast", weighted, to=TensorProto.FLOAT), np.arange(1.0, settings.order + 1))


def _phone_frames(op: OnnxGraph, front_end: front_ends.PhoneFrontEnd, waveform: Value) -> tuple[Value, Value]:
    settings, network, config = front_end.settings, front_end.classifier.network, front_end.classifier.front_end.config
    stride, margin = network.architecture.stride, front_ends.MARGIN_FRAMES
    require_log_mel(config)
    samples = _at_least(op, op("Div", waveform, op("ReduceMax", op("Abs", waveform))), config.window)
    power = mel_power(op, samples, config)
    levels = _levels_db(op, op("Slice", power, [2], [config.bands], [1]))
    start, stop = _find_word(op, levels, 1 / config.frames_per_second)
    power = op("Slice", _with_quiet_margins(op, power), start, op("Add", stop, 2 * margin))
    frames, count = relative_log(op, power, config), op.length(power)
    inputs = context_features(op, front_end.classifier.front_end, frames, stride)
    kept = op("Range", margin // stride, op("Add", op("Div", op("Sub", count, margin + 1), stride), 1), 1)
    kept_frames = op("Mul", kept, stride)
    if settings.layer == "hidden":
        vectors = op("Gather", forward(op, network.layers[:-1], inputs), kept)
    else:
        by_state = op("Gather", posteriors(op, network, inputs), kept_frames)
        vectors = op("Sqrt", op("ReduceSum", op("Reshape", by_state, [0, -1, STATES_PER_PHONE]), [2], keepdims=0))
    if settings.spectrum_weight:
        cosines = settings.spectrum_weight * band_cosines(config.bands, front_ends.CEPSTRA)
        vectors = op("Concat", vectors, op("MatMul", op("Gather", frames, kept_frames), cosines), axis=1)
    levels = _levels_db(op, op("Exp", op("Gather", frames, op("Range", 0, count, stride))))
    return vectors, op("Max", op("Gather", levels, kept), -time_axis.RANGE_DB)


def _with_quiet_margins(op: OnnxGraph, power: Value) -> Value:
    margin = op(
        "Tile", op("Unsqueeze", _quantile(op, power, front_ends.QUIET_SHARE), [0]), [front_ends.MARGIN_FRAMES, 1]
    )
    mean = op("ReduceMean", power, axes=[0])
    floor = op("Mul", op("Sqrt", op("Mul", mean, op("ReduceMax", mean))), front_ends.POWER_FLOOR)
    return op("Add", op("Concat", margin, power, margin, axis=0), floor)


def _levels_db(op: OnnxGraph, power: Value) -> Value:
    """The level (frames,) of each row of `power`."""
    logs = op("Log", op("Add", op("ReduceSum", power, [1], keepdims=0), _TINY))
    return op("Mul", op("Sub", logs, op("ReduceMax", logs)), 10 / np.log(10))


def _find_word(op: OnnxGraph, levels: Value, step_s: float) -> tuple[Value, Value]:
    """The word's first frame and the one after its last, each of shape (1,)."""
    above_noise = op("Add", _noise_level(op, levels, step_s), time_axis.ABOVE_NOISE_DB)
    heights = op("Sub", levels, op("Clip", above_noise, -time_axis.RANGE_DB, -time_axis.ALWAYS_SPEECH_DB))
    loud = op("Squeeze", op("NonZero", op("GreaterOrEqual", heights, 0.0)), [0])
    gaps = op("Sub", loud, op("Concat", [-int(_FAR)], op.rows(loud, 0, -1), axis=0))
    starts = op("Squeeze", op("NonZero", op("Greater", gaps, int(time_axis.LONGEST_CLOSURE_S / step_s))), [0])
    ends = op("Concat", op.rows(starts, 1), op("Shape", loud), axis=0)
    sums = op("Pad", op("CumSum", op("Gather", heights, loud), 0), [1, 0])
    strongest = op("ArgMax", op("Sub", op("Gather", sums, ends), op("Gather", sums, starts)))
    first, last = op("Gather", starts, strongest), op("Sub", op("Gather", ends, strongest), 1)
    return op("Gather", loud, first), op("Add", op("Gather", loud, last), 1)


def _noise_level(op: OnnxGraph, levels: Value, step_s: float) -> Value:
    """A stretch that runs past the end is neither quiet nor steady."""
    count = round(time_axis.NOISE_S / step_s)
    audible = op("Compress", levels, op("Greater", levels, -time_axis.DIGITAL_SILENCE_DB), axis=0)
    places = op.around(op("Range", 0, op.length(audible), 1), np.arange(count))
    stretches = op("Gather", op("Pad", audible, [0, count], _FAR), places)
    quietest = op("Gather", stretches, op("ArgMin", op("ReduceMax", stretches, axes=[1], keepdims=0), keepdims=0))
    return op("Where", op("Less", _spread(op, quietest), time_axis.STEADY_DB), _quantile(op, quietest, 0.5), -_FAR)


def _template(op: OnnxGraph, settings: Features, vectors: Value, levels: Value) -> Value:
    """The last frame gets a step of length 0 to itself, so that a word of one frame makes no empty tensor."""
    count = op.length(levels)
    rows = op("Range", 0, count, 1)
    following = op("Min", op("Add", rows, 1), op("Sub", count, 1))
    changes = op("Sub", op("Gather", vectors, following), vectors)
    steps = op("Cast", op("Sub", following, rows), to=TensorProto.FLOAT)
    if settings.alignment == "trace":
        steps = op("ReduceL2", changes, axes=[1], keepdims=0)
    elif settings.alignment == "loudness":
        exponents = op("Div", op("Add", levels, op("Gather", levels, following)), 2.0 * time_axis.DB_PER_TENFOLD_STEP)
        steps = op("Mul", steps, op("Pow", 10.0, exponents))
    distances = op("Mul", np.linspace(0, 1, settings.frames)[:, None], op("ReduceSum", steps))
    covered = op("Min", op("Relu", op("Sub", distances, op("CumSum", steps, 0, exclusive=1))), steps)
    return op("Add", op.rows(vectors, 0, 1), op("MatMul", op("Div", covered, op("Max", steps, _TINY)), changes))


def _probabilities(op: OnnxGraph, recognizer: WordRecognizer, template: Value) -> Value:
    kl = recognizer.kl
    features = op("Sub", template, kl.mean)
    if kl.temporal is not None:
        features = op("MatMul", kl.temporal.T, features)
    if kl.frequency is not None:
        features = op("MatMul", features, kl.frequency)
    features = op("Reshape", features, [1, -1])
    if kl.joint is not None:
        features = op("MatMul", features, kl.joint)
    inputs = _standardized(op, features, recognizer.normalization)
    return op("Reshape", posteriors(op, recognizer.network, inputs), [-1])


def _known(op: OnnxGraph, verifier: Verifier, template: Value) -> Value:
    similarity = op("ReduceMax", _similarities(op, verifier.prototypes, template))
    summaries = _summaries(op, template, verifier.prototypes.frames.shape[1])
    logits = forward(op, verifier.detector.layers, _standardized(op, summaries, verifier.normalization))
    speech = op("Gather", op("LogSoftmax", logits), 1, axis=1)
    return op("Sigmoid", op("Add", op("Div", op("Sub", similarity, verifier.threshold), verifier.width), speech))


def _summaries(op: OnnxGraph, template: Value, length: int) -> Value:
    steps = _sorted(op, op("Abs", op("Sub", op.rows(template, 1), op.rows(template, 0, -1))))
    mean, mean_step = (op("ReduceMean", each, axes=[0], keepdims=0) for each in (template, steps))
    middle, largest = op("Gather", steps, (length - 1) // 2), op("Gather", steps, -1)
    changes = op("Sqrt", op("Concat", _spread(op, template), mean_step, middle, largest, axis=0))
    peak = op("ReduceMax", op("Abs", template), axes=[0], keepdims=0)
    return op("Unsqueeze", op("Concat", mean, peak, changes, axis=0), [0])


def _similarities(op: OnnxGraph, prototypes: Prototypes, template: Value) -> Value:
    words, length, size = prototypes.frames.shape
    heard = op("MatMul", op("Sub", template, prototypes.mean), prototypes.whitening)
    heard = op("Div", heard, op("Add", op("ReduceL2", heard, axes=[1]), SHORTEST))
    cosines = op("Reshape", op("MatMul", heard, prototypes.frames.reshape(-1, size).T), [length, words, length])
    costs = op("Exp", op("Mul", cosines, -SHARPNESS))
    totals = op("Expand", np.append(0, np.full(length, _FAR)), [words, length + 1])
    later = op("Identity", _FAR * np.triu(np.ones((length, length)), 1))
    for number, barred in enumerate(_FAR * ~warping_band(length)):
        row = op("Gather", costs, number)
        along = op("CumSum", row, 1)
        diagonal, above = op("Slice", totals, [0], [-1], [1]), op("Slice", totals, [1], [length + 1], [1])
        entering = op("Add", op("Min", op("Add", diagonal, row), above), op("Add", row, barred))
        before = op("Add", op("Unsqueeze", op("Sub", entering, along), [1]), later)
        cheapest = op("Add", op("ReduceMin", before, axes=[2], keepdims=0), op("Add", along, barred))
        totals = op("Pad", cheapest, [0, 1, 0, 0], _FAR)
    return op("Div", op("Log", op("Div", op("Gather", totals, -1, axis=1), 2.0 * length)), -SHARPNESS)


def _standardized(op: OnnxGraph, features: Value, normalization: Normalization) -> Value:
    return op("Div", op("Sub", features, normalization.mean), normalization.std)


def _spread(op: OnnxGraph, x: Value) -> Value:
    centred = op("Sub", x, op("ReduceMean", x, axes=[0]))
    return op("Sqrt", op("ReduceMean", op("Mul", centred, centred), axes=[0], keepdims=0))


def _sorted(op: OnnxGraph, x: Value) -> Value:
    values = op("TopK", x, op("Shape", x, end=1), axis=0, largest=0)
    op.nodes[-1].output.append(f"{values}_places")
    return values


def _quantile(op: OnnxGraph, x: Value, share: float) -> Value:
    place = op("Mul", op("Cast", op("Sub", op.length(x), 1), to=TensorProto.FLOAT), share)
    ordered = _sorted(op, x)
    low, high = (op("Gather", ordered, op("Cast", op(way, place), to=TensorProto.INT64)) for way in ("Floor", "Ceil"))
    return op("Add", low, op("Mul", op("Sub", high, low), op("Sub", place, op("Floor", place))))


def _at_least(op: OnnxGraph, samples: Value, length: int) -> Value:
    return op("Pad", samples, op("Mul", op("Max", op("Sub", length, op.length(samples)), 0), [0, 1]))


def _double(op: OnnxGraph, numbers: ArrayLike) -> Value:
    """A float64 constant, as the sum of two in float32."""
    exact = np.asarray(numbers, np.float64)
    rounded = exact.astype(np.float32)
    return op("Add", *(op("Cast", each, to=TensorProto.DOUBLE) for each in (rounded, exact - rounded)))
