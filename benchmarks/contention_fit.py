"""Fit the simulator's contention and power to published joint runs, and give its error on others.

python -m benchmarks.contention_fit [CSV] [--write]

The publications give each engine's time alone, but seldom its stretches. The table below has our
reading of each run's notes, which is model-labelled: every engine runs flat out, its subgraphs are
of equal length, and each stretch on the GPU between them is short. Runs beside a language model,
runs that include work on the CPU, and runs with no figure for the engine alone are left out.
"""

import argparse
import csv
import json
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import least_squares, nnls

from dlasplit_workers.simulator.joint_run import CONTENTION_FILE
from dlasplit_workers.simulator.modules import POWER_FILE, Power
from dlasplit_workers.simulator.queues import Contention, Source, Trace, simulate

_SHORT_STRETCH_MS = 0.04
_FRAMES = 12
_FIRST_GUESS = Contention(0.1, 0.15, 0.05, 0.05, 0.15)
_ORIN_NX_GPU_WATTS = 22.47  # from the notes of orinnx-rn18-fp16


class Engine(NamedTuple):
    """An engine of a published run."""

    solo: tuple[str, int] | float
    """The run and the row that have its figure alone, or that figure in frames a second."""

    loadables: int = 0
    core: int = 0
    uses_gpu: bool = True
    copies: int = 1


class Published(NamedTuple):
    """A published run, and for each of its rows the engines whose rates add up to that figure."""

    source: str
    name: str
    engines: Sequence[Engine]
    rows: Sequence[Sequence[int]]


def _pair(source: str, name: str, loadables: int, *, uses_gpu: bool = True) -> Published:
    engines = [Engine((name, 0), loadables, core, uses_gpu) for core in (0, 1)]
    return Published(source, name, engines, [[0]])


_RN50 = [
    Engine(("orin-rn50-gpu_dla0", 0)),
    *(Engine(("orin-rn50-gpu_dla0", 1), 2, n) for n in (0, 1)),
]
_CONV = [Engine(("orin-conv-forum", 0)), *(Engine(("orin-conv-forum", 1), 1, n) for n in (0, 1))]
_PRIVATE = [
    Engine(("orin-2745-all", 0)),
    *(Engine(("orin-2745-all", 1), 1, n, False) for n in (0, 1)),
]
_PATCH = [Engine(("nx-proc-all", 0)), *(Engine(("nx-proc-2dla", 0), 2, n) for n in (0, 1))]
_PATCH_FP16 = [Engine(("nx-proc-all-fp16", 0)), *(Engine(49.3, 2, n) for n in (0, 1))]
_GOOGLENET = [Engine(("xavier-googlenet-pair", 0)), Engine(("xavier-googlenet-pair", 1), 1)]
_TWO_ON_GPU = [Engine(("xavier-two-gpu-models", row)) for row in (0, 1)]
_RUNS = (
    Published("yyshin-katech", "orin-rn50-gpu_dla0", _RN50[:2], [[0], [1]]),
    Published("yyshin-katech", "orin-rn50-dla0_dla1", _RN50[1:], [[0], [1]]),
    Published("yyshin-katech", "orin-rn50-gpu_dla0_dla1", _RN50, [[0], [1], [2]]),
    *(_pair("Hi5808", f"orinnx-conv{n}", 1, uses_gpu=False) for n in (2, 8, 32)),
    _pair("Hi5808", "orinnx-conv8-add", 1),
    _pair("Hi5808", "orinnx-rn18-fp16", 9),
    _pair("Hi5808", "orinnx-rn18-int8", 16),
    Published("NVIDIA's forum", "orin-conv-forum", _CONV, [[0], [1]]),
    Published("NVIDIA's forum", "xavier-two-gpu-models", _TWO_ON_GPU, [[0], [1]]),
    Published("TensorRT's tracker", "orin-2745-2dla", _PRIVATE[1:], [[0], [1]]),
    Published("TensorRT's tracker", "orin-2745-all", _PRIVATE, [[0], [1]]),
    Published("TensorRT's tracker", "orin-2745-gpu-dla", _PRIVATE[:2], [[0], [1]]),
    Published("TensorRT's tracker", "orin-2745-one-core", _PRIVATE[1:2] * 2, [[0]]),
    Published("kimchsi90", "nx-proc-2dla", _PATCH[1:], [[0, 1]]),
    Published("kimchsi90", "nx-proc-gpu-dla", _PATCH[:2], [[0, 1]]),
    Published("kimchsi90", "nx-proc-all", _PATCH, [[0, 1, 2]]),
    Published("kimchsi90", "nx-proc-all-fp16", _PATCH_FP16, [[0, 1, 2]]),
    Published("kimchsi90", "nx-two-streams", [Engine(("nx-two-streams", 0), copies=2)], [[0]]),
    Published("HaX-CoNN", "xavier-googlenet-pair", _GOOGLENET, [[0], [1]]),
)
_MODULES = {"yyshin-katech": "agx-orin", "Hi5808": "orin-nx", "kimchsi90": "xavier-nx"}

_Table = dict[str, list[dict[str, str]]]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.contention_fit", description=__doc__)
    parser.add_argument(
        "csv", nargs="?", type=Path, default="../shared/data/concurrent-measurements.csv"
    )
    parser.add_argument("--write", action="store_true", help="store the fit in the simulator")
    arguments = parser.parse_args()
    table: _Table = {}
    with arguments.csv.open(encoding="utf-8") as file:
        for row in csv.DictReader(file):
            table.setdefault(row["run"], []).append(row)

    print(
        "| Source left out | Figures | Mean error | Worst | With no contention |",
        "|---" * 5 + "|",
        sep="\n",
    )
    for source in dict.fromkeys(run.source for run in _RUNS):
        own = [run for run in _RUNS if run.source == source]
        fitted = _fit(table, [run for run in _RUNS if run.source != source])
        errors = np.abs(np.expm1(_log_errors(table, own, fitted)))
        alone = np.abs(np.expm1(_log_errors(table, own, None)))
        print(
            f"| {source} | {len(errors)} |",
            *(f"{cell:.0%} |" for cell in (errors.mean(), errors.max(), alone.mean())),
            flush=True,
        )
    contention = _fit(table, _RUNS)
    powers = {module: _fit_power(table, source, contention) for source, module in _MODULES.items()}
    print(f"\n{contention}\n{powers}")
    if arguments.write:
        CONTENTION_FILE.write_text(json.dumps(contention._asdict(), indent=2) + "\n")
        by_module = {module: power._asdict() for module, power in powers.items()}
        POWER_FILE.write_text(json.dumps(by_module, indent=2) + "\n")


def _fps(row: dict[str, str], column: str) -> float:
    return 1000 / float(row[column]) if row["unit"] == "ms" else float(row[column])


def _source(table: _Table, engine: Engine, process: int) -> Source:
    solo = engine.solo
    ms = 1000 / (_fps(table[solo[0]][solo[1]], "solo") if isinstance(solo, tuple) else solo)
    stretches = [(False, ms)]
    if engine.loadables:
        between = [(False, _SHORT_STRETCH_MS)] * engine.uses_gpu
        dla_ms = ms - (engine.loadables + 1) * _SHORT_STRETCH_MS * engine.uses_gpu
        stretches = between + [(True, dla_ms / engine.loadables), *between] * engine.loadables
    return Source(stretches, process, engine.core, engine.copies)


def _trace(table: _Table, engines: Sequence[Engine], contention: Contention) -> Trace:
    sources = [_source(table, engine, number) for number, engine in enumerate(engines)]
    return simulate(sources, contention, _FRAMES)


def _log_errors(
    table: _Table, runs: Sequence[Published], contention: Contention | None
) -> NDArray[np.float64]:
    """Return the error in each published rate. Without `contention`, engines run as if alone."""
    errors = []
    for run in runs:
        if contention:
            rates = list(map(_trace(table, run.engines, contention).fps, range(len(run.engines))))
        else:
            rates = [
                _trace(table, [engine._replace(copies=1)], _FIRST_GUESS).fps(0)
                for engine in run.engines
            ]
        for row, engines in zip(table[run.name], run.rows, strict=True):
            errors.append(np.log(sum(rates[engine] for engine in engines) / _fps(row, "co_run")))
    return np.array(errors)


def _fit(table: _Table, runs: Sequence[Published]) -> Contention:
    """Fit by robust least squares. The steps are large, since a schedule changes in jumps."""

    def residuals(values: NDArray[np.float64]) -> NDArray[np.float64]:
        pull = 0.02 * np.log(values / _FIRST_GUESS)  # keeps what no run tells near its guess
        return np.concatenate([_log_errors(table, runs, Contention(*values)), pull])

    found = least_squares(
        residuals,
        _FIRST_GUESS,
        bounds=(0.005, 1),
        diff_step=0.25,
        loss="soft_l1",
        f_scale=0.1,
        max_nfev=10,
    )
    return Contention(*found.x.round(3).tolist())


def _fit_power(table: _Table, source: str, contention: Contention) -> Power:
    """Fit one module's watts to the loads of its runs, alone and together.

    Where only a total rate is published, the simulation divides it among the engines.
    """
    seen: dict[tuple[Engine, ...], tuple[list[float], float]] = {}
    for run in (run for run in _RUNS if run.source == source):
        rates = np.array(
            list(map(_trace(table, run.engines, contention).fps, range(len(run.engines))))
        )
        for row, engines in zip(table[run.name], run.rows, strict=True):
            # A run with one row for several like engines gives the rate of each.
            scaled = list(engines) if len(run.rows) > 1 else slice(None)
            rates[scaled] *= _fps(row, "co_run") / rates[list(engines)].sum()
            alone = run.engines[engines[0]]._replace(copies=1, core=0)
            seen[(alone,)] = [_fps(row, "solo")], float(row["solo_watts"])
        seen[tuple(run.engines)] = rates.tolist(), float(row["co_run_watts"])
    loads, watts = ([[1, 1, 0]], [_ORIN_NX_GPU_WATTS]) if source == "Hi5808" else ([], [])
    for running, (each_fps, total_watts) in seen.items():
        pairs = zip(running, each_fps, strict=True)
        loads.append(
            [1, *np.sum([_source(table, one, 0).loads(fps) for one, fps in pairs], axis=0)]
        )
        watts.append(total_watts)
    fitted, _ = nnls(loads, watts)
    worst = np.abs(np.dot(loads, fitted) / watts - 1).max()
    print(f"The power of {_MODULES[source]} fits its {len(watts)} figures within {worst:.0%}.")
    return Power(*fitted.round(1).tolist())


if __name__ == "__main__":
    main()
