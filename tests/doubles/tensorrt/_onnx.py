"""As much of an ONNX file as the double needs, read without the onnx package."""

from collections import defaultdict, namedtuple

import numpy as np

Node = namedtuple("Node", "name op inputs outputs")
Model = namedtuple("Model", "nodes inputs outputs types weights")

_TYPES = {1: ("FLOAT", "f4"), 6: ("INT32", "i4"), 7: ("INT32", "i8"), 9: ("BOOL", "?")}
_TYPES.update({3: ("INT8", "i1"), 10: ("HALF", "f2")})


def read(data, folder):
    """`types` holds each tensor's type and shape, with -1 for a size that is not known."""
    graph = _fields(_fields(data)[7][0])
    nodes = [
        Node(_texts(node[3])[0], _texts(node[4])[0], _texts(node[1]), _texts(node[2]))
        for node in map(_fields, graph[1])
    ]
    types, weights = {}, {}
    for value in map(_fields, graph[11] + graph[12] + graph[13]):
        tensor = _fields(_fields(value[2][0])[1][0]) if value[2] else _fields(b"\x08\x01")
        dims = [_fields(dim) for shape in tensor[2] for dim in _fields(shape)[1]]
        shape = [dim[1][0] if dim[1] else -1 for dim in dims]
        types[_texts(value[1])[0]] = (_TYPES[tensor[1][0]][0], shape)
    for tensor in map(_fields, graph[5]):
        name, (kind, code) = _texts(tensor[8])[0], _TYPES[tensor[2][0]]
        types[name], weights[name] = (kind, tensor[1]), _values(tensor, code, folder)
    inputs, outputs = ([_texts(_fields(value)[1])[0] for value in graph[n]] for n in (11, 12))
    return Model(nodes, inputs, outputs, types, weights)


def _values(tensor, code, folder):
    if not tensor[13]:
        return np.frombuffer(tensor[9][0], code)
    place = {_texts(entry[1])[0]: _texts(entry[2])[0] for entry in map(_fields, tensor[13])}
    count = int(place["length"]) // np.dtype(code).itemsize
    return np.fromfile(folder / place["location"], code, count, offset=int(place["offset"]))


def _texts(values):
    return [bytes(value).decode() for value in values]


def _fields(data):
    data, fields, position = memoryview(data), defaultdict(list), 0
    while position < len(data):
        tag, position = _varint(data, position)
        if tag & 7 == 0:
            value, position = _varint(data, position)
        else:
            size, position = (
                _varint(data, position) if tag & 7 == 2 else ({1: 8, 5: 4}[tag & 7], position)
            )
            value, position = data[position : position + size], position + size
        fields[tag >> 3].append(value)
    return fields


def _varint(data, position):
    value = shift = 0
    while True:
        value |= (data[position] & 0x7F) << shift
        position, shift = position + 1, shift + 7
        if data[position - 1] < 0x80:
            return value, position
