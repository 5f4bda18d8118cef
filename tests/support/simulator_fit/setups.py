"""What was run for a published figure: the network, its plan and the board's clocks."""

import re
from functools import cache
from typing import NamedTuple

from dlasplit_spaces.dla.targets import Target
from dlasplit_spaces.graph.records import Graph
from dlasplit_spaces.plan import CHOICE_NAMED, Choice, Plan
from dlasplit_workers.simulator.roofline import DlaLayer, Kernel, Transfer, Work
from tests.support.simulator_fit import classifiers, detectors
from tests.support.simulator_fit.published import PublishedFigure

SINGLE_LAYERS = "single layers"


class Network(NamedTuple):
    """A timed network's graph, and its family."""

    family: str
    """The name shared by similar networks, which are left out of a fit together."""

    graph: Graph


class Clocks(NamedTuple):
    """Each device's peak rate, as a fraction of its rate at full power."""

    gpu: float = 1
    dla: float = 1

    def of(self, work: Work) -> float:
        """Return the fraction that applies to this piece of work."""
        if isinstance(work, Kernel | Transfer):
            return self.gpu
        return self.dla if isinstance(work, DlaLayer) else 1


@cache
def network(model: str, shape: tuple[int, ...]) -> Network | None:
    """Return the network that the table calls `model`, or `None` if it is not defined here."""
    if model.startswith("single layer"):
        return Network(SINGLE_LAYERS, classifiers.single_layer(model, shape))
    if model.startswith("GoogLeNet"):
        return Network("GoogLeNet", classifiers.googlenet(shape))
    if depth := re.match(r"resnet-?(\d+)", model, re.IGNORECASE):
        head = "backbone" not in model
        return Network("ResNet", classifiers.resnet(int(depth[1]), shape, head=head))
    if depth := re.match(r"vgg(\d+)", model):
        return Network("VGG", classifiers.vgg(int(depth[1]), shape))
    if model == "YOLOv5s":
        return Network("YOLOv5s", detectors.yolov5s(shape))
    if model.startswith("YOLO11n"):
        return Network("YOLO11n", detectors.yolo11n(shape, 8 if "8 classes" in model else 80))
    return None


def target_of(figure: PublishedFigure) -> Target:
    """Return a figure's chip and release. Those before 10.3 count as 8.5, the oldest simulated."""
    return Target(figure.chip, (10, 3) if "10.3" in figure.jetpack_tensorrt else (8, 5))


def clocks_of(figure: PublishedFigure) -> Clocks:
    if figure.power_mode == "50W":
        return Clocks(gpu=109 / 171, dla=92 / 105)  # NVIDIA's TOPS for the AGX Orin 64GB
    if mhz := re.match(r"GPU (\d+) MHz; DLA (\d+) MHz", figure.power_mode):
        return Clocks(gpu=int(mhz[1]) / 1300, dla=int(mhz[2]) / 1600)
    return Clocks()


def choice_of(figure: PublishedFigure) -> Choice:
    """Return the device and precision that a figure's engine was asked for."""
    device = "dla" if "DLA" in figure.device_or_split else "gpu"
    return CHOICE_NAMED[f"{device}:{figure.precision.lower()}"]


def plan_of(figure: PublishedFigure, graph: Graph) -> Plan:
    """Return the plan that a figure's source describes."""
    choice, names = choice_of(figure), list(graph.named)
    layers = dict.fromkeys(names, choice)
    if cut := re.search(r"DLA from layer (\d+)", figure.device_or_split):
        layers.update(dict.fromkeys(names[: int(cut[1])], Choice("gpu", choice.precision)))
    if choice.device == "dla" and figure.notes == "FP16 output":
        # The source's build script gets that output by pinning the last convolutions.
        last = (graph.producer[tensor].name for tensor in graph.outputs)
        layers.update(dict.fromkeys(last, Choice("dla", "fp16")))
    return Plan(layers)
