"""The table of published figures, and why some of its rows cannot be used."""

import csv
from dataclasses import dataclass
from pathlib import Path

from dlasplit_spaces.dla.targets import Chip

TABLE = "jetson-measurements.csv"

_NO_TIMINGS = ("build_time", "power", "power_at_10hz", "top1", "coco_ap")


@dataclass(frozen=True, kw_only=True)
class PublishedFigure:
    """One row of the table."""

    line: int
    model: str
    input_shape: str
    batch: str
    board: str
    power_mode: str
    jetpack_tensorrt: str
    device_or_split: str
    precision: str
    metric: str
    value: str
    unit: str
    source: str
    notes: str

    @property
    def chip(self) -> Chip:
        return "xavier" if "Xavier" in self.board else "orin"

    @property
    def shape(self) -> tuple[int, ...]:
        sizes = tuple(map(int, self.input_shape.split("x")))
        return (int(self.batch), *((3, *sizes) if len(sizes) == 2 else sizes))

    @property
    def is_rough(self) -> bool:
        """Whether it includes time that is not simulated: the host's, or a slowed clock's."""
        return self.metric.startswith("latency") or "clocks not locked" in self.notes

    @property
    def ms(self) -> float:
        """The time of one batch. A throughput is that of two cores, with an engine on each."""
        if self.metric == "throughput":
            return 2 * int(self.batch) * 1000 / float(self.value)
        return float(self.value)


def read_figures(folder: Path) -> list[PublishedFigure]:
    with (folder / TABLE).open(newline="", encoding="utf-8") as file:
        return [
            PublishedFigure(line=line, **row)
            for line, row in enumerate(csv.DictReader(file), start=2)
        ]


def reason_unusable(figure: PublishedFigure) -> str | None:
    """Return why a figure says nothing of an AGX board's speeds, or `None` if it is usable.

    The figure's value plays no part in this.
    """
    metric = figure.metric
    reasons = {
        "no inference time (build time, power, accuracy)": metric in _NO_TIMINGS,
        "an NX module, input shape not stated": "NX" in figure.board,
        "precision not stated": not figure.precision,
        "other engines ran at the same time": metric.endswith("_concurrent"),
        "the cost of an extra output, which is no change of device": metric == "extra_output_cost",
        "a Q/DQ model, which is another graph": "Q/DQ" in figure.notes,
        "a run that is used already, with host copies added": metric == "latency_mean",
        "RetinaNet, whose variant is not stated": figure.model.startswith("RetinaNet"),
        "a rewritten YOLO11n, whose graph is not at hand": figure.model.startswith("YOLO11-DLA"),
        "an engine that is used already, at lower power": (
            "ResNet" in figure.model and figure.power_mode != "MAXN"
        ),
    }
    return next((reason for reason, holds in reasons.items() if holds), None)
