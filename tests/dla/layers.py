"""Graphs of one node, with the shapes written out."""

from dlasplit_spaces.graph.records import Graph, Node, Tensor

IMAGE = (1, 8, 16, 16)


def constant(*shape):
    return Tensor(shape, constant=True)


def numbers(*values):
    return Tensor((len(values),), constant=True, values=values)


def layer(op, *inputs, result=None, outputs=1, opset=16, **attributes):
    """An input is a shape, a Tensor, or None if left out. The result is like the first input."""
    given = [Tensor(x) if isinstance(x, tuple) else x for x in inputs or (IMAGE,)]
    reads = tuple(f"x{index}" if x else "" for index, x in enumerate(given))
    writes = tuple(f"y{index}" for index in range(outputs))
    result = Tensor(result) if isinstance(result, tuple) else result or given[0]
    tensors = {name: x for name, x in zip(reads, given, strict=True) if x}
    fed = tuple(name for name, x in tensors.items() if not x.constant)
    node = Node("layer", op, reads, writes, attributes)
    return Graph((node,), tensors | dict.fromkeys(writes, result), fed, writes, opset)


def conv(kernel=(3, 3), source=(1, 8, 64, 64), **attributes):
    return layer("Conv", source, constant(8, source[1], *kernel), **attributes)


def deconv(kernel=(2, 2), **attributes):
    return layer("ConvTranspose", IMAGE, constant(8, 8, *kernel), **attributes)


def pool(op="MaxPool", kernel=2, **attributes):
    return layer(op, kernel_shape=(kernel, kernel), **attributes)


def clip(low, high):
    return layer("Clip", IMAGE, numbers(low), numbers(high))


def resize(side, mode="nearest", grid="asymmetric", rounding="floor", channels=8):
    return layer(
        "Resize",
        IMAGE,
        None,
        constant(4),
        result=(1, channels, side, side),
        mode=mode,
        coordinate_transformation_mode=grid,
        nearest_mode=rounding,
    )


def cut(step):
    return layer("Slice", IMAGE, numbers(0), numbers(16), numbers(2), numbers(step))


def comparison(op, cast_to=1):
    """A comparison, and a Cast of its result to one of ONNX's numbered types."""
    nodes = (
        Node("layer", op, ("a", "b"), ("verdict",)),
        Node("cast", "Cast", ("verdict",), ("y",), {"to": cast_to}),
    )
    tensors = dict.fromkeys("aby", Tensor(IMAGE)) | {"verdict": Tensor(IMAGE, "bool")}
    return Graph(nodes, tensors, ("a", "b"), ("y",), 16)
