"""Narrowing a search space to the plans that leave the GPU alone."""

from dataclasses import replace

from dlasplit_spaces.space.records import SearchSpace


def nodes_kept_on_gpu(space: SearchSpace) -> list[str]:
    """Return the nodes that have no choice on the DLA."""
    return [name for name in space.graph.named if name not in space.dla_nodes]


def on_dla_alone(space: SearchSpace) -> SearchSpace:
    """Return a space with only its choices on the DLA. Every node must have one."""
    groups = tuple(
        replace(group, choices=tuple(choice for choice in group.choices if choice.device == "dla"))
        for group in space.groups
    )
    return replace(space, groups=groups, options=replace(space.options, dla_only=True))
