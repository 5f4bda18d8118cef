"""The fit: its networks are the published ones, and the shipped speeds are its result."""

import json
from dataclasses import asdict, replace

import pytest

from dlasplit_workers.simulator.modules import FITTED_FILE
from tests.support.models import shared
from tests.support.simulator_fit import classifiers, detectors
from tests.support.simulator_fit.fit import fit_speeds
from tests.support.simulator_fit.observations import observe
from tests.support.simulator_fit.priors import guess
from tests.support.simulator_fit.published import TABLE, read_figures
from tests.support.simulator_fit.validation import leave_families_out


@pytest.fixture(scope="module")
def observations():
    return observe(read_figures(shared(TABLE).parent))[0]


@pytest.mark.parametrize(
    ("build", "gmacs", "million_weights"),
    [
        (lambda: classifiers.resnet(34, (1, 3, 224, 224)), 3.66, 21.8),
        (lambda: classifiers.resnet(50, (1, 3, 224, 224)), 4.09, 25.6),
        (lambda: classifiers.vgg(16, (1, 3, 224, 224)), 15.47, 138.4),
        (lambda: classifiers.googlenet((1, 3, 224, 224)), 1.59, 7.0),
        (lambda: detectors.yolov5s((1, 3, 640, 640)), 16.5 / 2, 7.2),
        (lambda: detectors.yolo11n((1, 3, 640, 640), 80), 6.5 / 2, 2.6),
    ],
)
def test_a_network_has_its_well_known_size(build, gmacs, million_weights):
    graph = build()
    assert graph.macs / 1e9 == pytest.approx(gmacs, rel=0.01)
    assert sum(map(graph.weights, graph.nodes)) / 1e6 == pytest.approx(million_weights, rel=0.03)


@pytest.mark.slow
@pytest.mark.parametrize("chip", ["orin", "xavier"])
def test_the_shipped_speeds_are_those_that_the_fit_gives(observations, chip):
    fitted = fit_speeds(chip, [row for row in observations if row.figure.chip == chip])
    shipped = json.loads(FITTED_FILE.read_text())[chip]
    assert shipped == pytest.approx(asdict(fitted), rel=0.01), "run benchmarks.simulator_fit again"


def test_a_family_left_out_has_no_say_in_its_prediction(observations):
    def predictions(rows):
        results = leave_families_out("xavier", rows, guess("xavier"))
        return {row.observation.figure.line: (row.held_out_ms, row.naive_ms) for row in results}

    vgg, resnet = (
        next(row for row in observations if row.figure.model.startswith(name))
        for name in ("vgg16", "resnet34")
    )
    before = predictions([vgg, resnet])
    after = predictions([replace(vgg, figure=replace(vgg.figure, value="100")), resnet])
    assert after[vgg.figure.line] == before[vgg.figure.line]
    assert after[resnet.figure.line] != before[resnet.figure.line]
