"""Writing ONNX nodes as nested calls."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from onnx import NodeProto, TensorProto, helper, numpy_helper

type Value = str
"""The name of a tensor in the graph."""

TO_THE_END = np.iinfo(np.int64).max


class OnnxGraph:
    """Collects the nodes and constants of an ONNX graph. Calling it adds an operator."""

    def __init__(self) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []

    def __call__(self, operator: str, *inputs: Value | ArrayLike, name: str | None = None, **attributes: Any) -> Value:
        """Add a node and return its output. Numbers among the inputs become float32 or int64 constants."""
        output = name or f"{operator}_{len(self.nodes)}"
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        self.nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def length(self, x: Value) -> Value:
        return self("Gather", self("Shape", x), 0)

    def rows(self, x: Value, start: int, stop: int = TO_THE_END) -> Value:
        return self("Slice", x, [start], [stop])

    def pad_rows(self, matrix: Value, before: int, after: int) -> Value:
        return self("Pad", matrix, [before, 0, after, 0])

    def around(self, centres: Value, offsets: ArrayLike) -> Value:
        """Indices of shape (centres, offsets)."""
        return self("Add", self("Unsqueeze", centres, [1]), offsets)

    def near(self, vector: Value, reach: int, beyond: float) -> Value:
        """The values within `reach` of each, of shape (values, 2 reach + 1). Those past the ends are `beyond`."""
        places = self.around(self("Range", 0, self.length(vector), 1), np.arange(2 * reach + 1))
        return self("Gather", self("Pad", vector, [reach, reach], beyond), places)

    def _constant(self, numbers: ArrayLike) -> Value:
        array = np.asarray(numbers)
        name = f"constant_{len(self.constants)}"
        dtype = np.float32 if array.dtype.kind == "f" else np.int64
        self.constants.append(numpy_helper.from_array(array.astype(dtype), name))
        return name
