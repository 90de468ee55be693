"""The network's layers as ONNX nodes."""

from collections.abc import Iterable

from pipeline.errors import SettingError
from pipeline.export.graph import Graph, Value
from pipeline.network.layers import Affine, Dropout, Layer, Relu, Scale, Sigmoid, Silu, Squares, Tanh
from pipeline.network.recurrence import Recurrent
from pipeline.network.stacking import RMS_EPSILON, Join, Residual, RmsNorm


def forward(op: Graph, layers: Iterable[Layer], x: Value) -> Value:
    """`x` is one run, (positions, units)."""
    for layer in layers:
        x = _layer(op, layer, x)
    return x


def _layer(op: Graph, layer: Layer, x: Value) -> Value:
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
