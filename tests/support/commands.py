"""Running the `dlasplit` command, in this process or in one of its own."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import dlasplit
from dlasplit.cli.main import main

COMMAND = str(Path(sys.executable).with_name("dlasplit"))


class Ran(NamedTuple):
    """The exit status, standard output and standard error of a finished command."""

    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.out, self.err
        return json.loads(self.out)


def call(capfd, *words):
    """Run the command in this process."""
    capfd.readouterr()
    status = main([str(word) for word in words])
    return Ran(status, *capfd.readouterr())


def start(*words, env=None, **options):
    """Start the command in a process of its own."""
    return subprocess.Popen(
        [COMMAND, *map(str, words)],
        env=os.environ | (env or {}),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        **options,
    )


def finish(process, timeout=240):
    """Wait for a started command to end, and kill it if it outlasts the timeout."""
    try:
        out, err = process.communicate(timeout=timeout)
    finally:
        process.kill()
    return Ran(process.returncode, out, err)


def run(*words, timeout=240, **options):
    """Run the command to its end, in a process of its own."""
    return finish(start(*words, **options), timeout)


def wait_for(study, condition, process, timeout=120):
    """Return the study's summary once it meets the condition, while `process` drives it."""
    deadline = time.monotonic() + timeout
    while process.poll() is None and time.monotonic() < deadline:
        if (study / "study.json").exists() and condition(summary := dlasplit.status(study)):
            return summary
        time.sleep(0.1)
    process.kill()
    raise AssertionError(f"The study never got there: {process.communicate()[1]}")
