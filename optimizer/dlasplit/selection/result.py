"""Turning one trial into the public `Result`."""

from collections.abc import Iterable

from dlasplit.results import Layer, Result
from dlasplit.study.settings import Settings
from dlasplit.study.trials import TrialView


def result_of(trial: TrialView, settings: Settings) -> Result:
    """Return the public record of a trial that was measured."""
    measurement, figures = trial.measurement, trial.figures
    assert measurement and figures
    timing = measurement.timing
    scale = figures.latency_ms / timing.median_ms
    return Result(
        trial=trial.number,
        simulated=settings.probe.identity.simulated,
        latency_ms=figures.latency_ms,
        latency_p90_ms=timing.p90_ms and timing.p90_ms * scale,
        latency_p99_ms=timing.p99_ms and timing.p99_ms * scale,
        transfer_ms=figures.transfer_ms,
        gpu_ms=figures.gpu_ms,
        dla_share=figures.dla_share,
        drift=figures.drift,
        metric_drop=figures.metric_drop,
        drift_part=trial.record.drift_part if trial.record else None,
        validation=trial.validation,
        dla_subgraphs=figures.dla_subgraphs,
        gpu_layers=figures.gpu_layers,
        ends_ms=settings.ends_ms_of(trial.plan),
        predicted_latency_ms=trial.prediction.latency_ms if trial.prediction else None,
        predicted_interval_ms=trial.prediction.interval_ms if trial.prediction else None,
        build_minutes=build_minutes([trial], settings),
        timings=len(trial.timings_ms),
        timing_only=is_timing_only(trial, settings),
        inferred=measurement.inferred,
        broken_pins=trial.broken_pins,
        rewrites=trial.plan.rewrites,
        options=trial.plan.options,
        pack_ms=measurement.pack_ms,
        unpack_ms=measurement.unpack_ms,
        under_load=trial.under_load,
        layers=tuple(Layer(name, *measurement.placement[name]) for name in trial.plan.layers),
    )


def is_timing_only(trial: TrialView, settings: Settings) -> bool:
    """Tell whether a trial's engine has INT8 layers with placeholder ranges."""
    placement = trial.measurement.placement if trial.measurement else {}
    choices = {*trial.plan.layers.values(), *placement.values()}
    return settings.timing_only and any(choice.precision == "int8" for choice in choices)


def build_minutes(trials: Iterable[TrialView], settings: Settings) -> float:
    """Return the minutes that the boards spent on building these trials, failed ones included.

    Where a real board does not tell how long the build took, the time of its whole job stands in.
    """
    seconds = 0.0
    for trial in trials:
        engine = trial.measurement
        if engine and (engine.build_s or settings.probe.identity.simulated):
            seconds += engine.build_s
        elif trial.record:
            seconds += trial.record.seconds
    return round(seconds / 60, 2)
