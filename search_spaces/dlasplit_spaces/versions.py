"""TensorRT's release numbers, which decide what its parser and its DLA compiler accept."""

import re

from dlasplit_spaces.dla.targets import Version


def parse_version(text: str) -> Version | None:
    """Return the major and minor number of `8.5.2.2`, or `None` for text that is no version."""
    found = re.match(r"(\d+)\.(\d+)", text)
    return (int(found[1]), int(found[2])) if found else None


def format_version(version: Version) -> str:
    return f"{version[0]}.{version[1]}"
