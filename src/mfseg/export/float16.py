"""Storing kernels as float16, for half the size. They are cast back on loading, so the arithmetic stays float32.

Biases and the norms' statistics are left alone: they are few, and a variance can be too large or small for float16.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper
from torch import Tensor

SMALLEST_KERNEL = 256  # numbers; below it, the cast would take much of the room saved


def weights_as_float16(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {name: tensor.half() if _is_large_kernel(tensor.shape) else tensor for name, tensor in weights.items()}


def store_kernels_as_float16(model: onnx.ModelProto) -> None:
    """Change the graph in place. ONNX Runtime casts the kernels back once, when it opens the file."""
    graph = model.graph
    # In a small network, the nodes' names and the shapes between them take a quarter of the room.
    uninferable = [one for one in graph.value_info if any(side.dim_param for side in one.type.tensor_type.shape.dim)]
    del graph.value_info[:]
    graph.value_info.extend(uninferable)
    for node in graph.node:
        node.ClearField("name")
    kernels = {node.input[1] for node in graph.node if node.op_type in ("Conv", "ConvTranspose")}
    for number, tensor in enumerate(graph.initializer):
        if tensor.name in kernels and _is_large_kernel(tensor.dims):
            graph.node.insert(0, onnx.helper.make_node("Cast", [f"half_{number}"], [tensor.name], to=TensorProto.FLOAT))
            tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor).astype(np.float16), f"half_{number}"))


def has_float16_kernels(model: onnx.ModelProto) -> bool:
    return any(tensor.data_type == TensorProto.FLOAT16 for tensor in model.graph.initializer)


def _is_large_kernel(shape: Sequence[int]) -> bool:
    return len(shape) == 4 and math.prod(shape) >= SMALLEST_KERNEL
