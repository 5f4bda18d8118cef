import itertools
import json
from dataclasses import replace

import pytest

from dlasplit_spaces.plan import CHOICE_NAMED, BuildOptions, Plan
from dlasplit_workers.board import Job
from dlasplit_workers.trt.board import TensorRTBoard
from tests.support.models import classifier, workload_of
from tests.support.tensorrt import double_environment, journal


class Bench:
    """A board on the double, with a little ResNet whose every tensor is calibrated."""

    def __init__(self, folder, monkeypatch):
        self.folder = folder
        self._monkeypatch = monkeypatch
        self._numbers = itertools.count()
        self.use()
        self.load(classifier())

    def use(self, **settings):
        for name, value in double_environment(self.folder, **settings).items():
            self._monkeypatch.setenv(name, value)
        self.board = TensorRTBoard()

    def load(self, model):
        workload = workload_of(model, self.folder)
        scales = dict.fromkeys([*workload.graph.inputs, *workload.graph.producer], 0.5)
        self.workload = replace(workload, scales=scales)

    def plan(self, default, by_prefix=None, *, automatic=False, **options):
        layers = {}
        for name in self.workload.graph.named:
            chosen = (c for prefix, c in (by_prefix or {}).items() if name.startswith(prefix))
            layers[name] = CHOICE_NAMED[next(chosen, default)]
        return Plan(layers, BuildOptions(**options), automatic)

    def job(self, plan=None, engine=None, **changes):
        folder = self.folder / f"job{next(self._numbers)}"
        folder.mkdir()
        workload = replace(self.workload, **changes)
        plan = plan or self.plan("gpu:fp16")
        return Job(workload=workload, plan=plan, folder=folder, engine=engine)

    def measure(self, plan=None, **changes):
        self.last = self.job(plan, **changes)
        return self.board.measure(self.last)

    @property
    def builds(self):
        return journal(self.folder, "build")

    @property
    def loads(self):
        return journal(self.folder, "load")

    @property
    def log(self):
        return (self.last.folder / "build.log").read_text()

    @property
    def engine(self):
        return json.loads((self.last.folder / "model.engine").read_text())


@pytest.fixture
def bench(tmp_path, monkeypatch):
    return Bench(tmp_path, monkeypatch)
