"""A network as the arrays that model files hold."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.network.architecture import Architecture
from pipeline.network.mlp import Network

Arrays = dict[str, NDArray[Any]]


def network_arrays(network: Network, *, half_precision: bool = False) -> Arrays:
    precision = np.float16 if half_precision else np.float32
    return {f"layer.{number}": layer.astype(precision) for number, layer in enumerate(network.parameters)}


def read_network(arrays: Arrays, shape: Mapping[str, Any]) -> Network:
    """`shape` holds the fields of its Architecture."""
    fields: dict[str, Any] = {key: tuple(value) if isinstance(value, list) else value for key, value in shape.items()}
    architecture = Architecture(**fields)
    count = len(architecture.layer_shapes())
    return Network(architecture, [arrays[f"layer.{number}"].astype(np.float32) for number in range(count)])
