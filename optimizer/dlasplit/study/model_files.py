"""Checking that a model file in a study's folder is still the one that was measured."""

from pathlib import Path

from dlasplit_spaces.digest import sha256
from dlasplit_spaces.errors import InputError


def check_model_file(path: Path, expected_sha256: str) -> None:
    """Raise `InputError` if the file is missing or has changed."""
    if not path.is_file() or sha256(path) != expected_sha256:
        raise InputError(
            f"{path} is not the model that this study measured. "
            "Restore it from a copy, or start a new study."
        )
