"""Finding the definition of a search space: a preset, or a space file."""

from pathlib import Path

from pydantic import BaseModel

from dlasplit_spaces.errors import InputError
from dlasplit_spaces.space.definition import (
    PRESETS,
    BuildSection,
    ImageSection,
    LayerRule,
    SpaceDefinition,
)
from dlasplit_spaces.text import known_name, suggestion
from dlasplit_spaces.yaml_file import read_yaml

_SECTIONS: dict[str, type[BaseModel]] = {
    "build": BuildSection,
    "images": ImageSection,
    "layers": LayerRule,
}


def preset_named(space: str | Path) -> str | None:
    """Return the preset that a name stands for in any letter case, or `None`.

    An existing file wins, unless its name is exactly that of a preset.
    """
    if isinstance(space, Path) or (space not in PRESETS and Path(space).is_file()):
        return None
    name = known_name(space, PRESETS)
    return name if name in PRESETS else None


def load_definition(space: str | Path) -> SpaceDefinition:
    """Load a preset by its name, or a YAML space file by its path."""
    if preset := preset_named(space):
        return SpaceDefinition(**PRESETS[preset])
    path = Path(space)
    if not path.exists():
        raise InputError(
            f"{str(space)!r} is neither a file nor a preset ({', '.join(PRESETS)})."
            + suggestion(str(space), PRESETS)
        )
    if not (definition := read_yaml(path, SpaceDefinition, _SECTIONS)):
        raise InputError(f"{path} has no settings. Check that it was saved, or leave --space out.")
    return definition
