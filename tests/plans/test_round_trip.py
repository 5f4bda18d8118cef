"""Whatever dlasplit writes of a plan reads back as that plan."""

import tempfile
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import dlasplit
from dlasplit.bundle.runtimes import deepstream, trtexec
from dlasplit.bundle.runtimes.context import ExportContext
from dlasplit.plans.fitting import initial_trial_of
from dlasplit.plans.reading import read_plan
from dlasplit.plans.writing import plan_file_text
from dlasplit.selection.baselines import baselines
from dlasplit.selection.snapshot import Snapshot
from dlasplit.study.folder import StudyFolder
from dlasplit_spaces.plan import CHOICE_NAMED, Offers
from tests.support.boards import Scripted
from tests.support.models import as_default_export, classifier, save

OFFERS = Offers(
    io_formats=("dla_hwc4", "chw32", "chw16", "dla_linear", "linear"),
    optimization_level=True,
    most_dla_sram_kib=4096,
)


def oddly_named():
    model = classifier()
    for node, odd in zip(
        model.graph.node, (" a b;c", "$x`y`", '"q"#', "\u00fc\\n[0]?", "no"), strict=False
    ):
        node.name = odd
    return model


@pytest.fixture(
    scope="module", params=[classifier, lambda: as_default_export(classifier()), oddly_named]
)
def snapshot(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("round-trip")
    options = {"space": "full", "timing_only": True, "runtime": "trtexec", "trials": 6}
    dlasplit.search(
        save(request.param(), folder), folder / "study", board=Scripted(offers=OFFERS), **options
    )
    return Snapshot.of(StudyFolder(folder / "study"))


def draw_plan(data, snapshot):
    space = snapshot.space
    if data.draw(st.integers(0, 5)) == 0:
        return space.automatic_plan(
            data.draw(st.sampled_from(baselines(space, snapshot.settings.probe)))
        )
    variant = data.draw(st.sampled_from(space.variants))
    params = {name: data.draw(st.sampled_from(own)) for name, own in variant.parameters.items()}
    return space.plan(params | {"dlasplit:rewrites": "+".join(variant.rewrites) or "none"})


def read_back(path, space):
    initial = initial_trial_of(read_plan(path), space, is_exact=True)
    baseline = CHOICE_NAMED.get(initial.baseline)
    return space.automatic_plan(baseline) if baseline else space.plan(initial.params)


@given(data=st.data())
def test_a_plan_file_a_script_and_a_config_read_back(snapshot, data):
    plan, space = draw_plan(data, snapshot), snapshot.space
    variant = snapshot.variant_of(plan)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        context = ExportContext(
            bundle=folder,
            model_name="m.onnx",
            engine=None,
            workload=variant.workload,
            probe=variant.probe,
            plan=plan,
            placement=plan.layers,
            timing_only=True,
            images=None,
        )
        (folder / "plan.yaml").write_text(plan_file_text(plan, variant.space.graph))
        trtexec.write(context, folder)
        deepstream.write(context, folder)
        assert read_back(folder / "plan.yaml", space) == plan
        # With nothing on the DLA, a script has no cause to give the size of its SRAM.
        found = read_back(folder / "build.sh", space)
        sram = (found if context.asks_for_dla else plan).options.dla_sram_kib
        assert replace(found, options=replace(found.options, dla_sram_kib=sram)) == plan
        # nvinfer has no keys for the other build options.
        found = read_back(folder / "nvinfer-timing-only.txt", space)
        assert replace(found, options=plan.options) == plan


@pytest.mark.parametrize("runtime", ["trtexec", "deepstream"])
def test_each_file_within_a_bundle_stands_for_its_whole_plan(snapshot, runtime, tmp_path):
    trial, out = snapshot.trials[1], tmp_path / "out"
    dlasplit.export(snapshot.folder.path, out, trial=trial.number, runtime=runtime)
    for path in (out, out / "plan.json", *(out / runtime).iterdir()):
        assert read_back(path, snapshot.space) == trial.plan
    (edited := out / runtime / "README.md").write_text("trtexec --onnx=model.onnx --fp16")
    assert set(read_back(edited, snapshot.space).layers.values()) == {("gpu", "fp16")}
