"""The fit's results as Markdown tables."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from statistics import median

from tests.support.simulator_fit.observations import Observation
from tests.support.simulator_fit.published import PublishedFigure
from tests.support.simulator_fit.setups import SINGLE_LAYERS, choice_of
from tests.support.simulator_fit.validation import HeldOutPrediction


def rows_table(used: Sequence[Observation], unused: Mapping[str, Sequence[PublishedFigure]]) -> str:
    """Return the table of which published rows were used, and why the others were not."""
    groups = {
        "used: a whole inference": [row.figure for row in used if row.is_whole],
        "used: part of a profile": [row.figure for row in used if not row.is_whole],
        **{f"not used: {reason}": figures for reason, figures in unused.items()},
    }
    rows = ((name, str(len(figures)), _lines(figures)) for name, figures in groups.items())
    return _table(("Published rows", "Count", "Lines"), rows)


def errors_table(predictions: Sequence[HeldOutPrediction]) -> str:
    """Return the table of errors for each family that was left out."""
    groups: dict[str, list[HeldOutPrediction]] = {}
    for prediction in predictions:
        name = f"{prediction.observation.figure.chip.title()}, {prediction.observation.family}"
        groups.setdefault(name, []).append(prediction)
    groups["All models"] = [
        prediction for prediction in predictions if prediction.observation.family != SINGLE_LAYERS
    ]
    rows = ((name, str(len(group)), *_errors(group)) for name, group in groups.items())
    return _table(
        ("Left out", "Timings", "Simulator", "Naive", "Simulator, nothing left out"), rows
    )


def timings_table(predictions: Sequence[HeldOutPrediction]) -> str:
    """Return the table of each network's published and predicted times."""
    rows = []
    for observation, *times in predictions:
        figure = observation.figure
        if observation.family != SINGLE_LAYERS:
            what = (str(figure.line), figure.chip, figure.model, figure.batch)
            rows.append(
                (*what, str(choice_of(figure)), *(f"{ms:.2f}" for ms in (figure.ms, *times)))
            )
    heading = ("Line", "Chip", "Model", "Batch", "Asked", "Published")
    return _table((*heading, "Simulated, left out", "Naive, left out", "Simulated, fitted"), rows)


def _errors(predictions: Sequence[HeldOutPrediction]) -> list[str]:
    """Return each predictor's median and worst factor between its times and the published ones."""
    factors = (
        [max(ms / observation.figure.ms, observation.figure.ms / ms) for ms in times]
        for observation, *times in predictions
    )
    return [f"{median(column):.2f} ({max(column):.2f})" for column in zip(*factors, strict=True)]


def _lines(figures: Sequence[PublishedFigure]) -> str:
    """Return the figures' line numbers, with consecutive ones as ranges."""
    runs = groupby(enumerate(figure.line for figure in figures), lambda pair: pair[1] - pair[0])
    spans = ([line for _, line in run] for _, run in runs)
    return " ".join(f"{span[0]}-{span[-1]}" if span[1:] else str(span[0]) for span in spans)


def _table(heading: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (heading, ["---"] * len(heading), *rows))
