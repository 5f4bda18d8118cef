"""Advice for when an installed TensorRT cannot be imported because a shared library is missing."""

import re

_IN_CONTAINER = "In a container, start it with `--runtime nvidia`, which mounts it from the host."

# The first pattern that the loader's message matches gives the remedy.
_REMEDIES = {
    r"libnvdla_compiler\.so": (
        "On JetPack 6, run `sudo apt install nvidia-l4t-dla-compiler`, in the version of "
        f"nvidia-l4t-core. {_IN_CONTAINER} The host needs that package too."
    ),
    r"lib(cuda|nvdla_\w+|nvos|nvrm_\w+|nvmedia\w*|nvsci\w+)\.so": (
        f"That library comes with NVIDIA's driver, which must be installed. {_IN_CONTAINER}"
    ),
    r"lib(cudla|cudart|cublas|cublasLt|cudnn\w*|nvrtc|nvinfer\w*|nvonnxparser|nvparsers)\.so": (
        "That library comes with CUDA, cuDNN or TensorRT. On a Jetson, run `sudo apt install "
        "nvidia-jetpack`. Elsewhere, install the version that this TensorRT was built for, and "
        "add its folder to LD_LIBRARY_PATH."
    ),
    r"\.so\b.*: cannot open shared object file": (
        "Install the package that has that library, or add its folder to LD_LIBRARY_PATH."
    ),
}


def remedy_for(message: str) -> str:
    """Return advice for the message with which `import tensorrt` failed."""
    for pattern, remedy in _REMEDIES.items():
        if re.search(pattern, message):
            return remedy
    return "Install TensorRT again, in a build for this Python and this system."
