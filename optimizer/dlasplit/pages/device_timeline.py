"""The timeline of the GPU and the DLA's cores during the first frames of a joint run.

A board tells only when each frame arrived and finished. A frame's stretches are laid backwards from
its finish, each in the latest gap that its device has, so the waits show where they likely were.
"""

from typing import NamedTuple

from dlasplit.deployment.runs import Run

_FRAMES_OF_SLOWEST = 2

_Span = tuple[float, float]


class Bar(NamedTuple):
    """One stretch of one frame on a device's timeline. Its start and length are percentages."""

    device: str
    model: str
    start: float
    length: float
    hint: str


class DeviceTimeline(NamedTuple):
    """The bars of one joint run, over the time that is shown."""

    title: str
    span_ms: float
    bars: list[Bar]


def timeline_of(title: str, run: Run) -> DeviceTimeline:
    span_ms, bars = _span_ms(run), []
    frames = [(frame, slot) for slot, figures in run.engines() for frame in figures.frames]
    busy: dict[str, list[_Span]] = {}
    for (arrival_ms, finish_ms), (engine, core, _) in sorted(frames, key=lambda one: -one[0][1]):
        hint = f"A frame of {engine.model}, from {arrival_ms:.2f} to {finish_ms:.2f} ms"
        end_ms, earlier_ms = finish_ms, sum(ms for _, ms in engine.stretches)
        scale = min((finish_ms - arrival_ms) / earlier_ms, 1)
        for on_dla, ms in reversed(engine.stretches):
            device, earlier_ms = f"DLA {core}" if on_dla else "GPU", earlier_ms - ms
            taken, first_ms = busy.setdefault(device, []), arrival_ms + scale * earlier_ms
            start_ms = _latest_start(taken, (first_ms, end_ms), scale * ms)
            taken.append((start_ms, start_ms + scale * ms))
            if (end_ms := start_ms) < span_ms:
                length = 100 * min(scale * ms, span_ms - start_ms) / span_ms
                bars.append(Bar(device, engine.model, 100 * start_ms / span_ms, length, hint))
    return DeviceTimeline(title, span_ms, bars)


def _span_ms(run: Run) -> float:
    """Return a time in which every engine finishes a few frames, and all frames are known."""
    recorded = [figures.frames for _, figures in run.engines() if figures.frames]
    wanted_ms = max(
        (end for frames in recorded for _, end in frames[:_FRAMES_OF_SLOWEST]), default=1
    )
    return min([1.05 * wanted_ms, *(frames[-1][1] for frames in recorded)]) or 1


def _latest_start(taken: list[_Span], within: _Span, ms: float) -> float:
    """Return where a stretch starts in the latest free gap. Without one, it shares the device."""
    first_ms, start_ms = within[0], within[1] - ms
    for begin_ms, end_ms in sorted(taken, key=lambda span: -span[1]):
        if begin_ms < start_ms + ms and start_ms < end_ms:
            start_ms = begin_ms - ms
    return start_ms if start_ms >= first_ms else within[1] - ms
