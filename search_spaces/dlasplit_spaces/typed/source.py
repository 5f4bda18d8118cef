"""A prepared model, taken apart into a small graph and its weights, ready to be typed."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper, version_converter

from dlasplit_spaces.errors import InputError

WEIGHTS_FILE = "weights.bin"
"""The name under which a typed graph refers to the file of its weights, in the same folder."""

FLOATS = (TensorProto.FLOAT, TensorProto.FLOAT16)

_MOST_INLINE = 64  # elements
_ALIGNMENT = 64  # bytes
_PLUGINS = "dlasplit.plugins"


class Weights:
    """A model's constants, and a file that has the large ones in both FP32 and FP16.

    The file is the same for every plan, so a remote board needs to be sent it only once.
    """

    def __init__(self, arrays: dict[str, NDArray[Any]]) -> None:
        self.arrays = arrays
        self._places: dict[tuple[str, int], tuple[int, int]] = {}
        offset = 0
        for name, array in arrays.items():
            own = helper.np_dtype_to_tensor_dtype(array.dtype)
            for element_type in (FLOATS if own in FLOATS else (own,)) if _is_large(array) else ():
                length = array.size * helper.tensor_dtype_to_np_dtype(element_type).itemsize
                self._places[name, element_type] = offset, length
                offset += length + -length % _ALIGNMENT

    def tensor(self, name: str, element_type: int, *, is_inline: bool) -> TensorProto:
        """Return a constant in some type. Unless `is_inline`, a large one points to the file."""
        array = self.arrays[name]
        if is_inline or not _is_large(array):
            return numpy_helper.from_array(converted(array, element_type), name)
        tensor = TensorProto(name=name, data_type=element_type, dims=array.shape)
        tensor.data_location = TensorProto.EXTERNAL
        offset, length = self._places[name, element_type]
        for key, value in {"location": WEIGHTS_FILE, "offset": offset, "length": length}.items():
            tensor.external_data.add(key=key, value=str(value))
        return tensor

    def write(self, path: Path) -> None:
        with path.open("wb") as file:
            for (name, element_type), (offset, _) in self._places.items():
                file.seek(offset)
                file.write(converted(self.arrays[name], element_type).data)


def converted(array: NDArray[Any], element_type: int) -> NDArray[Any]:
    """Return an array in another type. In FP16, a finite number stays finite.

    A single number that is not zero also stays so, since it may keep a divisor from being zero.
    """
    dtype = helper.tensor_dtype_to_np_dtype(element_type)
    if dtype != np.float16 or array.dtype == dtype:
        return array.astype(dtype, copy=False)
    limits = np.finfo(np.float16)
    with np.errstate(over="ignore"):
        narrow = array.astype(dtype)
    if array.size == 1 and not narrow.any():
        return np.asarray(np.sign(array) * limits.smallest_subnormal, dtype)
    if array.size and not -limits.max <= array.min() <= array.max() <= limits.max:
        return np.where(np.isinf(array), narrow, narrow.clip(-limits.max, limits.max))
    return narrow


def load_source(path: Path, least_opset: int) -> tuple[onnx.ModelProto, Weights]:
    """Return a model without its constants, in at least this opset, and those constants."""
    whole = onnx.load(path)
    arrays = {tensor.name: numpy_helper.to_array(tensor) for tensor in whole.graph.initializer}
    small = [tensor for tensor in whole.graph.initializer if not _is_large(arrays[tensor.name])]
    large = [
        helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims)
        for tensor in whole.graph.initializer
        if _is_large(arrays[tensor.name])
    ]
    old = whole.graph
    graph = helper.make_graph(
        old.node, old.name, [*old.input, *large], old.output, small, value_info=old.value_info
    )
    model = helper.make_model(graph, opset_imports=whole.opset_import, ir_version=whole.ir_version)
    if opset_of(model) < least_opset:
        model = _upgraded(model, least_opset)
        arrays |= _constants(model.graph)
    del model.graph.input[len(old.input) :]
    del model.graph.initializer[:]
    model.metadata_props.extend(whole.metadata_props)
    return model, Weights(arrays)


def opset_of(model: onnx.ModelProto) -> int:
    return next(opset.version for opset in model.opset_import if not opset.domain)


def _upgraded(model: onnx.ModelProto, opset: int) -> onnx.ModelProto:
    """Convert a model to a newer opset. The nodes that this adds have no names."""
    # The converter refuses an operator that it does not know, unless it has a domain of its own.
    for node in model.graph.node:
        if not node.domain and not onnx.defs.has(node.op_type):
            node.domain = _PLUGINS
    model.opset_import.add(domain=_PLUGINS, version=1)
    try:
        model = version_converter.convert_version(model, opset)
    except (RuntimeError, version_converter.ConvertError) as error:
        raise InputError(
            f"TensorRT 11 needs this model in opset {opset}, and ONNX cannot convert it: "
            f"{str(error).rpartition('failed: ')[2].rstrip('.')}. Export it with opset 17 or later."
        ) from error
    model = onnx.shape_inference.infer_shapes(model)
    for node in model.graph.node:
        node.domain = "" if node.domain == _PLUGINS else node.domain
    opsets = [one for one in model.opset_import if one.domain != _PLUGINS]
    del model.opset_import[:]
    model.opset_import.extend(opsets)
    model.ir_version = max(model.ir_version, helper.find_min_ir_version_for(opsets, True))
    return model


def _constants(graph: onnx.GraphProto) -> Iterator[tuple[str, NDArray[Any]]]:
    """Yield a graph's constants, and remove the Constant nodes that the converter added."""
    yield from ((tensor.name, numpy_helper.to_array(tensor)) for tensor in graph.initializer)
    for index in reversed(range(len(graph.node))):
        if (node := graph.node[index]).op_type == "Constant" and not node.name:
            yield node.output[0], numpy_helper.to_array(node.attribute[0].t)
            del graph.node[index]


def _is_large(array: NDArray[Any]) -> bool:
    return array.size > _MOST_INLINE and array.dtype.kind in "fiub"
