"""The whole graph: the network's layers as ONNX nodes, with the inputs, outputs and metadata."""

import json
from collections.abc import Iterable

import numpy as np
from onnx import ModelProto, TensorProto, ValueInfoProto, helper

from pipeline.base.errors import SettingError
from pipeline.base.phones import STATES_PER_PHONE
from pipeline.export.front_end import context_features, frame_count, mel_power, relative_log
from pipeline.export.graph import OnnxGraph, Value
from pipeline.features.config import FrontEndConfig
from pipeline.model.model import Model
from pipeline.network.layers import (
    RMS_EPSILON,
    Affine,
    Dropout,
    Join,
    Layer,
    Recurrent,
    Relu,
    Residual,
    RmsNorm,
    Scale,
    Sigmoid,
    Silu,
    Squares,
    Tanh,
)
from pipeline.network.mlp import Network
from pipeline.network.sequence import (
    ATTENTION_AHEAD,
    ATTENTION_BACK,
    FILTER_AHEAD,
    FILTER_BACK,
    HEAD_SLOPES,
    MASKED,
    Attention,
    Filter,
    Gate,
    distance_penalties,
)

_OPSET = 17
_QUERIES_AT_ONCE = 32


def onnx_model(model: Model) -> ModelProto:
    """From `waveform` (samples,) to `posteriors` (frames, states) and `phone_posteriors` (frames, phones)."""
    network, phones, state_count = model.classifier.network, model.inventory.phones, model.inventory.state_count
    op, config = OnnxGraph(), model.config
    require_log_mel(config)
    log_mel = relative_log(op, mel_power(op, "waveform", config), config)
    inputs = context_features(op, model.classifier.front_end, log_mel, network.architecture.stride)
    by_state = posteriors(op, network, inputs)
    by_phone = op("ReduceSum", op("Reshape", by_state, [-1, len(phones), STATES_PER_PHONE]), [2], keepdims=0)
    frames = op("Unsqueeze", frame_count(op, "waveform", config), [0])
    op("Slice", by_state, [0], frames, name="posteriors")
    op("Slice", by_phone, [0], frames, name="phone_posteriors")

    outputs = [
        helper.make_tensor_value_info("posteriors", TensorProto.FLOAT, ["frames", state_count]),
        helper.make_tensor_value_info("phone_posteriors", TensorProto.FLOAT, ["frames", len(phones)]),
    ]
    metadata = {
        "phones": phones,
        "states_per_phone": STATES_PER_PHONE,
        "sample_rate": config.sample_rate,
        "frames_per_second": int(rate) if (rate := config.frames_per_second).is_integer() else rate,
        "front_end": config.to_json(),
    }
    return packaged(op, outputs, metadata)


def require_log_mel(config: FrontEndConfig) -> None:
    """Refuse a front end that has no ONNX form."""
    if config.source:
        raise SettingError(
            f"A model on {config.source} cannot be exported: only the log-Mel front end has an ONNX form."
        )


def packaged(op: OnnxGraph, outputs: list[ValueInfoProto], metadata: dict[str, object]) -> ModelProto:
    """Make a model of the nodes, with the input `waveform` and each value of `metadata` as JSON."""
    waveform = helper.make_tensor_value_info("waveform", TensorProto.FLOAT, ["samples"])
    graph = helper.make_graph(op.nodes, "phonepipe", [waveform], outputs, op.constants)
    exported = helper.make_model_gen_version(
        graph, opset_imports=[helper.make_opsetid("", _OPSET)], producer_name="phonepipe"
    )
    helper.set_model_props(exported, {key: json.dumps(value) for key, value in metadata.items()})
    return exported


def posteriors(op: OnnxGraph, network: Network, inputs: Value) -> Value:
    """From `inputs` (positions, features) to the posteriors (positions * stride, outputs)."""
    logits = op("Reshape", forward(op, network.layers, inputs), [-1, network.architecture.outputs])
    if network.architecture.output == "sigmoid":
        logits = op("Neg", op("Softplus", op("Neg", logits)))
    return op("Softmax", logits)


def forward(op: OnnxGraph, layers: Iterable[Layer], x: Value) -> Value:
    """`x` is one run, (positions, units)."""
    for layer in layers:
        x = _layer(op, layer, x)
    return x


def _layer(op: OnnxGraph, layer: Layer, x: Value) -> Value:
    match layer:
        case Affine(parameters):
            return op("Gemm", x, parameters[:-1], parameters[-1])
        case Sigmoid():
            return op("Sigmoid", x)
        case Tanh():
            return op("Tanh", x)
        case Relu():
            return op("Relu", x)
        case Silu():
            return op("Mul", x, op("Sigmoid", x))
        case Scale(factor):
            return op("Mul", x, factor)
        case Squares():
            return op("Concat", x, op("Mul", x, x), axis=1)
        case Recurrent():
            raise SettingError("A model with a recurrent layer cannot be exported. Train it with recurrent=false.")
        case Dropout():
            return x
        case RmsNorm():
            return op("Div", x, op("Sqrt", op("Add", op("ReduceMean", op("Mul", x, x), axes=[1]), RMS_EPSILON)))
        case Join(distance):
            padded = op.pad_rows(x, distance, distance)
            return op("Concat", op.rows(padded, 0, -2 * distance), x, op.rows(padded, 2 * distance), axis=1)
        case Gate():
            halves = op("Reshape", x, [0, 2, -1])
            return op("Mul", op("Gather", halves, 0, axis=1), op("Sigmoid", op("Gather", halves, 1, axis=1)))
        case Filter(parameters):
            by_unit, taps = op("Unsqueeze", op("Transpose", x), [0]), parameters[:-1].T[:, None]
            filtered = op("Conv", by_unit, taps, parameters[-1], group=len(taps), pads=[FILTER_BACK, FILTER_AHEAD])
            return op("Transpose", op("Squeeze", filtered, [0]))
        case Attention():
            return _attention(op, x)
        case Residual(layers):
            return op("Add", x, forward(op, layers, x))
    raise TypeError(f"The layer {type(layer).__name__} has no ONNX form.")


def _attention(op: OnnxGraph, x: Value) -> Value:
    """Each chunk of queries meets only the keys near it, so that memory grows linearly with the recording."""
    length, table = op.length(x), op("Reshape", x, [0, 3, len(HEAD_SLOPES), -1])
    own, near = np.arange(_QUERIES_AT_ONCE), np.arange(-ATTENTION_BACK, _QUERIES_AT_ONCE + ATTENTION_AHEAD)
    firsts = op("Range", 0, length, _QUERIES_AT_ONCE)
    places = [op.around(firsts, offsets) for offsets in (own, near, near)]
    inside = [op("Clip", each, 0, op("Sub", length, 1)) for each in places]
    queries, keys, values = (
        op("Transpose", op("Gather", op("Gather", table, part, axis=1), inside[part]), perm=order)
        for part, order in enumerate([(0, 2, 1, 3), (0, 2, 3, 1), (0, 2, 1, 3)])
    )
    root = op("Sqrt", op("Cast", op("Gather", op("Shape", table), 3), to=TensorProto.FLOAT))
    scores = op(
        "Add",
        op("Div", op("MatMul", queries, keys), root),
        distance_penalties((near - own[:, None]).astype(np.float32)),
    )
    outside = op("Unsqueeze", op("Where", op("Equal", inside[1], places[1]), 0.0, MASKED), [1, 2])
    mixed = op("MatMul", op("Softmax", op("Add", scores, outside)), values)
    rows = op("Flatten", op("Transpose", mixed, perm=(0, 2, 1, 3)), axis=2)
    return op("Slice", rows, [0], op("Unsqueeze", length, [0]))
