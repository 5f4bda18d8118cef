"""The board's side of a Ray connection, called directly."""

import os
from contextlib import closing

import pytest

from dlasplit_spaces.errors import RunError
from dlasplit_workers.cluster.host import BoardHost
from dlasplit_workers.release import release


def test_a_board_opens_only_for_a_driver_of_its_own_release(monkeypatch):
    monkeypatch.setenv("DLASPLIT_TEST_OPENED", "no")
    environment = {"DLASPLIT_TEST_OPENED": "yes"}
    other_commit = f"{release().partition('+')[0]}+0000000"
    with closing(BoardHost()) as host:
        with pytest.raises(RunError, match="Install the same one there") as refusal:
            host.open("sim:agx-orin", environment, other_commit)
        assert f"{release()}, not {other_commit}" in str(refusal.value)
        assert os.environ["DLASPLIT_TEST_OPENED"] == "no"

        host.open("sim:agx-orin", environment, release())
        assert os.environ["DLASPLIT_TEST_OPENED"] == "yes"
