"""Reading an ONNX file, and saying what is wrong with one that cannot be read."""

import math
from collections.abc import Iterator
from pathlib import Path

import onnx
import onnx_ir as ir
from google.protobuf.message import DecodeError, Message

from dlasplit_spaces.errors import InputError

MAX_BYTES = 2_000_000_000
"""The largest model. It is written as one protobuf message, which cannot exceed 2 GiB."""

MAX_NODES = 50_000

_OTHER_FORMATS = {
    b"version https://git-lfs": "is a Git LFS pointer, not the model. Run `git lfs pull`",
    b"/annex/objects": "is a git-annex pointer, not the model. Run `git annex get`",
    b"PK\x03\x04": "is a zip archive or a PyTorch checkpoint. Unpack it, or export it to ONNX",
    b"\x1f\x8b": "is compressed with gzip. Unpack it first",
    b"\x89HDF": "is a Keras model. Export it to ONNX first",
    b"ftrt": "is a TensorRT engine. Give the ONNX file that it was built from",
    b"ptrt": "is a TensorRT engine. Give the ONNX file that it was built from",
    b"<": "is a web page, not a model. Download the file itself",
}


def read_model(path: Path) -> ir.Model:
    """Parse the file and check that its weights, inside it or beside it, are all there."""
    proto = _parse(path)
    if len(proto.graph.node) > MAX_NODES:
        raise InputError(
            f"{path} has {len(proto.graph.node):,} nodes, and the limit is {MAX_NODES:,}. "
            "Search a part of the model, such as its backbone."
        )
    _external_files(path, proto)
    model = ir.from_proto(proto)
    ir.external_data.set_base_dir(model.graph, path.parent)
    _check_weights(path, model)
    return model


def external_files(path: Path) -> list[Path]:
    """Return the files beside a model that hold its weights, relative to its folder."""
    return _external_files(path, _parse(path))


def check_size(path: Path, size: int) -> None:
    """Raise `InputError` if a model of `size` bytes is too large."""
    if size > MAX_BYTES:
        raise InputError(
            f"{path} comes to {size / 1e9:.1f} GB with its weights, and the limit is "
            f"{MAX_BYTES / 1e9:.0f} GB. Search a part of the model, such as its backbone."
        )


def _parse(path: Path) -> onnx.ModelProto:
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give the .onnx file itself.")
    try:
        check_size(path, path.stat().st_size)
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    if not data:
        raise InputError(f"{path} is empty. Copy or export the model again.")
    for start, problem in _OTHER_FORMATS.items():
        if data[:64].removeprefix(b"\xef\xbb\xbf").lstrip().startswith(start):
            raise InputError(f"{path} {problem}.")
    # Every exporter writes the IR version first, which is field 1.
    if data.startswith(b"\x08"):
        broken = InputError(f"{path} is cut short or damaged. Copy or export the model again.")
    else:
        broken = InputError(f"{path} is not an ONNX model. Export the model to ONNX first.")
    try:
        proto = onnx.ModelProto.FromString(data)
    except DecodeError as error:
        raise broken from error
    if not proto.graph.output or not proto.opset_import:
        raise broken
    return proto


def _check_weights(path: Path, model: ir.Model) -> None:
    tensors = [
        value.const_value
        for graph in model.graphs()
        for value in graph.initializers.values()
        if value.const_value is not None
    ]
    check_size(path, sum(tensor.nbytes for tensor in tensors))
    for tensor in tensors:
        if isinstance(tensor, ir.ExternalTensor):
            _check_external(path, tensor)
        elif isinstance(tensor, ir.TensorProtoTensor) and _is_emptied(tensor.raw):
            raise InputError(
                f"{path} has no data for its weight {tensor.name!r}. "
                "Export the model again with its weights."
            )


def _is_emptied(tensor: onnx.TensorProto) -> bool:
    has_data = any(
        field.name.endswith("_data") and len(value) for field, value in tensor.ListFields()
    )
    return math.prod(tensor.dims) > 0 and not has_data


def _external_files(path: Path, proto: onnx.ModelProto) -> list[Path]:
    entries = (entry for tensor in _tensors(proto) for entry in tensor.external_data)
    locations = dict.fromkeys(Path(entry.value) for entry in entries if entry.key == "location")
    for location in locations:
        if location.is_absolute() or ".." in location.parts:
            raise InputError(
                f"{path} keeps weights in {location}, outside its own folder. "
                "Save the model again with its weights beside it."
            )
        if not (file := path.parent / location).is_file():
            raise InputError(
                f"{path} keeps its weights in {file}, which is missing. Copy it there."
            )
    return list(locations)


def _tensors(message: Message) -> Iterator[onnx.TensorProto]:
    """Yield every tensor in a message: in initializers, attributes, loop bodies and functions."""
    if isinstance(message, onnx.TensorProto):
        yield message
    elif not isinstance(message, onnx.ValueInfoProto):
        for field, value in message.ListFields():
            if field.type == field.TYPE_MESSAGE:
                for part in [value] if isinstance(value, Message) else value:
                    yield from _tensors(part)


def _check_external(path: Path, tensor: ir.ExternalTensor) -> None:
    file = path.parent / tensor.location
    if file.stat().st_size < (tensor.offset or 0) + tensor.nbytes:
        raise InputError(
            f"{file}, which holds the weights of {path.name}, is cut short. "
            "Copy it again, or run `git lfs pull` if Git keeps it."
        )
