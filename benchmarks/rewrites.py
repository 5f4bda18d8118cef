"""What the rewrites gain, by the rules: `python -m benchmarks.rewrites MODEL...`."""

import sys
import tempfile
from collections import Counter
from pathlib import Path

import dlasplit
from dlasplit_spaces.text import count


def main(models: list[Path]) -> None:
    print("| Model | Nodes on the GPU | Subgraphs | Output error | Rewrites | On the DLA alone |")
    print("|---" * 6 + "|")
    for model in models:
        with tempfile.TemporaryDirectory() as folder:
            done = dlasplit.rewrite(model, Path(folder, "out.onnx"), board="sim:agx-orin")
        alone = dlasplit.check(model, board="sim:agx-orin", dla_only=True).dla_only
        assert alone
        blocked = sum(len(cause.layers) for cause in alone.obstacles)
        cut = len(alone.before) + len(alone.after)
        both = done.before, done.after
        cells = (
            model.stem,
            " to ".join(str(sum(not layer.dla for layer in check.layers)) for check in both),
            " to ".join(str(check.dla_subgraphs) for check in both),
            f"{done.output_error:.0e}",
            ", ".join(f"{n} {name}" for name, n in Counter(s.rewrite for s in done.steps).items()),
            f"No: {count(blocked, 'node')} in the way"
            if blocked
            else f"Yes, less {count(cut, 'node')}",
        )
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main([Path(word) for word in sys.argv[1:]])
