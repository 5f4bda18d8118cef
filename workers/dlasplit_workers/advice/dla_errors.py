"""The known errors that concern the DLA."""

from dlasplit_workers.advice.known_error import (
    Fix,
    KnownError,
    add,
    drop,
    github,
    in_search,
    own,
    tensorrt,
)

_CUDLA_SAMPLES = "NVIDIA-AI-IOT/cuDLA-samples"
_TENSORRT_11_STUDY = "https://github.com/Hi5808/turing-pi-2-5-cluster"

_CHECK = "Run `dlasplit check` on the model, to see what the DLA refuses and how to mend it."
_FALL_BACK = add(
    "--allowGPUFallback",
    "With --allowGPUFallback (the builder flag GPU_FALLBACK), the GPU does what the DLA cannot. "
    "To do without it, see `dlasplit check --dla-only`.",
)
_NO_FALLBACK = Fix("A loadable cannot fall back to the GPU.", lambda setup: setup.is_standalone)
_DLA_FORMATS = add(
    "--inputIOFormats",
    "To keep the GPU out of it, give both ends the DLA's own formats, such as dla_linear, with "
    "--inputIOFormats and --outputIOFormats.",
)
_MOVE = Fix(
    "Make the subgraph smaller, or move its layers to the GPU.",
    lambda setup: not setup.is_standalone and not setup.is_search,
)
_SEARCH_AVOIDS = in_search("The search looks for the layers at fault, and then avoids them.")
_NEWER = "Use a newer JetPack, or put fewer or other layers on the DLA."

OBEY_AND_PREFER = KnownError(
    r"kPREFER_PRECISION_CONSTRAINTS cannot be set if kOBEY_PRECISION_CONSTRAINTS",
    "The precision constraints obey and prefer conflict, and trtexec sets prefer for the DLA.",
    own("Ask for prefer in place of obey."),
    source=github(_CUDLA_SAMPLES, 34),
)
"""An error that a build survives. It is mentioned beside the one that ended the build."""

_CORES = (
    KnownError(
        r"libnvdla_compiler\.so: (cannot open shared object file|file too short)",
        "TensorRT needs the DLA's compiler library, even on a board with no DLA.",
        "Install the package nvidia-l4t-dla-compiler, or mount its library into the container.",
        source=github("dusty-nv/jetson-inference", 1920),
    ),
    KnownError(
        r"Cannot create DLA engine, \d+ not available|Configured DLA Core ID: \d+ not available"
        r"|DLA core \d+ is not available",
        "This board shows no such DLA core. Orin Nano and Thor have none, Orin NX 8GB has only "
        "core 0, and a container may hide them.",
        "Choose another core, or run on the GPU alone.",
        source=github("NVIDIA-ISAAC-ROS/isaac_ros_depth_segmentation", 12),
    ),
    KnownError(
        r"condition: dlaEngineCount > 0",
        "TensorRT sees no DLA. Jetson Nano, Orin Nano and Thor have none, and a container sees one "
        "only under NVIDIA's runtime.",
        "Run `dlasplit doctor` there, or build for the GPU alone.",
        source="Published build logs from a Jetson Nano",
    ),
    KnownError(
        r"execParams\.dlaCore >= 0|getDLACore\(\) >= 0",
        "The engine uses the DLA, but no valid DLA core was set.",
        own("Set core 0 or 1 both where the engine is built and where it is loaded."),
        source=github("marcoslucianops/DeepStream-Yolo", 27),
    ),
    KnownError(
        r"Invalid CUDA 'device=dla",
        "This release of Ultralytics takes the name of the DLA for that of a GPU.",
        "Upgrade Ultralytics.",
        source=github("ultralytics/ultralytics", 17415),
    ),
)

_LOADABLES = (
    KnownError(
        r"Cannot deserialize serialized engine built with EngineCapability::kDLA_STANDALONE",
        "The file is a DLA loadable, which only cuDLA can load.",
        "Run it with cuDLA, or build an ordinary engine from the model for TensorRT.",
        source=tensorrt(3615),
    ),
    KnownError(
        r"DLA Standalone is enabled but layer: '[^']*([Qq]uantize)",
        "The model has Q/DQ nodes, which the DLA does not run.",
        "Turn them into the scales of a calibration cache, as `dlasplit search` does.",
        _NO_FALLBACK,
        source=github(_CUDLA_SAMPLES, 19),
    ),
    KnownError(
        r"DLA Standalone is enabled but layer|Safe DLA is enabled but not all layers",
        "A standalone loadable needs every layer on the DLA.",
        _CHECK,
        source=tensorrt(2190),
    ),
    KnownError(
        r"DLA should only have one graph",
        "A standalone loadable must be one subgraph, and something cuts this model.",
        _CHECK,
        source=tensorrt(2752),
    ),
    KnownError(
        r"forceToUseNvmIO",
        "An input or output that must stay in the DLA's memory is used by a layer off the DLA.",
        _NO_FALLBACK,
        _CHECK,
        _DLA_FORMATS,
        _FALL_BACK,
        source=github(_CUDLA_SAMPLES, 34),
    ),
    KnownError(
        r"load cuDLA module from memory FAILED",
        "cuDLA cannot load the file. It takes only a standalone loadable, and no ordinary engine.",
        add("--buildDLAStandalone", "Build the file with --buildDLAStandalone, on this JetPack."),
        source=github(_CUDLA_SAMPLES, 10),
    ),
)

_REFUSALS = (
    KnownError(
        r"is not supported on DLA (but GPU fallback|and falling back to GPU) is not enabled"
        r"|DLA validation failed for layer|Assertion allowGPUFallback failed",
        "The DLA refuses that layer.",
        _CHECK,
        _FALL_BACK,
        _NO_FALLBACK,
        source=tensorrt(1529),
    ),
    KnownError(
        r"kDIRECT_IO specified but no conformant implementation",
        "An input or output needs a reformat, which runs on the GPU, and the build allows none.",
        _FALL_BACK,
        drop("--directIO", "Do not set --directIO (the builder flag DIRECT_IO)."),
        _DLA_FORMATS,
        drop("--inputIOFormats", "Check that the DLA takes the I/O formats in this precision."),
        source=github("NVIDIA-ISAAC-ROS/isaac_ros_depth_segmentation", 10),
    ),
    KnownError(
        r"DLA requires kENTROPY_CALIBRATION_2 calibrator",
        "The DLA needs the Entropy2 calibrator.",
        own("Derive your calibrator from IInt8EntropyCalibrator2, and delete the old cache."),
        source="https://github.com/PaddlePaddle/Paddle/pull/31060",
    ),
    KnownError(
        r"DLA supports only fp16 or int8 precision",
        "Torch-TensorRT has FP32 among its enabled precisions, which the DLA lacks.",
        "Enable only FP16 or INT8.",
        source="https://github.com/pytorch/TensorRT/pull/3883",
    ),
    KnownError(
        r"DLA Compilation failed|DLA Compile exception",
        "The DLA's compiler refused that subgraph.",
        _MOVE,
        "Try a smaller input, or the other precision.",
        _SEARCH_AVOIDS,
        source=_TENSORRT_11_STUDY,
    ),
)

_FAULTS = (
    KnownError(
        r"nbTensors <= capacity\(\)",
        "This is a fault of that TensorRT release on its DLA path.",
        _NEWER,
        source=tensorrt(2307),
    ),
    KnownError(
        r"region->getType\(\) == RegionType::kNVM",
        "This is a fault of that TensorRT release on its DLA path.",
        _NEWER,
        source=tensorrt(828),
    ),
    KnownError(
        r"Failure to load program|NVMEDIA_DLA.{0,20}load from memory failed",
        "The DLA could not load a subgraph. A core holds only so many, over all programs.",
        "Try fewer or smaller subgraphs, with nothing else on that core.",
        source=tensorrt(2252),
    ),
    KnownError(
        r"Fail(ure|ed) to submit program to DLA engine",
        "The DLA could not run a subgraph. Reports involve very large inputs, or several threads.",
        "Try a smaller input with nothing else on that core, or a newer JetPack.",
        source=tensorrt(2426),
    ),
    KnownError(
        r"(Input|Output) tensor register failed",
        "The DLA could not take one of a subgraph's buffers. The one report names no cause.",
        _NEWER,
        source=github("mlcommons/inference_results_v0.5", 34),
    ),
)

DLA_ERRORS = (*_CORES, *_LOADABLES, *_REFUSALS, *_FAULTS)

_NO_IMPLEMENTATION = r"[Cc]ould not find any implementation for node \{ForeignNode\["

NO_SUBGRAPH_IMPLEMENTATION = (
    KnownError(
        _NO_IMPLEMENTATION + r"((?!\.\.\.).){0,300}[Cc]onv(olution|\dd)?[\d_]*(\.\.\.|\]|\+)",
        "That subgraph is the DLA's, since it begins with a convolution. The DLA cannot build it.",
        _MOVE,
        "Try a smaller batch, or the other precision.",
        _SEARCH_AVOIDS,
        source=tensorrt(3847),
        fits=lambda setup: "--useDLACore" in setup.flags,
    ),
    KnownError(
        _NO_IMPLEMENTATION,
        "TensorRT cannot build that group of layers. Its name does not show which device has it.",
        "If it is the DLA's, move its layers to the GPU. If it is the GPU's, raise the workspace "
        "limit or use a newer TensorRT.",
        _SEARCH_AVOIDS,
        source=tensorrt(3847),
        fits=lambda setup: setup.may_use_dla,
    ),
)
