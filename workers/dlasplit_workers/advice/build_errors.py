"""The known errors of trtexec's options, of the ONNX parser and of the builder."""

from dlasplit_workers.advice.known_error import (
    KnownError,
    add,
    drop,
    github,
    in_search,
    own,
    tensorrt,
)

_PARSER = "onnx/onnx-tensorrt"
_TYPED = (
    "Write the precisions into the ONNX file, as FP16 tensors or Q/DQ nodes. "
    "`dlasplit search` does that."
)

OUT_OF_MEMORY = KnownError(
    r"(?i)out_?of_?memory|bad_alloc|could not be allocated|NvMapMemAlloc.{0,60}error 12"
    r"|^(.{0,99}: line \d+: \d+)?Killed",
    "Memory ran out.",
    "Free some memory, add swap, or lower the workspace limit.",
    source=github("jkjung-avt/tensorrt_demos", 344),
)

_OPTIONS = (
    KnownError(
        r"Unknown option: --buildOnly",
        "TensorRT 10 has renamed that flag.",
        "Write --skipInference in its place.",
        source="https://github.com/yyshin-katech/embedded-ai-quantization-guide",
    ),
    KnownError(
        r"Unknown option: --workspace",
        "TensorRT 10 has replaced that flag.",
        "Write --memPoolSize=workspace:N in its place, with N in MiB.",
        source="https://github.com/microsoft/superbenchmark/pull/703",
    ),
    KnownError(
        r"Unknown option: --explicitBatch",
        "TensorRT 10 has removed that flag, since every batch is now explicit.",
        "Leave it out.",
        source=tensorrt(3734),
    ),
    KnownError(
        r"Unknown option: --(fp16|int8|best|precisionConstraints|layerPrecisions)(?![a-zA-Z])"
        r"|BuilderFlag' has no attribute '(FP16|INT8)'",
        "TensorRT 11 has no flags for precision.",
        _TYPED,
        source=github("roboflow/rf-detr", 1214),
        fits=lambda setup: (setup.major_version or 11) >= 11,
    ),
    KnownError(
        r"Unknown option: ",
        "This trtexec has no such flag.",
        "`trtexec --help` lists those that it has. A value follows its flag after `=`.",
        source=tensorrt(3734),
    ),
    KnownError(
        r"Static model does not take explicit shapes",
        "The model's shapes are fixed, so trtexec takes none.",
        "Leave out the flags that give shapes.",
        source=tensorrt(2043),
    ),
    KnownError(
        r"Cannot find input tensor with name",
        "A flag that gives shapes names no input of the model.",
        "Use the name that the ONNX file gives its input.",
        source=github("open-mmlab/mmdeploy", 1926),
    ),
)

_PARSING = (
    KnownError(
        r"Failed to open file: |Failed to import initializer",
        "The model's weights are in a file of their own, which the parser did not find.",
        "Put that file beside the model, and parse the model by its path.",
        source=tensorrt(4257),
    ),
    KnownError(
        r"Could not open file |Input file cannot be found|Error opening engine file",
        "TensorRT cannot open that file.",
        "Check its path and its permissions.",
        source=github("linghu8812/tensorrt_inference", 163),
    ),
    KnownError(
        r"Error parsing text-format onnx2trt_onnx\.ModelProto|MODEL_DESERIALIZE_FAILED",
        "The file is no ONNX model. It may be cut short, or be a Git LFS pointer.",
        "Copy or export it again.",
        source=github("NVIDIA-AI-IOT/CUDA-PointPillars", 1),
    ),
    KnownError(
        r"Cannot deserialize plugin since corresponding IPluginCreator not found",
        "The engine uses a plugin that is not registered.",
        own("Call init_libnvinfer_plugins, and load any library of your own, before the engine."),
        in_search("Give --plugin the plugin's library."),
        source=tensorrt(955),
    ),
    KnownError(
        r"getPluginCreator could not find plugin|Plugin not found, are the plugin name",
        "This TensorRT has neither that operator nor a plugin of its name.",
        "Export the model without it, or load its plugin's library.",
        source=github(_PARSER, 800),
    ),
    KnownError(
        r"shiftIsAllZeros\(zeroPoint\)",
        "A Q/DQ node has a zero point other than 0.",
        "Quantize the model symmetrically.",
        source=tensorrt(2774),
    ),
    KnownError(
        r"Unsupported ONNX data type: UINT8|does not support UINT8 types",
        "The model has a UINT8 tensor where this TensorRT takes none.",
        "Give that input or Cast a float type.",
        source=github(_PARSER, 400),
    ),
    KnownError(
        r"Assertion failed: [\w.()]{1,40}\.is_weights\(\)",
        "The model computes a value that TensorRT needs as a constant.",
        own("Fix the shapes and fold the constants, as `dlasplit rewrite --skip all` does."),
        source=github(_PARSER, 682),
    ),
    KnownError(
        r"number of kernel weights does not match|kernel weights has count \d+ but \d+ was",
        "That convolution's weights do not fit the channels of its input.",
        "Check the input's shape, and that ONNX Runtime can run the model.",
        source=tensorrt(2251),
    ),
    KnownError(
        r"IShuffleLayer applied to shape tensor must have 0 or 1 reshape dimensions",
        "The model reshapes a shape, which this TensorRT cannot do.",
        "Export the model with fixed shapes.",
        source=tensorrt(2487),
    ),
)

_BUILDING = (
    KnownError(
        r"dynamic or shape inputs, but no optimization profile",
        "An input of the model has a free dimension.",
        "Export the model with fixed shapes, which the DLA needs anyway.",
        add("--shapes", "Or give its shape with --shapes (an optimization profile)."),
        source=tensorrt(1167),
    ),
    KnownError(
        r"[Rr]eshape would change volume",
        "A Reshape in the model is fixed to another input shape than the one given.",
        "Export the model with the shape that it is to run with.",
        source=tensorrt(3405),
    ),
    KnownError(
        r"Calibration failure occurred with no scaling factors",
        "INT8 is on, but the network has no scales.",
        add("--calib", "Give a calibration cache with --calib, or a calibrator."),
        drop("--calib", "Check that a cache's tensor names are this model's."),
        source=github("ELS-RD/transformer-deploy", 43),
    ),
    KnownError(
        r"is uniformly zero; network calibration failed",
        "That tensor was zero for every calibration sample.",
        "Check the samples and their preprocessing.",
        source=tensorrt(521),
    ),
    KnownError(
        r"but int8 is not configured in the builder",
        "A layer or a Q/DQ node asks for INT8, which the build does not allow.",
        add("--int8", "Add --int8 (the builder flag INT8)."),
        source="Published build logs of Q/DQ models",
    ),
    KnownError(
        r"but fp16 is not configured in the builder",
        "A layer asks for FP16, which the build does not allow.",
        add("--fp16", "Add --fp16 (the builder flag FP16)."),
        source=tensorrt(1823),
    ),
    KnownError(
        r"condition: !config\.getFlag\(BuilderFlag::k(FP16|INT8)\)",
        "A strongly typed network takes no flag for precision.",
        own("Leave that flag out."),
        _TYPED,
        source=tensorrt(4253),
    ),
    KnownError(
        r"No implementation of layer .{1,300} obeys the requested constraints",
        "That layer cannot run in the precision that it must obey.",
        own("Ask for another precision there, or make the constraints prefer in place of obey."),
        source=tensorrt(1413),
    ),
    KnownError(
        r"could not find any supported formats consistent with input/output data types"
        r"|getSupportedFormats: 0 \(!formats\.empty\(\)\)",
        "The plugin takes none of the types and formats that TensorRT offers it.",
        "Run it and its neighbours in a precision that it has, or extend its "
        "supportsFormatCombination.",
        source=tensorrt(1315),
    ),
    KnownError(
        r"Unknown embedded device detected\. Please update the table",
        "This TensorRT is older than the module.",
        "Use a newer JetPack.",
        source=tensorrt(1866),
    ),
    KnownError(
        r"Unsupported SM|Target GPU SM \d+ is not supported",
        "This release of TensorRT does not support this GPU.",
        "Use the TensorRT that comes with the board's JetPack.",
        source=tensorrt(3826),
    ),
    KnownError(
        r"myelin.{0,300}Assertion .0 && \"Unsupported type\"",
        "TensorRT's compiler for fused GPU layers met a type that it lacks. The DLA has no part.",
        "Fold the model's constants and control flow, or use a newer TensorRT.",
        source="https://github.com/lix19937/tensorrt-insight",
    ),
)

BUILD_ERRORS = (*_OPTIONS, *_PARSING, *_BUILDING)

NO_IMPLEMENTATION = KnownError(
    r"[Cc]ould not find any implementation for node",
    "No GPU kernel fits that layer.",
    "Raise the workspace limit, or use a newer TensorRT.",
    source=tensorrt(1766),
)

VAGUE_BUILD_ERRORS = (
    KnownError(
        r"While parsing node number|In function (import|parse)\w*:|In node -?\d+ .{0,200}\(import",
        "TensorRT cannot parse that node.",
        own("`dlasplit rewrite --skip all` lowers a model for the board's TensorRT."),
        "If that is not enough, export it with an older opset or without that operator.",
        source=github(_PARSER, 800),
    ),
    KnownError(
        r"Network must have at least one output",
        "The network is empty, which mostly means that parsing failed and the program went on.",
        own("Print the parser's errors, or give the model to `dlasplit check`."),
        source=github(_PARSER, 818),
    ),
)
"""Errors that count only where the log has no more exact one."""
