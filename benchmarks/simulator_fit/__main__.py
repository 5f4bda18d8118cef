"""Fit the simulated AGX boards to published timings, and report the error on models left out."""

import argparse
import json
from dataclasses import asdict
from pathlib import Path

from benchmarks.simulator_fit import report
from dlasplit_workers.simulator.modules import FITTED_FILE
from tests.support.simulator_fit.fit import fit_speeds
from tests.support.simulator_fit.observations import observe
from tests.support.simulator_fit.priors import PEAKS
from tests.support.simulator_fit.published import TABLE, read_figures
from tests.support.simulator_fit.validation import HeldOutPrediction, leave_families_out


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.simulator_fit", description=__doc__)
    parser.add_argument(
        "data", nargs="?", type=Path, default=Path("../shared/data"), help=f"the folder of {TABLE}"
    )
    parser.add_argument("--out", type=Path, default=FITTED_FILE, help="where the speeds go")
    arguments = parser.parse_args()
    if not (arguments.data / TABLE).is_file():
        parser.error(f"{arguments.data} has no {TABLE}. Name the folder that holds it.")

    used, unused = observe(read_figures(arguments.data))
    fitted = {}
    predictions: list[HeldOutPrediction] = []
    for chip in PEAKS:
        observations = [row for row in used if row.figure.chip == chip]
        speeds = fit_speeds(chip, observations)
        fitted[chip] = {name: float(f"{value:.3g}") for name, value in asdict(speeds).items()}
        predictions += leave_families_out(chip, observations, speeds)
    arguments.out.write_text(json.dumps(fitted, indent=2) + "\n")

    print(
        report.rows_table(used, unused),
        "Whole inferences, in ms:",
        report.timings_table(predictions),
        "The factor between simulated and published time, as median (worst):",
        report.errors_table(predictions),
        f"Wrote {arguments.out}",
        sep="\n\n",
    )


if __name__ == "__main__":
    main()
