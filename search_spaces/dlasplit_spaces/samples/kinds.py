"""The kinds of sample file, by the endings of their names."""

from pathlib import Path

IMAGE_ENDINGS = frozenset(
    {".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".webp", ".tif", ".tiff", ".gif", ".ppm", ".pgm"}
)
ARRAY_ENDINGS = frozenset({".npy", ".npz"})
SAMPLE_ENDINGS = IMAGE_ENDINGS | ARRAY_ENDINGS

FOREIGN_ENDINGS = frozenset({".heic", ".heif", ".avif", ".jxl", ".dng", ".raw"})
"""Images that cannot be read here."""


def is_sample(path: Path) -> bool:
    """Whether the name is that of an image or of NumPy arrays."""
    return path.suffix.lower() in SAMPLE_ENDINGS
