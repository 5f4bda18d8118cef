from concurrent.futures import ThreadPoolExecutor

import pytest

from dlasplit_workers.board import Measurement
from dlasplit_workers.machine.system import cache_folder
from dlasplit_workers.machine.timing_cache import TimingCache


def test_each_kind_of_board_keeps_its_own_cache_between_builds(bench):
    for version in ("10.3", "8.5", "10.3"):
        bench.use(version=version)
        bench.measure()
    assert [build["cached_builds"] for build in bench.builds] == [0, 0, 1]


@pytest.mark.slow
@pytest.mark.parametrize("damage", ["cut short", "foreign"])
def test_a_damaged_cache_is_replaced(bench, damage):
    bench.measure()
    cache = TimingCache(next(cache_folder().glob("*.timings")).stem)
    if damage == "cut short":
        cache.path.write_bytes(cache.path.read_bytes()[:-1])
    else:
        cache.update_from(bench.workload.model)
    bench.measure()
    bench.measure()
    assert [build["cached_builds"] for build in bench.builds] == [0, 0, 1]


def test_a_cache_that_cannot_be_kept_fails_no_build(bench, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(bench.workload.model))
    assert isinstance(bench.measure(), Measurement)


def test_writers_at_once_never_leave_a_mixture(tmp_path):
    cache = TimingCache("../AGX Orin 10.3.0")

    def write_then_read(number):
        source, target = tmp_path / f"in{number}", tmp_path / f"out{number}"
        source.write_bytes(bytes([number]) * 100_000)
        cache.update_from(source)
        cache.copy_to(target)
        return target.read_bytes()

    with ThreadPoolExecutor(8) as pool:
        assert all(data == data[:1] * 100_000 for data in pool.map(write_then_read, range(32)))
    assert list(cache.path.parent.iterdir()) == [cache.path]
    assert cache.path.parent.name == "dlasplit"
