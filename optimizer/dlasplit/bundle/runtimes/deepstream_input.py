"""The study's preprocessing in nvinfer's terms: `net-scale-factor * (pixel - offsets[channel])`."""

from statistics import fmean

from dlasplit.bundle.runtimes.context import ExportContext
from dlasplit_spaces.space.definition import ImageSection

Keys = dict[str, int | str]

_COLOR_FORMATS = {"rgb": 0, "bgr": 1, "grey": 2}
_BILINEAR = 1


def input_keys(context: ExportContext) -> tuple[Keys, list[str]]:
    """Return nvinfer's input keys, and a warning if its input will differ from the study's."""
    graph = context.workload.graph
    first = graph.inputs[0]
    shape = graph.tensors[first].shape or ()
    is_image = len(shape) == 4 and {shape[1], shape[3]} & {1, 3}
    if len(graph.inputs) > 1 or not is_image or context.engine_type(first) != "float32":
        return {"input-tensor-from-meta": 1}, [
            "nvinfer itself prepares one FP32 image, and this model takes something else. "
            "Make its inputs in nvdspreprocess, with a preprocess.txt of your own."
        ]
    keys: Keys = {}
    channels = shape[1]
    if channels not in (1, 3):
        _, height, width, channels = shape
        keys = {"network-input-order": 1, "infer-dims": f"{channels};{height};{width}"}
    images = ImageSection.model_validate(dict(context.images or {}))
    keys["model-color-format"] = _COLOR_FORMATS["grey" if channels == 1 else images.channels]
    if context.images is None:
        return keys, [
            "The study does not say how images become inputs, so nvinfer will pass pixels from 0 "
            "to 255. Set net-scale-factor, offsets and model-color-format in its config."
        ]
    means = images.mean * channels if len(images.mean) == 1 else images.mean
    keys["net-scale-factor"] = f"{images.scale / fmean(images.std):.9g}"
    if any(means):
        keys["offsets"] = ";".join(f"{mean / images.scale:.9g}" for mean in means)
    keys["scaling-filter"] = _BILINEAR
    if images.resize == "letterbox":
        keys |= {"maintain-aspect-ratio": 1, "symmetric-padding": 1}
    return keys, _differences(images)


def _differences(images: ImageSection) -> list[str]:
    """Return a warning that lists what nvinfer cannot do of the study's preprocessing, if any."""
    ways = []
    if len(set(images.std)) > 1:
        error = max(abs(std / fmean(images.std) - 1) for std in images.std)
        ways.append(f"has one std for all channels, which is off by up to {error:.1%}")
    if images.resize == "crop":
        ways.append("stretches the whole frame, where the study cropped")
    if images.resize == "letterbox" and images.pad:
        ways.append(f"pads with black, where the study had grey {images.pad}")
    if not ways:
        return []
    return [
        f"nvinfer {', and '.join(ways)}. Check the accuracy there, or make the input in "
        "nvdspreprocess."
    ]
