"""Imports run one way: between the packages, and between the folders and modules of each."""

import ast
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]

# Each part may import only the parts that are listed before it.
ORDER = {
    "search_spaces/dlasplit_spaces": """
        errors digest text yaml_file steps telemetry onnx_runtime plan graph dla versions runtimes
        layouts space calibration_cache samples accuracy calibration typed model rewrites ends
        zoo __init__
    """,
    "workers/dlasplit_workers": """
        board deadline locks machine transfer release guarded parsers advice simulator trt ssh
        specs cluster sources __init__
    """,
    "optimizer/dlasplit": """
        disk strict_json long_steps quantities changes boards
        figures limits goal results metrics statuses study names options scenario_file protocol
        selection plans cost_model solver strategy samplers pool setup tuner own_study deployment
        explain pages bundle api client doctor service cli __init__ __main__
    """,
}
PARTS = [f"{Path(folder).name}.{part}" for folder in ORDER for part in ORDER[folder].split()]


def imports_of(file):
    """The names that a file imports, at its top or within a function."""
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def files_that_import(folder, *packages):
    return {
        str(file.relative_to(ROOT / folder))
        for file in (ROOT / folder).rglob("*.py")
        if any(name.partition(".")[0] in packages for name in imports_of(file))
    }


@pytest.mark.parametrize("folder", ORDER)
def test_each_part_imports_only_those_before_it(folder):
    upward = []
    for file in (ROOT / folder).rglob("*.py"):
        part = f"{Path(folder).name}.{file.relative_to(ROOT / folder).parts[0].removesuffix('.py')}"
        assert part in PARTS, f"Give {part} its place in ORDER."
        for name in imports_of(file):
            imported = ".".join([*name.split("."), "__init__"][:2])
            if name.startswith("dlasplit") and imported not in PARTS[: PARTS.index(part) + 1]:
                upward.append(f"{file.relative_to(ROOT)} imports {name}")
    assert upward == []


def test_only_the_store_and_the_samplers_know_optuna():
    """`database.py` takes only an exception from it, and `own_study.py` only annotations."""
    users = files_that_import("optimizer/dlasplit", "optuna")
    others = {file for file in users if not file.startswith("samplers/")}
    assert others == {"study/store.py", "study/database.py", "study/joint_runs.py", "own_study.py"}


def test_the_tests_import_no_benchmark():
    assert files_that_import("tests", "benchmarks") == set()
