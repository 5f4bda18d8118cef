"""Storing batches of named arrays in one .npz file, whose keys are `NUMBER/NAME`."""

import zipfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from dlasplit_spaces.samples.records import Arrays


def write_batches(path: Path, batches: Iterable[Arrays]) -> None:
    with zipfile.ZipFile(path, "w") as archive:
        for number, batch in enumerate(batches):
            for name, array in batch.items():
                with archive.open(f"{number}/{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, array)


def read_batches(path: Path) -> Iterator[Arrays]:
    with np.load(path) as archive:
        keys: dict[int, dict[str, str]] = {}
        for key in archive:
            number, _, name = key.partition("/")
            keys.setdefault(int(number), {})[name] = key
        for _, batch in sorted(keys.items()):
            yield {name: archive[key] for name, key in batch.items()}


def joined(batches: Sequence[Arrays]) -> Arrays:
    """Concatenate batches along the first axis. Arrays whose other axes differ are flattened."""
    arrays = {}
    for name in batches[0]:
        parts = [np.atleast_1d(batch[name]) for batch in batches]
        alike = len({part.shape[1:] for part in parts}) == 1
        arrays[name] = np.concatenate(parts, axis=0 if alike else None)
    return arrays
