"""A discrete-event simulation of engines that share the GPU, the DLA's cores and the memory.

A DLA core runs one subgraph at a time, in the order of submission. The GPU serves one process at a
time, and passes to the next when that has no work left or has used up its time slice. The streams
of one process share the GPU evenly. Work on one device slows that on the others, since they share
the memory.
"""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

TIME_SLICE_MS = 1.024
"""The default of the Jetson's GPU driver."""

_TINY_MS = 1e-9


class Contention(NamedTuple):
    """How a board's devices hinder each other. A slowdown is the share of time that is added."""

    gpu_by_dla: float
    """The GPU's slowdown for each busy DLA core."""

    dla_by_gpu: float
    dla_by_dla: float

    switch_ms: float
    """The time that the GPU takes to pass to another process."""

    stream_gain: float
    """The share of throughput that the GPU gains while several streams have work."""


class Source(NamedTuple):
    """An engine, with all of its copies."""

    stretches: Sequence[tuple[bool, float]]
    """For each stretch of one inference, whether it is on the DLA, and its time when alone."""

    process: int
    dla_core: int = 0
    copies: int = 1

    fps: float | None = None
    """The rate at which frames arrive. With `None`, one arrives whenever a copy is free."""

    def loads(self, fps: float) -> tuple[float, float]:
        """Return the shares of the GPU's time and of its core's that its work takes at a rate."""
        on_dla = sum(ms for is_on_dla, ms in self.stretches if is_on_dla)
        return fps * (sum(ms for _, ms in self.stretches) - on_dla) / 1000, fps * on_dla / 1000


class Trace(NamedTuple):
    """What happened in a simulated run."""

    frames: list[list[tuple[float, float]]]
    """For each source, the arrival and the finish of each of its frames."""

    def fps(self, source: int) -> float:
        """Return the rate at which a source's frames finished."""
        (_, first), *others = sorted(self.frames[source], key=lambda frame: frame[1])
        return 1000 * len(others) / (others[-1][1] - first)


@dataclass(eq=False)
class _Frame:
    source: int
    arrival_ms: float
    stretch: int = -1
    left_ms: float = 0


@dataclass
class _Gpu:
    """The GPU's queues. The first of `turns` is the process that it serves."""

    streams: dict[int, list[_Frame]] = field(default_factory=dict)
    turns: deque[int] = field(default_factory=deque)
    loaded: int | None = None
    switch_left_ms: float = 0
    slice_left_ms: float = TIME_SLICE_MS

    def submit(self, process: int, frame: _Frame) -> None:
        self.streams.setdefault(process, []).append(frame)
        if process not in self.turns:
            self.turns.append(process)

    def running(self, switch_ms: float) -> list[_Frame]:
        """Pass to the next process if that is due, and return the frames of the one to serve."""
        turns = self.turns
        if turns and not self.streams[turns[0]]:
            turns.popleft()
            self.slice_left_ms = TIME_SLICE_MS
        elif self.slice_left_ms <= _TINY_MS:
            turns.rotate(-1)
            self.slice_left_ms = TIME_SLICE_MS
        if not turns:
            return []
        if self.loaded != turns[0]:
            self.switch_left_ms = 0 if self.loaded is None else switch_ms
            self.loaded = turns[0]
        return self.streams[turns[0]]


def simulate(sources: Sequence[Source], contention: Contention, least_frames: int) -> Trace:
    """Start all sources at once, and run until each copy could have finished so many frames."""
    return _Simulation(sources, contention).run(least_frames)


class _Simulation:
    def __init__(self, sources: Sequence[Source], contention: Contention) -> None:
        self._sources, self._contention = sources, contention
        self._gpu = _Gpu()
        self._cores: dict[int, deque[_Frame]] = {source.dla_core: deque() for source in sources}
        self._free = [source.copies for source in sources]
        self._begun = [0] * len(sources)
        self._finished: list[list[tuple[float, float]]] = [[] for _ in sources]
        self._now_ms = 0.0

    def run(self, least_frames: int) -> Trace:
        wanted = [least_frames * source.copies for source in self._sources]
        while any(len(frames) < n for frames, n in zip(self._finished, wanted, strict=True)):
            self._advance(self._admit_frames() - self._now_ms)
        return Trace(self._finished)

    def _admit_frames(self) -> float:
        """Give each free copy a frame that has arrived, and return when the next will arrive."""
        next_ms = math.inf
        for number, source in enumerate(self._sources):
            while self._free[number]:
                arrival_ms = 1000 * self._begun[number] / source.fps if source.fps else self._now_ms
                if arrival_ms > self._now_ms + _TINY_MS:
                    next_ms = min(next_ms, arrival_ms)
                    break
                self._free[number] -= 1
                self._begun[number] += 1
                self._submit_next_stretch(_Frame(number, arrival_ms))
        return next_ms

    def _submit_next_stretch(self, frame: _Frame) -> None:
        source = self._sources[frame.source]
        frame.stretch += 1
        if frame.stretch == len(source.stretches):
            self._finished[frame.source].append((frame.arrival_ms, self._now_ms))
            self._free[frame.source] += 1
            return
        on_dla, frame.left_ms = source.stretches[frame.stretch]
        if on_dla:
            self._cores[source.dla_core].append(frame)
        else:
            self._gpu.submit(source.process, frame)

    def _advance(self, most_ms: float) -> None:
        """Let time pass until the next event, and move on the frames that finish a stretch."""
        gpu, by = self._gpu, self._contention
        on_gpu = gpu.running(by.switch_ms)
        cores = [core for core in self._cores.values() if core]
        if on_gpu and gpu.switch_left_ms > _TINY_MS:
            most_ms, on_gpu = min(most_ms, gpu.switch_left_ms), []
        elif len(gpu.turns) > 1:
            most_ms = min(most_ms, gpu.slice_left_ms)
        dla_speed = 1 / (1 + by.dla_by_gpu * bool(on_gpu) + by.dla_by_dla * (len(cores) > 1))
        gpu_speed = (1 + by.stream_gain * (len(on_gpu) > 1)) / (1 + by.gpu_by_dla * len(cores))
        working = [(core[0], dla_speed, core) for core in cores]
        sharing = [(frame, gpu_speed / len(on_gpu), on_gpu) for frame in on_gpu]
        step_ms = min([most_ms, *(one.left_ms / speed for one, speed, _ in (*working, *sharing))])

        self._now_ms += step_ms
        gpu.switch_left_ms -= step_ms
        if on_gpu:
            gpu.slice_left_ms -= step_ms
            if len(gpu.turns) == 1:  # with no one waiting, its slice starts again at each end
                gpu.slice_left_ms %= TIME_SLICE_MS
        for frame, speed, queue in (*working, *sharing):
            frame.left_ms -= step_ms * speed
            if frame.left_ms <= _TINY_MS:
                queue.remove(frame)
                self._submit_next_stretch(frame)
