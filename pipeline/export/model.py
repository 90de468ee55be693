"""The whole graph: the network's layers as ONNX nodes, with the inputs, outputs and metadata."""

import json
from collections.abc import Iterable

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

_OPSET = 17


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
        case Residual(layers):
            return op("Add", x, forward(op, layers, x))
    raise TypeError(f"The layer {type(layer).__name__} has no ONNX form.")
