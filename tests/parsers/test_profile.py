import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dlasplit_workers.board import Row
from dlasplit_workers.parsers.profile import reattribute_dla_time
from tests.support.models import shared


def published_rows(name):
    def kind(row):
        if row.startswith("{") and row.endswith("}"):
            return "dla"
        return "transfer" if any(w in row for w in ("eformatt", " nvm", " finish")) else "gpu"

    entries = json.loads(shared(f"jetson-logs/{name}.profile.json").read_text())[1:]
    return tuple(Row(e["name"], e["averageMs"], kind(e["name"])) for e in entries)


@pytest.mark.parametrize(
    ("name", "wait_ms"), [("dla", 3.3319), ("split-at-38", 1.8397), ("split-at-81", 1.1423)]
)
def test_an_old_stacks_wait_goes_back_to_the_dla(name, wait_ms):
    rows = reattribute_dla_time(published_rows(f"xavier-trt7.1-googlenet-{name}"))
    (subgraph,) = (row for row in rows if row.kind == "dla")
    assert subgraph.ms == pytest.approx(wait_ms, rel=0.05)
    assert max(row.ms for row in rows if row.kind == "transfer") < 0.08


@pytest.mark.parametrize(
    "name", ["xavier-trt8.5-yolo11n-dla-fp16", "xavier-trt7.1-googlenet-gpu-only"]
)
def test_other_published_profiles_are_left_alone(name):
    rows = published_rows(name)
    assert reattribute_dla_time(rows) == rows


def test_a_modern_copy_that_is_slower_than_its_subgraph_is_believed():
    rows = (Row("{ForeignNode[a]}", 0.5, "dla"), Row("Reformatting CopyNode", 2, "transfer"))
    assert reattribute_dla_time(rows) == rows


ROWS = st.builds(
    Row,
    st.sampled_from(["a", "a from nvm", "a finish", "a input reformatter 0"]),
    st.floats(0, 100, allow_subnormal=False),
    st.sampled_from(["gpu", "dla", "transfer", "reformat"]),
)


@given(st.lists(ROWS, max_size=12))
def test_reattributing_keeps_the_total_and_changes_nothing_the_second_time(rows):
    once = reattribute_dla_time(rows)
    assert reattribute_dla_time(once) == once
    assert sum(row.ms for row in once) == pytest.approx(sum(row.ms for row in rows))
    assert all(row.ms >= 0 for row in once)
    assert [r for r in once if r.kind == "gpu"] == [r for r in rows if r.kind == "gpu"]


@pytest.mark.parametrize(("copy_ms", "dla_ms"), [(5.0, 4.92), (0.15, 0.02)])
def test_late_booking_is_known_by_its_times_under_any_names(copy_ms, dla_ms):
    rows = [Row("in", 0.1, "transfer"), Row("dla", 0.02, "dla"), Row("out", copy_ms, "transfer")]
    assert reattribute_dla_time(rows)[1].ms == pytest.approx(dla_ms)
