"""A variant of a study's model: the user's own model, or one that exact rewrites made of it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from dlasplit.study.accuracy import SAMPLES_FILE
from dlasplit.study.ends import StoredEnds
from dlasplit.study.folder import StudyFolder
from dlasplit.study.settings import Settings, StoredVariant
from dlasplit_spaces.plan import Plan
from dlasplit_spaces.space.records import SearchSpace
from dlasplit_workers.board import Probe, Workload


@dataclass(frozen=True, kw_only=True)
class Variant:
    """All that a search knows about one variant of the model."""

    workload: Workload
    """What a board is given to build it."""

    probe: Probe
    """What the first board said about it."""

    space: SearchSpace
    """The choices that its layers have."""

    ends: StoredEnds | None = None
    """The parts that run on the host, if they were cut off."""

    def stored(self) -> StoredVariant:
        """Return the part of the variant that `study.json` holds."""
        return StoredVariant(
            file=self.workload.model.name,
            model_sha256=self.workload.model_sha256,
            scales=self.workload.scales,
            refusals=self.probe.refusals,
            name=self.space.name,
            ends=self.ends,
        )


def load_variants(folder: StudyFolder, settings: Settings, space: SearchSpace) -> list[Variant]:
    """Put a study's variants together from what it stores. The user's own model is the first."""
    # The settings hold the user's model in fields of their own, and only the others in a list.
    own = StoredVariant(
        file=folder.model.name,
        model_sha256=settings.model_sha256,
        scales=settings.scales,
        refusals=settings.probe.refusals,
    )
    return [
        Variant(
            workload=folder.workload(
                folder.path / stored.file,
                stored.model_sha256,
                own_space.graph,
                settings.board_settings,
                scales=stored.scales,
                timing_only=settings.timing_only,
                samples=_samples_file(stored) if settings.samples else None,
                body_outputs=settings.body_outputs,
            ),
            probe=replace(settings.probe, refusals=stored.refusals),
            space=own_space,
            ends=stored.ends,
        )
        for stored, own_space in zip((own, *settings.rewritten), space.variants, strict=True)
    ]


def _samples_file(stored: StoredVariant) -> str:
    return (stored.ends and stored.ends.samples) or SAMPLES_FILE


def variant_of(variants: Sequence[Variant], plan: Plan) -> Variant:
    """Return the variant whose nodes a plan places."""
    return variants[variants[0].space.variant_of(plan).number]
