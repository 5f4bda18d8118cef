"""Networks, and a parser that names and multiplies layers as the real one does."""

import weakref
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import as_strided

from . import _api, _onnx
from ._api import Listed, enum
from ._callbacks import say

_ACTIVATIONS = {"Relu": "RELU", "Sigmoid": "SIGMOID", "Tanh": "TANH", "Clip": "CLIP"}
_ACTIVATIONS.update(LeakyRelu="LEAKY_RELU", HardSigmoid="HARD_SIGMOID")
_ELEMENTWISE = {"Add": "SUM", "Sub": "SUB", "Mul": "PROD", "Div": "DIV", "Pow": "POW"}
_ELEMENTWISE.update(Sum="SUM")
_ELEMENTWISE.update(Max="MAX", Min="MIN", Sum="SUM", Equal="EQUAL", Greater="GREATER", Less="LESS")
_OPERATORS = {
    "CONVOLUTION": "Conv",
    "DECONVOLUTION": "ConvTranspose",
    "POOLING": "MaxPool AveragePool",
    "REDUCE": "GlobalAveragePool ReduceMean",
    "SHUFFLE": "Flatten Reshape Transpose Squeeze Unsqueeze",
    "CONCATENATION": "Concat",
    "RESIZE": "Resize",
    "SLICE": "Slice",
    "SCALE": "BatchNormalization",
    "UNARY": "Sin Exp Sqrt Erf Neg",
    "IDENTITY": "Identity Cast",
    "NON_ZERO": "NonZero",
    "MATRIX_MULTIPLY": "MatMul",
}
_KINDS = {op: kind for kind, ops in _OPERATORS.items() for op in ops.split()}
_CONVERSIONS = {"QuantizeLinear": "QUANTIZE", "DequantizeLinear": "DEQUANTIZE"}
if _api.IS_STRONG:
    _CONVERSIONS["Cast"] = "CAST"


class ITensor(Listed):
    def __init__(self, name, kind, shape):
        self._fill(name=name, dtype=enum("DataType")[kind], shape=tuple(shape), allowed_formats=1)
        self._range = None
        self._constant = False

    def set_dynamic_range(self, low, high):
        valid = low < high and self.dtype.name in ("FLOAT", "HALF")
        self._range = max(-low, high) if valid else self._range
        return valid


class ILayer(Listed):
    def __init__(self, name, kind, inputs, outputs, detail):
        self._fill(name=name, precision=None, num_inputs=len(inputs), num_outputs=len(outputs))
        self._kind, self._inputs, self._outputs, self._detail = kind, inputs, outputs, detail
        self._converters = {}

    type = property(lambda self: enum("LayerType")[self._kind])

    def get_input(self, index):
        return self._inputs[index]

    def get_output(self, index):
        return self._outputs[index]


class IConstantLayer(ILayer):
    @property
    def weights(self):
        """Under NumPy 2, the real bindings give this array a stride of 0."""
        is_flawed = not np.__version__.startswith("1.")
        return as_strided(self._detail, strides=(0,)) if is_flawed else self._detail


class IElementWiseLayer(ILayer):
    op = property(lambda self: enum("ElementWiseOperation")[self._detail])


class IActivationLayer(ILayer):
    type = property(lambda self: enum("ActivationType")[self._detail])


class INetworkDefinition(Listed):
    def __init__(self, flags):
        self._is_adjusted = False
        self._flags, self._layers, self._inputs, self._outputs = flags, [], [], []

    num_layers = property(lambda self: len(self._layers))
    num_inputs = property(lambda self: len(self._inputs))
    num_outputs = property(lambda self: len(self._outputs))

    def get_output(self, index):
        return self._outputs[index]

    def mark_output(self, tensor):
        self._outputs.append(tensor)

    def get_layer(self, index):
        return self._layers[index]

    def get_input(self, index):
        return self._inputs[index]


class ParserError(Listed):
    def __init__(self, node, text):
        self._fill(node=lambda: node, desc=lambda: text)


class OnnxParser(Listed):
    def __init__(self, network, logger):
        self._network, self._logger, self._errors, self._repeats = network, logger, [], 0
        network._parser = weakref.ref(self)

    num_errors = property(lambda self: len(self._errors))

    def get_error(self, index):
        return self._errors[index]

    def set_flag(self, flag):
        self._network._is_adjusted |= flag.name == "ADJUST_FOR_DLA"

    def parse_from_file(self, model):
        if _api.MAJOR < 10 and not self._network._flags & 1:
            return self._fail(-1, "This parser only supports networks with an explicit batch.")
        self._network._source = model
        path = Path(model + "")  # the real one takes no Path
        self._model = _onnx.read(path.read_bytes(), path.parent)
        self._tensors = {name: self._tensor(name) for name in self._model.inputs}
        self._network._inputs = list(self._tensors.values())
        for index, node in enumerate(self._model.nodes):
            if not self._import(node):
                return self._fail(index, "Plugin not found, are its name and version correct?")
        self._network._outputs = [self._tensors[name] for name in self._model.outputs]
        return True

    def _fail(self, index, text):
        say(self._logger, "ERROR", text)
        self._errors.append(ParserError(index, text))
        return False

    def _import(self, node):
        name, op, (out, *_) = node.name, node.op, node.outputs
        data = [self._tensors[t] for t in node.inputs if t and t not in self._model.weights]
        if op in _CONVERSIONS:
            self._add(name, _CONVERSIONS[op], self._operands(node.inputs[:1]), out)
        elif op in _ACTIVATIONS:
            self._add(name, "ACTIVATION", data, out, _ACTIVATIONS[op])
        elif op == "HardSwish":
            gate = self._add(name, "ACTIVATION", data, None, "HARD_SIGMOID")
            self._add(None, "ELEMENTWISE", [*data, gate], out, "PROD")
        elif op in _ELEMENTWISE:
            self._add(name, "ELEMENTWISE", self._operands(node.inputs), out, _ELEMENTWISE[op])
        elif op == "Gemm":
            product = self._add(name, "MATRIX_MULTIPLY", self._operands(node.inputs[:2]), None)
            self._add(None, "ELEMENTWISE", [product, *self._operands(node.inputs[2:])], out, "SUM")
        elif op == "Softmax":
            self._add(None, "SHUFFLE", [self._add(name, "SOFTMAX", data, None)], out)
        elif op == "EfficientNMS_TRT":
            self._add(name, "PLUGIN_V2", data, out)
            others = {part: self._tensor(part) for part in node.outputs[1:]}
            self._tensors.update(others)
            self._network._layers[-1]._outputs.extend(others.values())
        elif op == "Split":
            for part in node.outputs:
                self._add(name, "SLICE", data, part)
        elif op == "ReduceMean" and node.inputs[1:] and _api.MAJOR < 10:
            # These parsers overlook axes that are an input, and reduce every axis.
            mean = self._add(name, "REDUCE", data, out)
            mean._fill(shape=(1,) * len(mean.shape))
        elif op in _KINDS:
            self._add(
                name, _KINDS[op], self._operands(node.inputs) if op == "MatMul" else data, out
            )
        else:
            return False
        return True

    def _operands(self, names):
        """A weight becomes a constant layer, and one of low rank gets a shuffle to broadcast it."""
        operands = []
        for name in names:
            if name in self._model.weights:
                weight = self._add(name, "CONSTANT", [], None, self._model.weights[name])
                weight._fill(dtype=self._tensor(name).dtype, shape=self._tensor(name).shape)
                if len(weight.shape) < 2:
                    helper = "ONNXTRT_Broadcast" if _api.MAJOR >= 10 else None
                    weight = self._add(helper, "SHUFFLE", [weight], None)
                operands.append(weight)
            else:
                operands.append(self._tensors[name])
        return operands

    def _add(self, name, kind, inputs, output, detail=None):
        layers = self._network._layers
        unnamed = f"(Unnamed Layer* {len(layers)}) [{kind.title()}]"
        if any(layer.name == name for layer in layers):
            name, self._repeats = f"{name}_{self._repeats}", self._repeats + 1
        if output:
            tensor = self._tensors[output] = self._tensor(output)
        else:
            own = inputs[0].dtype.name if inputs and _api.IS_STRONG else "FLOAT"
            tensor = ITensor(f"{unnamed}_output", own, inputs[0].shape if inputs else ())
        tensor._constant = all(source._constant for source in inputs)
        layers.append(ILayer(name or unnamed, kind, inputs, [tensor], detail))
        layers[-1]._is_adjusted = self._network._is_adjusted
        return tensor

    def _tensor(self, name):
        return ITensor(name, *self._model.types.get(name, ("FLOAT", [-1])))
