"""The fixes that several rules share, and those that depend on the layer.

A fix computes the same values as the layer that it replaces, unless it says otherwise.
"""

from dlasplit_spaces.dla.layer import NodeView

LEAVE_ON_GPU = "Leave it on the GPU."
"""The fix of every refusal that has no other."""

JETPACK_WITH_DLA = "Use JetPack 5, 6, or 7.2.2 and later."
NEWER = "Use JetPack 6.1 or later on Orin."
RANK_4 = "Keep the tensor in NxCxHxW form."
FIXED_SHAPES = "Export the model with fixed shapes."
SMALLER_BATCH = "Use a smaller batch."
SPLIT_DIMENSION = "Keep H and W apart, or split the tensor."
JOIN_CHANNELS = "Join along the channels, or after the network."
CHAIN_POOLS = "Chain smaller pools."
POOL_IN_STEPS = "Use AveragePool, in steps with windows up to 8."
CROP_RESULT = "Leave out the padding, and crop the result with a Slice."
ONE_GROUP = "Use one group with block-diagonal weights."
SEPARATE_RESHAPE = "Put another layer between them, or split and join in NxCxHxW form."


def inexact(fix: str) -> str:
    """Add the warning that every fix carries if it does not compute the same values."""
    return f"{fix} That changes the output, so train the model again or check its accuracy."


OTHER_ACTIVATION = inexact("Use ReLU, LeakyReLU or SiLU.")
OTHER_RESIZE = inexact(
    "Use another mode or coordinate mode: nearest, or bilinear with align_corners=False."
)
SMALLER_LAYER = "Split the layer. " + inexact("Or use a smaller input or fewer channels.")
SMALLER_KERNELS = inexact("Stack smaller kernels.")


def reduction_instead(layer: NodeView) -> str | None:
    """Say how the DLA can take a mean or a sum, which depends on the axes."""
    is_mean, axes = layer.node.op in ("ReduceMean", "GlobalAveragePool"), layer.reduced_axes
    if not (is_mean or layer.node.op == "ReduceSum") or len(layer.shape()) != 4 or 0 in axes:
        return None
    steps = []
    if 1 in axes:
        weight = f"1/{layer.shape()[1]}" if is_mean else "1"
        steps.append(f"Reduce the channels with a 1x1 Conv whose weights are all {weight}.")
    if axes - {1}:
        steps.append(f"For H and W: {POOL_IN_STEPS}" if steps else POOL_IN_STEPS)
        if not is_mean:
            steps.append("Then multiply by the number of values.")
    return " ".join(steps)


def full_operand(layer: NodeView) -> str:
    """Say how an operand can get the result's shape, so that nothing is broadcast."""
    if any(map(layer.is_constant, range(len(layer.node.inputs)))):
        return "Store the constant in the full shape of the result."
    return "Repeat the operand with a Concat." if len(layer.result) == 4 else RANK_4


def multiplication_instead(layer: NodeView) -> str | None:
    """Say how a Div or a Pow can be written with Mul, where that computes the same."""
    source, operand = layer.input(0), layer.input(1)
    if not (source and source.is_float and operand and operand.constant):
        return None
    if layer.node.op == "Div":
        return "Write it as a Mul by the reciprocal."
    exponents = set(operand.values or ())
    if exponents == {2}:
        return "Write it as a Mul of the tensor by itself."
    if len(exponents) == 1 and (exponent := exponents.pop()) > 2 and exponent % 1 == 0:
        return "Write it as a chain of Mul nodes."
    return None
