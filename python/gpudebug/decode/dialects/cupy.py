"""CuPy. Its array errors are worded like NumPy's, so they count only in its own frames."""

from __future__ import annotations

from gpudebug.decode.dialect import Dialect

DIALECT = Dialect(
    framework="cupy",
    wordings={
        "out_of_memory": (
            "Out of memory allocating {requested} (allocated so far",
            "out of memory to allocate {requested} (total",
        ),
        "needs_host": ("Implicit conversion to a NumPy array is not allowed",),
        "device_mismatch": (
            "Only cupy arrays can be concatenated",
            "Array device must be same as the current device",
            "The device where the array resides ({n}) is different from the current device",
        ),
        "missing_library": (
            "CuPy failed to load",
            "CuPy is not correctly installed",
            "Failed to import CuPy",
        ),
    },
    in_context={
        "compile_error": ("CompileException", "JitifyException", "NVRTCError"),
        "broadcast": (
            "operands could not be broadcast together with shapes {shape} {shape}",
            "Broadcasting failed",
        ),
        "matmul": ("Axis dimension mismatch",),
        "reshape": ("cannot reshape array of size {n} into shape {dims}",),
        "index_out_of_range": ("Index {index} is out of bounds for axis {n} with size {size}",),
        "device_mismatch": ("Unsupported type <class 'numpy.ndarray'>",),
        "dtype_unsupported": ("Unsupported dtype",),
    },
    marks=("cupy", "/chainer/"),
    error_types=("cupy.", "cupy_backends.", "CUDARuntimeError", "CUDADriverError", "NVRTCError"),
    figures=("allocated so far: {allocated}", "limit set to: {limit}"),
    decoys=(
        "PerformanceWarning: The device where",
        "Warning: CuPy failed to load",
    ),
)
