"""Deriving the findings from a recording of `doctor --deep`, without touching the machine."""

from collections.abc import Iterator

from dlasplit.doctor.evaluate_engines import evaluate_engine, is_accurate
from dlasplit.doctor.evaluate_rules import evaluate_rules
from dlasplit.doctor.recording import EngineRecord, Recording, TaskRecord
from dlasplit.doctor.records import PLEASE_REPORT, Finding
from dlasplit_spaces.text import count
from dlasplit_workers.machine.power import module_watts

_PLAUSIBLE_WATTS = (1, 150)


def evaluate(recording: Recording) -> tuple[Finding, ...]:
    """Return the findings by this release's rules and parsers, however old the recording is."""
    machine = recording.machine
    findings: list[Finding] = []
    if machine.dla:
        findings += evaluate_rules(recording.cases, machine.dla)
    else:
        findings.append(_no_dla(recording))
    if recording.reference_error:
        meaning = "A search cannot calibrate or measure drift here, so it is for timing only."
        fix = "Fix that, then run `doctor --deep` again."
        findings.append(Finding("Reference", "fault", recording.reference_error, fix, meaning))
    for engine in recording.engines:
        try:
            findings += evaluate_engine(engine, machine)
        except Exception as error:  # output that no parser foresaw is what this command looks for
            found = f"dlasplit cannot read what TensorRT says of this engine ({error!r})"
            meaning = "A search would stop at such an engine."
            findings.append(Finding(engine.name, "fault", found, PLEASE_REPORT, meaning))
    return (*findings, *_cores(recording), *_load(recording), _power(recording), _time(recording))


def _no_dla(recording: Recording) -> Finding:
    parsed = sum(case.layers is not None for case in recording.cases)
    found = (
        f"{recording.machine.module} shows no DLA, so the DLA's part is skipped: its rules, the "
        "split, its I/O formats, its cores and its subgraph limit. "
        f"TensorRT parsed {parsed} of the {len(recording.cases)} rule cases"
    )
    meaning = "A search here can choose precisions and build options on the GPU only."
    return Finding("DLA", "unknown", found, meaning=meaning)


def _first_working(recording: Recording) -> EngineRecord | None:
    """Return the engine that was also run on the other cores and under load."""
    return next(
        (
            engine
            for engine in recording.engines
            if engine.purpose == "placement" and engine.run.reply
        ),
        None,
    )


def _cores(recording: Recording) -> Iterator[Finding]:
    """Yield a finding for each further DLA core, on which core 0's engine should run alike."""
    first = _first_working(recording)
    for core, step in recording.other_cores.items():
        topic = f"DLA core {core}"
        if_broken = f"Neither a search nor a bundle can use --dla-core {core}."
        if not first:
            meaning = f"Whether a search or a bundle can use --dla-core {core} is unchecked."
            yield Finding(topic, "unknown", "no engine ran on core 0 first", meaning=meaning)
        elif step.error:
            yield Finding(topic, "fault", f"the run failed: {step.error}", PLEASE_REPORT, if_broken)
        elif step.reply and first.run.reply:
            own_ms = step.reply["timing"]["median_ms"]
            first_ms = first.run.reply["timing"]["median_ms"]
            found = f"core 0's engine takes {own_ms:.3f} ms here, and {first_ms:.3f} ms there"
            if step.drift is not None:
                found += f"; its outputs differ from ONNX Runtime's by {step.drift:.2%}"
            if step.drift is None or is_accurate(step, first):
                meaning = f"An engine from a search on core 0 also runs on core {core}."
                yield Finding(topic, "ok", found, meaning=meaning)
            else:
                yield Finding(topic, "fault", found, PLEASE_REPORT, if_broken)


def _load(recording: Recording) -> Iterator[Finding]:
    """Yield the finding on the run at full speed, unless that was skipped."""
    step, topic = recording.load, "Under load"
    if step.error:
        meaning = "A search cannot measure plans at a frame rate or beside another model."
        yield Finding(topic, "warning", f"the run failed: {step.error}", PLEASE_REPORT, meaning)
    elif step.reply:
        found, both_cores_fps = (
            f"{step.reply['fps']:,.0f} frames a second",
            step.reply["both_cores_fps"],
        )
        if recording.machine.dla_cores > 1 and not both_cores_fps:
            found += ", but a copy on each core at once failed"
            meaning = "A search cannot say what using both cores gains."
            yield Finding(topic, "warning", found, PLEASE_REPORT, meaning)
        else:
            if both_cores_fps:
                found += f", and {both_cores_fps:,.0f} with a copy on each core"
            meaning = "A search can measure plans at a frame rate or beside another model."
            yield Finding(topic, "ok", found, meaning=meaning)


def _power(recording: Recording) -> Finding:
    """Return the finding on whether the power rails give plausible readings."""
    topic, rails = "Power", recording.power.rails
    readings = {
        f"idle, from {', '.join(sorted(rails))}": module_watts(rails) if rails else None,
        "under load": (recording.load.reply or {}).get("watts"),
    }
    watts = {when: value for when, value in readings.items() if value is not None}
    if not watts:
        meaning = "A search works, but reports no watts or joules per frame."
        if recording.power.unreadable:
            fix = "See the finding on the rails above."
            return Finding(topic, "warning", "this user may not read the rails", fix, meaning)
        return Finding(topic, "unknown", "no rails could be read", meaning=meaning)
    found = "; ".join(f"{value:.1f} W {when}" for when, value in watts.items())
    least, most = _PLAUSIBLE_WATTS
    if all(least <= value <= most for value in watts.values()):
        meaning = "A search under a load reports watts and joules per frame."
        return Finding(topic, "ok", found, meaning=meaning)
    meaning = "No Jetson draws that, so do not trust the watts and joules that a search reports."
    return Finding(topic, "warning", found, PLEASE_REPORT, meaning)


def _time(recording: Recording) -> Finding:
    """Return the finding on how long the checks took, and which were skipped for lack of time."""

    def is_skipped(step: TaskRecord) -> bool:
        return not step.reply and not step.error

    skipped = [
        engine.name
        for engine in recording.engines
        if is_skipped(engine.build if engine.purpose == "loadable" else engine.run)
        and not engine.build.error
    ]
    # These two need an engine. If every engine failed, it is not time that they lacked.
    if skipped or _first_working(recording):
        cores = recording.other_cores.items()
        skipped += [f"DLA core {core}" for core, step in cores if is_skipped(step)]
        if is_skipped(recording.load):
            skipped.append("Under load")
    if unasked := sum(case.layers is None and not case.error for case in recording.cases):
        skipped.insert(0, count(unasked, "rule case"))
    builds = [engine.build.seconds for engine in recording.engines if engine.build.reply]
    found = f"{recording.seconds:.0f} s of the {recording.budget_s:.0f} allowed"
    found += f", with {count(len(builds), 'build')} of up to {max(builds, default=0):.0f} s"
    if not skipped:
        meaning = "A search makes one build for each trial, and a real model's takes longer."
        return Finding("Time", "ok", found, meaning=meaning)
    fix = "Choose a faster power mode, stop other work, and run `doctor --deep` again."
    meaning = "What a search assumes about those is unchecked."
    return Finding("Time", "warning", f"{found}; skipped: {', '.join(skipped)}", fix, meaning)
