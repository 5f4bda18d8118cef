import time
from contextlib import closing
from types import SimpleNamespace

from dlasplit_workers.cluster import leases


def test_a_board_that_is_set_aside_does_not_take_its_namesakes_with_it(monkeypatch):
    def node(boot, address):
        fixed = {"Alive": True, "Resources": {"board": 1}, "Labels": {"dlasplit/name": "ubuntu"}}
        return {"NodeID": f"{address}/{boot}", "NodeManagerAddress": address, **fixed}

    def acquired(count):
        found, deadline = {}, time.monotonic() + 20
        while len(found) < count and time.monotonic() < deadline:
            found |= source.acquire()
            time.sleep(0.05)
        return {name: board.node_id for name, board in found.items()}

    def board(*_, label_selector, **__):
        return SimpleNamespace(
            has_started=True, close=str, node_id=label_selector["ray.io/node-id"]
        )

    nodes = [node(1, "a"), node(1, "b")]
    monkeypatch.setattr(leases.ray, "nodes", lambda: nodes)
    monkeypatch.setattr(leases, "RemoteBoard", board)
    with closing(leases.ClusterBoards("local", None)) as source:
        assert acquired(2) == {"ubuntu": "a/1", "ubuntu#2": "b/1"}
        nodes[1:] = [node(2, "b"), node(1, "c")]
        source.release("ubuntu", 3600)
        source.release("ubuntu#2", 0)
        assert set(acquired(2).values()) == {"b/2", "c/1"}


def test_a_board_shares_the_drivers_machine_only_at_one_of_its_addresses():
    assert leases._is_own_address("127.0.0.1")
    assert not leases._is_own_address("192.0.2.1")  # reserved for examples
