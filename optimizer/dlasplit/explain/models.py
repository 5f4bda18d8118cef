"""Preparing a user's model in a temporary folder, for the commands that need no study."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from dlasplit.disk import AnyPath
from dlasplit_spaces.digest import sha256
from dlasplit_spaces.model.lowering.lower import AskVersion
from dlasplit_spaces.model.prepare import prepare
from dlasplit_workers.board import Workload


@contextmanager
def prepared(
    model: AnyPath, shapes: Mapping[str, Sequence[int]] | None, tensorrt: AskVersion | None = None
) -> Iterator[Workload]:
    """Yield the prepared model as a workload, whose file is deleted afterwards.

    Without `tensorrt` the model is not lowered, so it keeps the nodes that a user's log names.
    """
    with tempfile.TemporaryDirectory(prefix="dlasplit-") as folder:
        target = Path(folder, "model.onnx")
        graph = prepare(Path(model).expanduser(), target, shapes, tensorrt)
        yield Workload(graph=graph, model=target, model_sha256=sha256(target))
