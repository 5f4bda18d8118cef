"""Pictures of coloured shapes, to calibrate with: python -m dlasplit_spaces.zoo.scenes FOLDER"""

import random
import sys
from pathlib import Path

from PIL import Image, ImageDraw, ImageFilter


def write_scenes(folder: Path, count: int = 12, size: tuple[int, int] = (640, 480)) -> Path:
    """Write the same `count` random pictures to `folder` each time, and return the folder."""
    rng = random.Random(0)
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(count):
        image = Image.new("RGB", size, tuple(rng.randbytes(3)))
        pen = ImageDraw.Draw(image)
        for _ in range(20):
            left, right = sorted(rng.sample(range(size[0]), 2))
            top, bottom = sorted(rng.sample(range(size[1]), 2))
            draw = rng.choice((pen.ellipse, pen.rectangle))
            draw((left, top, right, bottom), tuple(rng.randbytes(3)))
        image.filter(ImageFilter.SMOOTH).save(folder / f"{number:03d}.jpg")
    return folder


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    write_scenes(Path(sys.argv[1]))
