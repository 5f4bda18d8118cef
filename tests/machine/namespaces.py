"""Running a command in Linux namespaces of its own, which vanish with it."""

import shutil
import subprocess

import pytest


def unshare(*kinds, programs=()):
    """Return the prefix that runs a command in new namespaces of these kinds.

    The test is skipped where none can be made, or where one of `programs` is missing.
    """
    for program in ("unshare", *programs):
        if not shutil.which(program):
            pytest.skip(f"there is no {program} on the path")
    for user in ([], ["--map-root-user"]):
        words = ["unshare", *user, *(f"--{kind}" for kind in kinds)]
        if subprocess.run([*words, "true"], capture_output=True).returncode == 0:
            return words
    pytest.skip("this user may not make namespaces")
