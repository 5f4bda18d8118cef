#!/usr/bin/env python3
"""Put the header.json beside this script before a TensorRT engine, as Ultralytics expects.

python3 add_header.py ENGINE OUT
"""

from __future__ import annotations

import argparse
import json
import sys
from pathlib import Path

HEADER = "header.json"


def add_header(header: object, engine: Path, out: Path) -> None:
    """Write the header and the engine to `out`. Any header that the engine has is replaced."""
    data = engine.read_bytes()
    end = 4 + int.from_bytes(data[:4], "little")
    if data[4:5] == b"{" and data[end - 1 : end] == b"}":
        data = data[end:]
    text = json.dumps(header).encode()
    with out.open("wb") as file:
        file.writelines((len(text).to_bytes(4, "little"), text, data))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("engine", type=Path, help="as build_engine.py writes one")
    parser.add_argument("out", type=Path, help="Ultralytics wants its name to end in .engine")
    arguments = parser.parse_args()
    try:
        header = json.loads(Path(__file__).with_name(HEADER).read_bytes())
        add_header(header, arguments.engine, arguments.out)
    except OSError as error:
        sys.exit(f"Cannot use {error.filename or arguments.out}: {error.strerror}. Check the path.")
    except ValueError as error:
        sys.exit(f"{HEADER} is not JSON ({error}). Fix it, or export the bundle again.")
    print(f"Wrote {arguments.out}")


if __name__ == "__main__":
    main()
