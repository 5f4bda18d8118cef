"""Finding the samples under some paths, and setting a part of them aside for checking."""

import logging
import random
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from dlasplit_spaces.errors import InputError
from dlasplit_spaces.graph.records import Graph
from dlasplit_spaces.samples import arrays, images
from dlasplit_spaces.samples.kinds import ARRAY_ENDINGS, IMAGE_ENDINGS
from dlasplit_spaces.samples.paths import sample_groups
from dlasplit_spaces.samples.records import Samples
from dlasplit_spaces.space.definition import ImageSection
from dlasplit_spaces.text import count, first_few

MOST_SAMPLES = 512
MOST_CHECKED = 64
_MOST_CHECKED_BYTES = 100_000_000

_log = logging.getLogger("dlasplit.samples")


def find_samples(
    graph: Graph, paths: Sequence[Path], how: ImageSection | None, scratch: Path
) -> Samples:
    """Return the samples under some paths, in a shuffled order that is the same each time.

    If there are both images and arrays, only the images are used.
    """
    files = [pair for group in sample_groups(paths) for pair in group]
    random.Random(0).shuffle(files)
    if pictures := [pair for pair in files if pair[1].suffix.lower() in IMAGE_ENDINGS]:
        if others := [name for name, file in files if file.suffix.lower() in ARRAY_ENDINGS]:
            _log.warning(
                "Using the images, and not %s: the two cannot be mixed.", first_few(others)
            )
        reader = images.ImageReader(graph, how)
        found = Samples(reader.samples(pictures, MOST_SAMPLES), reader.rows)
    elif not files:
        found = Samples([])
    else:
        found = arrays.read_arrays(graph, files[:MOST_SAMPLES], scratch)
        found = replace(
            found, each=random.Random(0).sample(found.each, min(len(found), MOST_SAMPLES))
        )
    if len(found) < 2:
        raise InputError(
            f"{first_few([str(path) for path in paths])} has {count(len(found), 'usable sample')}, "
            "and it takes one to calibrate and another to check. "
            "Give a few dozen or more."
        )
    return found


def set_aside(graph: Graph, samples: Samples) -> tuple[Samples, Samples]:
    """Split samples into a part to calibrate on and about a quarter to check accuracy on.

    The second part is a whole number of batches if possible.
    """
    ends = (graph.tensors[name] for name in (*graph.inputs, *graph.outputs))
    bytes_each = max(1, 4 * sum(tensor.size for tensor in ends) // samples.rows)
    wanted = max(1, min(len(samples) // 4, MOST_CHECKED, _MOST_CHECKED_BYTES // bytes_each))
    checked = min(wanted + -wanted % samples.rows, len(samples) // 2)
    for_calibration = replace(samples, each=samples.each[checked:])
    for_checking = replace(samples, each=samples.each[:checked])
    return for_calibration, for_checking
