"""A program that prints a cluster's boards as a line of JSON every two seconds.

Run it as `python -m dlasplit_workers.cluster.monitor HOST:PORT`. It ends when its input closes. It
is a separate process because Ray ends every process that has joined a cluster once the head is
gone.
"""

import json
import os
import sys
import threading
import time
from typing import Any

from dlasplit_spaces.errors import DlasplitError
from dlasplit_workers.cluster.discovery import RESOURCE, name_of
from dlasplit_workers.cluster.runtime import joined_ray


def _boards() -> list[dict[str, Any]]:
    import ray

    free = ray._private.state.available_resources_per_node()
    return [
        {
            "name": name_of(node),
            "address": node["NodeManagerAddress"],
            "is_free": free.get(node["NodeID"], {}).get(RESOURCE, 0) >= 1,
        }
        for node in ray.nodes()
        if node["Alive"] and node["Resources"].get(RESOURCE)
    ]


def _exit_when_input_closes() -> None:
    os.read(0, 1)
    os._exit(0)


if __name__ == "__main__":
    threading.Thread(target=_exit_when_input_closes, daemon=True).start()
    try:
        with joined_ray(sys.argv[1]):
            while True:
                print(json.dumps(_boards()), flush=True)
                time.sleep(2)
    except (DlasplitError, BrokenPipeError):
        sys.exit(1)
