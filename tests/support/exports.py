"""Real ONNX exports, kept as skeletons: graphs whose large weights were emptied."""

import tempfile
from pathlib import Path

import numpy as np
import onnx

from dlasplit_spaces.graph.records import Graph
from dlasplit_spaces.model.prepare import prepare


def filled(skeleton: Path) -> onnx.ModelProto:
    """Return a skeleton's model, with seeded noise for its missing weights."""
    model = onnx.load_from_string(skeleton.read_bytes())
    rng = np.random.default_rng(0)
    for tensor in model.graph.initializer:
        if tensor.doc_string.startswith("emptied "):
            spread = np.float32(tensor.doc_string.split()[1])
            tensor.raw_data = (rng.standard_normal(tensor.dims, np.float32) * spread).tobytes()
    return model


def graph_of(model: onnx.ModelProto) -> Graph:
    """Prepare a model as a search would, and return its graph."""
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(model, source := Path(folder, "source.onnx"))
        return prepare(source, Path(folder, "prepared.onnx"))
