"""The whole graph, with its inputs, outputs and metadata."""

import json

from onnx import ModelProto, TensorProto, helper

from pipeline.audio import SAMPLE_RATE
from pipeline.export.features import features, frame_count
from pipeline.export.graph import Graph
from pipeline.export.network import forward
from pipeline.features.logmel import FRAMES_PER_SECOND
from pipeline.model import Model
from pipeline.phones import STATES_PER_PHONE

_OPSET = 17


def onnx_model(model: Model) -> ModelProto:
    """From `waveform` (samples,) to `posteriors` (frames, states) and `phone_posteriors` (frames, phones)."""
    network, phones, state_count = model.classifier.network, model.inventory.phones, model.inventory.state_count
    op = Graph()
    inputs = features(op, model.classifier.front_end, "waveform", network.architecture.stride)
    logits = op("Reshape", forward(op, network.layers, inputs), [-1, state_count])
    if network.architecture.output == "sigmoid":
        logits = op("Neg", op("Softplus", op("Neg", logits)))
    by_state = op("Softmax", logits)
    by_phone = op("ReduceSum", op("Reshape", by_state, [-1, len(phones), STATES_PER_PHONE]), [2], keepdims=0)
    frames = op("Unsqueeze", frame_count(op, "waveform"), [0])
    op("Slice", by_state, [0], frames, name="posteriors")
    op("Slice", by_phone, [0], frames, name="phone_posteriors")

    waveform = helper.make_tensor_value_info("waveform", TensorProto.FLOAT, ["samples"])
    outputs = [
        helper.make_tensor_value_info("posteriors", TensorProto.FLOAT, ["frames", state_count]),
        helper.make_tensor_value_info("phone_posteriors", TensorProto.FLOAT, ["frames", len(phones)]),
    ]
    graph = helper.make_graph(op.nodes, "phonepipe", [waveform], outputs, op.constants)
    exported = helper.make_model_gen_version(
        graph, opset_imports=[helper.make_opsetid("", _OPSET)], producer_name="phonepipe"
    )
    metadata = {
        "phones": phones,
        "states_per_phone": STATES_PER_PHONE,
        "sample_rate": SAMPLE_RATE,
        "frames_per_second": FRAMES_PER_SECOND,
    }
    helper.set_model_props(exported, {key: json.dumps(value) for key, value in metadata.items()})
    return exported
