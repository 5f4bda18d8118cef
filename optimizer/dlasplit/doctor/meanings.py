"""What the outcome of each plain check means for a search."""

from dlasplit.doctor.records import Finding

_PYTHON_MEANING = "A search builds and times its engines under this Python."

# For each topic: what it means when all is well, and when it is not.
_MEANINGS = {
    "TensorRT": ("A search can build engines here.", "A search cannot use this machine."),
    "Its Python": (_PYTHON_MEANING, _PYTHON_MEANING),
    "DLA cores": (
        "A search can put layers on the DLA.",
        "A search here can use the GPU at most.",
    ),
    "Power mode": (
        "A study holds for that mode alone.",
        "A search cannot notice when the mode changes.",
    ),
    "Clocks": (
        "A search's timings can be compared with each other.",
        "If the clocks move, a search may rank close plans wrongly.",
    ),
    "Temperature": (
        "A search need not wait for the board to cool.",
        "A search waits whenever it sees the board throttle, and times the engine again.",
    ),
    "Rails": (
        "A search under a load can report watts.",
        "A search works, but may report no watts or joules per frame.",
    ),
    "Disk": ("A search has room for its engines.", "A search stops when the disk is full."),
    "ONNX Runtime": (
        "A search can calibrate INT8 and measure drift here.",
        "A search that is driven from this machine cannot calibrate INT8 or measure drift.",
    ),
    "Versions": (
        "This board can work for that head.",
        "A search on a cluster needs the same versions on every node. One board alone does not.",
    ),
}


def meaning_of(finding: Finding) -> str:
    """Return the sentence that says what a plain check's finding means for a search."""
    if_well, otherwise = _MEANINGS[finding.topic]
    return if_well if finding.state == "ok" else otherwise
