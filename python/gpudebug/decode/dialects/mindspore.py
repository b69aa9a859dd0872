"""MindSpore, on GPU, Ascend and CPU."""

from __future__ import annotations

from gpudebug.decode.dialect import Dialect

DIALECT = Dialect(
    framework="mindspore",
    wordings={
        "out_of_memory": (
            "memory isn't enough and alloc failed",
            "Memory not enough: current free memory size",
            "Malloc device memory failed, size[{requested}]",
            "Malloc device memory failed, free memory size is less",
            "alloc size : {requested} is more than total mem size",
        ),
        "broadcast": (".shape and {word}.shape need to broadcast",),
        "matmul": ("the input dimensions must be equal, but got 'x1_col': {a} and 'x2_row': {b}",),
        "channels": ("'C_in' of input 'x' shape divide by parameter 'group'",),
        "reshape": ("The accumulate of x_shape must be equal to out_shape",),
        "dtype_unsupported": ("Select GPU operator[{op}] fail",),
        "library_error": ("- cusolver Error:", "- cuDNN Error:", "- cuBLAS Error:"),
        "launch_failure": ("Launch kernel failed: {op}",),
        "no_device": ("Unsupported device target",),
    },
    in_context={
        "dtype_mismatch": ("the input type must be same",),
        "index_out_of_range": ("does not index into",),
    },
    marks=("mindspore",),
    hints=("Error: For '{op}', the",),
    error_marks=(
        "- C++ Call Stack: (For framework developers)",
        "mindspore/ccsrc/",
        "mindspore\\ccsrc\\",
        "mindspore/core/",
        "Ascend Error Message",
        "This exception is caused by framework's unexpected error",
        "For primitive[{op}]",
    ),
    op_names=(
        "For '{op}', ",
        "Error: For '{op}' ",
        "For primitive[{op}]",
        "kernel name: {op},",
        "kernel: op[{op}]",
    ),
    figures=(
        "alloc size: {requested}",
        "total mem size : {capacity}",
        "is smaller than required size[{requested}]",
        "current free memory size[{free}]",
    ),
)
