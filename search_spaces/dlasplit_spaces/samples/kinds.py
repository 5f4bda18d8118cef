"""The kinds of sample file, by the endings of their names."""

from pathlib import Path

IMAGE_ENDINGS = frozenset(
    {".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".webp", ".tif", ".tiff", ".gif", ".ppm", ".pgm"}
)
ARRAY_ENDINGS = frozenset({".npy", ".npz"})
SAMPLE_ENDINGS = IMAGE_ENDINGS | ARRAY_ENDINGS

FOREIGN_ENDINGS = frozenset({".heic", ".heif", ".avif", ".jxl", ".dng", ".raw"})
"""The endings of image formats that dlasplit cannot read."""


def is_sample(path: Path) -> bool:
    """Return whether the name is that of an image or of NumPy arrays."""
    return path.suffix.lower() in SAMPLE_ENDINGS
