"""Numba's CUDA target."""

from __future__ import annotations

from gpudebug.decode.dialect import Dialect

DIALECT = Dialect(
    framework="numba",
    wordings={
        "configuration": ("Call to cuLaunchKernel results in CUDA_ERROR_INVALID_VALUE",),
        "driver_unavailable": (
            "Error at driver init",
            "Call to cuInit results in CUDA_ERROR_NOT_FOUND",
            "CUDA driver library cannot be found",
            "NUMBA_CUDA_DRIVER {} is not a valid",
        ),
        "fork": ("CUDA initialized before forking",),
        "no_compiler": ("libNVVM cannot be found", "Could not find module 'nvvm"),
        "libdevice": ("Missing libdevice file",),
        "compile_error": ("NVVM_ERROR_", "Failed in cuda mode pipeline"),
    },
    in_context={
        "compile_error": ("NvvmError", "NvrtcError", "LinkerError", "TypingError", "LoweringError"),
        "old_driver": ("Driver missing function: cu",),
    },
    marks=("numba", "Call to cu{word} results in"),
    error_marks=("Call to cu{word} results in",),
    error_types=(
        "numba.",
        "numba_cuda.",
        "CudaAPIError",
        "CudaDriverError",
        "CudaSupportError",
        "NvvmSupportError",
        "NvvmError",
    ),
)
