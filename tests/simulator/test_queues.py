"""The simulation of engines that share a board, on cases that can be worked out by hand."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dlasplit_workers.simulator.queues import TIME_SLICE_MS, Contention, Source, simulate

NONE = Contention(0, 0, 0, 0, 0)
GPU, DLA = False, True


def rates(*sources, contention=NONE):
    trace = simulate(sources, contention, 200)
    return [trace.fps(number) for number in range(len(sources))]


def test_one_core_is_serial_and_two_are_not():
    first = Source([(DLA, 10)], 0)
    assert rates(first, first._replace(process=1)) == pytest.approx([50, 50])
    assert rates(first, Source([(DLA, 10)], 1, dla_core=1)) == pytest.approx([100, 100])


def test_two_copies_of_a_split_overlap_its_parts():
    split = Source([(GPU, 2), (DLA, 4)], 0)
    assert rates(split) + rates(split._replace(copies=2)) == pytest.approx(
        [1000 / 6, 250], rel=0.01
    )


def test_a_short_stretch_waits_for_another_processs_slice_but_not_for_another_streams():
    busy, short = Source([(GPU, 50)], 0), Source([(GPU, 0.01)], 1, fps=10)
    (_, (apart, *_)), (_, (within, *_)) = (
        simulate([busy, short._replace(process=process)], NONE, 2).frames for process in (1, 0)
    )
    assert (apart[1], within[1]) == pytest.approx((TIME_SLICE_MS + 0.01, 0.02))


def test_frames_arrive_on_time_however_late_the_earlier_ones_are():
    (frames,) = simulate([Source([(GPU, 15)], 0, fps=100)], NONE, 3).frames
    assert frames == [(0, 15), (10, 30), (20, 45)]


def test_the_devices_slow_each_other():
    shared = NONE._replace(gpu_by_dla=0.25, dla_by_gpu=1)
    assert rates(Source([(GPU, 4)], 0), Source([(DLA, 5)], 1), contention=shared) == pytest.approx(
        [200, 100]
    )


STRETCHES = st.lists(st.tuples(st.booleans(), st.floats(0.05, 3)), min_size=1, max_size=4)


@given(
    st.lists(
        st.tuples(STRETCHES, st.integers(0, 2), st.integers(0, 1), st.integers(1, 2)),
        min_size=1,
        max_size=3,
    )
)
def test_no_frame_is_faster_than_alone_and_no_device_does_more_than_its_time(parts):
    sources = [Source(*part) for part in parts]
    trace = simulate(sources, Contention(0.1, 0.1, 0.1, 0.1, 0), 5)
    total_ms, work_ms = max(finish for frames in trace.frames for _, finish in frames), [0, 0, 0]
    for source, frames in zip(sources, trace.frames, strict=True):
        assert (
            min(end - start for start, end in frames)
            >= sum(ms for _, ms in source.stretches) - 1e-6
        )
        for on_dla, ms in source.stretches:
            work_ms[on_dla * (1 + source.dla_core)] += len(frames) * ms
    assert max(work_ms) <= total_ms + 1e-6
