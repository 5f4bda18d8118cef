"""Writing a model as one file, a weight at a time.

Serializing it whole holds four or more copies of the weights at once, which a Jetson cannot spare.
Protobuf lets a message's fields come in any order, so each weight is appended to the graph instead.
"""

from pathlib import Path

import onnx
import onnx_ir as ir


def write_model(model: ir.Model, path: Path) -> None:
    """Write the model with all of its weights inside. This takes the weights out of `model`."""
    weights = []
    for name, value in list(model.graph.initializers.items()):
        if value.const_value is not None and value.const_value.dtype != ir.DataType.STRING:
            weights.append((_weight_header(name, value.const_value), value.const_value))
            del model.graph.initializers[name]
    ir.external_data.load_to_model(model)  # what is left lies in the bodies of Ifs and Loops
    proto = ir.to_proto(model)
    graph = proto.graph.SerializeToString()
    proto.ClearField("graph")
    length = len(graph) + sum(len(header) + tensor.nbytes for header, tensor in weights)
    with path.open("wb") as file:
        file.write(proto.SerializeToString())
        file.write(_field(onnx.ModelProto.GRAPH_FIELD_NUMBER, length) + graph)
        for header, tensor in weights:
            file.write(header)
            file.write(tensor.tobytes())


def _weight_header(name: str, tensor: ir.TensorProtocol) -> bytes:
    """Return the bytes of a graph's `initializer` field that come before its data."""
    described = onnx.TensorProto(name=name, data_type=tensor.dtype, dims=tensor.shape.numpy())
    start = described.SerializeToString()
    start += _field(onnx.TensorProto.RAW_DATA_FIELD_NUMBER, tensor.nbytes)
    return _field(onnx.GraphProto.INITIALIZER_FIELD_NUMBER, len(start) + tensor.nbytes) + start


def _field(number: int, length: int) -> bytes:
    """Return the tag and the length that open a protobuf field of bytes, each as a varint."""
    encoded = bytearray()
    for value in (number << 3 | 2, length):
        while value > 0x7F:
            encoded.append(value & 0x7F | 0x80)
            value >>= 7
        encoded.append(value)
    return bytes(encoded)
