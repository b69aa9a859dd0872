"""PaddlePaddle 1 to 3."""

from __future__ import annotations

from gpudebug.decode.dialect import Dialect
from gpudebug.decode.dialects.paddle_details import ANNOUNCEMENTS, refine

_CATEGORIES = (
    "InvalidArgument",
    "InvalidType",
    "NotFound",
    "OutOfRange",
    "AlreadyExists",
    "ResourceExhausted",
    "PreconditionNotMet",
    "PermissionDenied",
    "ExecutionTimeout",
    "Unimplemented",
    "Unavailable",
    "Fatal",
    "External",
)
# Its logger names a source file without its folder, and that may be all that a crash leaves.
_SOURCES = (
    "analysis_config",
    "analysis_predictor",
    "build_strategy",
    "gpu_resources",
    "naive_best_fit_allocator",
    "parallel_executor",
    "program_interpreter",
    "system_allocator",
)

DIALECT = Dialect(
    framework="paddle",
    wordings={
        "worker_died": (
            "DataLoader process (pid {n}) exited is killed by signal",
            "DataLoader {n} workers exit unexpectedly",
        ),
        "checkpoint": (
            "the Program requires a parameter with {} shape of ({shape}{} has a shape of ({shape}",
            "the Program requires a parameter with",
            "Variable Shape not match",
            "Variable Shape not match, Variable [{}] need tensor with shape {shape} "
            "but load set tensor with shape {shape}",
        ),
        "device_number": (
            "Invalid CUDAPlace({n}), must inside",
            "Device id must be less than GPU count",
        ),
        "out_of_memory": (
            "Please check whether there is any other process using GPU",
            "Cannot allocate {requested} in GPU",
            "enforce allocating <{}available failed",
            "Expected allocating <= available",
            "Fail to allocate GPU memory {requested}",
            "Out of memory error on GPU",
            "Out of memory error on XPU",
            "Cannot allocate {requested} memory on",
            "Cannot malloc {requested} GPU memory",
            "Insufficient GPU memory to allocation",
            "memory::allocation::BadAlloc",
            "CUDA error(2), out of memory",
            "out of memory at [{}paddle/",
            "MemoryError: In user code",
        ),
        "host_memory": (
            "Fail to alloc memory of {requested} size",
            "cudaHostAlloc Cannot allocate {requested} in CUDAPinnedPlace",
            "posix_memalign(&ptr, {}) == 0 (12 vs. 0)",
            "but received posix_memalign({}):12 != 0",
        ),
        "assert_index": (
            "Assertion `id < N` failed. Id should smaller than {size} but received an id value: {index}",
            "Assertion `{}` failed. The index is out of bounds{...}It should be less than [{size}]",
            "Assertion `{}` failed. The index is out of bounds",
            "Assertion `id < N` failed",
            "Assertion `id >= 0` failed",
        ),
        "assert_label": (
            "Assertion `{}` failed. The value of label expected >= 0 and < {size}, {}but got {index}",
        ),
        "device_assert": (".cu:{n} Assertion `", ".h:{n} Assertion `"),
        "matmul": (
            "X's shape = {shape}, X1's shape = {dims}, X1's width = {a}; Y's shape = {shape}, "
            "Y1's shape = {dims}, Y1's height = {b}",
            "width must be equal with Input(Y)'s height",
            "First matrix's width must be equal with second matrix's height",
            "the [{n}] dimension of Input(X) must be equal to the [{n}] dimension of Input(Y). But "
            "receiving the [{n}]dimension of Input(X) is [{a}], "
            "and the [{n}] dimension of Input(Y) is [{b}]",
            "Input(Y) has error dim",
        ),
        "broadcast": (
            "Operands could not be broadcast together with the shape of X = {shape} and the shape of "
            "Y = {shape}",
            "Broadcast dimension mismatch",
        ),
        "concat": (
            "is expected to be equal.But received input[{n}]'s shape = {shape}, input[{n}]'s shape = {shape}",
            "Input tensors should have the same elements except the specify axis",
            "Input tensors should have same dimensions",
        ),
        "channels": (
            "the input's channels {word} {b}, the input's shape is {shape}; the filter's channels {word} "
            "{a}, the filter's shape is {shape}",
            "The number of input's channels should be equal to filter's channels",
            "The number of input channels should be equal to filter channels",
        ),
        "reshape": (
            "Each dimension value of 'shape' in {op} must not be negative",
            "The 'shape' {}in ReshapeOp is invalid{...}X's shape = {shape}",
            "The 'shape' {}in ReshapeOp is invalid",
        ),
        "layer_input": (
            "The fed Variable {} should have dimensions = {n}, shape = {dims}, "
            "but received fed shape {shape}",
            "The fed Variable {} should have dimensions = {n}, shape = {dims}",
        ),
        "index_out_of_range": (
            "Illegal index value, Input(input) value",
            "expected >= -{n} and < {size}, but got {index}",
            "received index_value:{index} >= input_dims[j]:{size}",
            "but received input ({index}) not less than depth ({size})",
            "Check failed: index[i] < (int)tableSize ({index} vs. {size})",
            "The element of Index must be less than the size of input dim size of axis which is {size}, but"
            " received index element which is {index}",
            "expected >= 0 and < {size}, but got {index}",
            "The index is out of bounds, please check",
            "The starting index {index} of slice is out of bounds in tensor",
        ),
        "label_range": (
            "Target {index} is out of upper bound",
            "Target {index} is out of lower bound",
            "is out of class_dimension's upper bound",
            "But received label value as {index} and shape of axis dimension is {size}",
        ),
        "dtype_mismatch": (
            "Type promotion only support calculations between",
            "Index holds the wrong type",
            "Input({word}) holds the wrong type",
            "DataType of Paddle Op must be same",
            "The data_type of input tensor in list isn't consistent",
            "Tensor holds the wrong type",
            "The type of data we are trying to retrieve {}does not match the type of data",
            "DataType of Paddle Op {op} must be the same",
            "The data type of fed Variable",
        ),
        "dtype_unsupported": (
            "The kernel ({op}) with key ({}) is not found",
            "Operator ({op}) does not have kernel for",
            "Operator {op} does not have kernel for",
            "The kernel with key ({}) of kernel `{op}` is not registered{}Selected wrong DataType",
            "does not have kernel for data_type",
            "The data type of '{word}' in {op} must be",
        ),
        "device_mismatch": ("Tensor should be in backend's place",),
        "architecture": (
            "The GPU compute capability in your current machine is {n}, which is not supported by Paddle",
            "Mismatched GPU Architecture: The installed PaddlePaddle",
            "RuntimeError: Unsupported GPU architecture",
            "is not compatible with Paddle installation",
        ),
        "symbol": (
            "undefined symbol: _ZN6paddle",
            "undefined symbol: _ZN3phi",
            "undefined symbol: _ZNK6paddle",
        ),
        "missing_library": (
            "Cannot load cudnn shared library",
            "that Paddle depends on is not configured correctly",
            "Failed to find dynamic library",
        ),
        "cpu_build": (
            "Cannot use CUDAPlace in CPU only version",
            "Cannot use GPU because you have installed CPU version PaddlePaddle",
            "since PaddlePaddle is not compiled with CUDA",
            "is not supported in CPU-only PaddlePaddle",
            "using paddlepaddle cpu version",
        ),
        "no_device": (
            "there is no GPU detected on your machine",
            "Cannot use GPU because there is no GPU detected",
        ),
        "library_error": (
            "CUBLAS error({n})",
            "CUDNN error({n})",
            "CUSOLVER error({n})",
            "CURAND error({n})",
            "CUFFT error({n})",
        ),
        "numerical_error": (
            ".cu:{n} Assertion `false` failed. ===ERROR: in [op={op}] [tensor={}] find nan or inf",
            "There are NAN or INF",
            "There are `nan` or `inf` in tensor",
            "Operator {op} output Tensor {} contains NAN",
            "Operator {op} output Tensor {} contains Inf",
        ),
        "crash": (
            "PaddlePaddle catches a failure signal",
            "` is detected by the operating system",
        ),
        "integer_needed": ("input only support int32 and int64", "only supports Tensor with int32 and int64"),
        "launcher": ("ABORT!!! Out of all {n} trainers",),
        "reader_failed": ("Blocking queue is killed because the data reader raises an exception",),
    },
    in_context={
        "label_range": (
            "Expected lbl >= 0",
            "Expected lbl <",
        ),
        "out_of_memory": ("ResourceExhaustedError", "(ResourceExhausted)"),
        "rank": ("(OutOfRange) axis is out of range", "(OutOfRange) Attr({word}) is out of range"),
        "index_out_of_range": ("(OutOfRange)", "OutOfRangeError", "Expected ids[i] <", "enforce ids[i] <"),
        "communication_error": ("internal error in RPCClient", "at [{}/nccl_helper.h:{n}]"),
        "peer_lost": ("TCP send error", "TCP receive error"),
        "shape_mismatch": ("ShapeError:", "Expected x_dims[", "Invalid shape is given"),
        "dtype_unsupported": (
            "The kernel with key ({}) of kernel `{op}` is not registered",
            "tensor.set() supports",
        ),
    },
    marks=(
        ". But received",
        "Please NOTE: device:",
        "hl_cuda_",
        "hl_gpu_",
        "[SignalInfo: ***",
        "init.cc:{n}] *** Aborted at",
        "pir::",
        "of Op({word})",
        "of Operator({word})",
        "But received input[",
        "But received X's",
        "paddle",
        "phi::",
        *ANNOUNCEMENTS,
        *(f"{source}.cc:{{n}}]" for source in _SOURCES),
        "CUDA error({n})",
        "/ppdet/",
        "/ppocr/",
        "CUDAPlace(",
        "Container rank {n} status",
        "Place(gpu:",
        "stop_gradient=",
    ),
    capitalised_marks=("In user code:",),
    error_marks=(
        "enforce {} failed, {n}",
        *(f"Error: ({category})" for category in _CATEGORIES),
        "(at {word}.cc:{n})",
        "(at {}paddle/",
        "(at {}paddle\\",
        "at [{}paddle/",
        "[Hint: Expected",
        "[operator <",
        "Invoke operator {op} error",
        "Enforce failed. Expected",
        "Error Message Summary:",
        "PaddlePaddle Call Stacks",
        "C++ Traceback (most recent call last)",
        "C++ Call Stacks (More useful to developers)",
    ),
    lead_ins=(
        *(f"Error: ({category})" for category in _CATEGORIES),
        "C++ Callstacks:",
        "Error Message Summary:",
    ),
    error_types=("paddle.", "EnforceNotMet", "PaddleCheckError", "ExternalError", "PreconditionNotMetError"),
    op_names=(
        "Invoke operator {op} error",
        ", {op} raises an EnforceNotMet exception",
        "] {op} raises an exception",
        "Operator {op} raises an",
        "Call paddle_api error: {op}",
        "In operator {op},",
        ", op={op},",
        "(InvalidArgument) {op}(): argument",
        "' for {op} op must",
    ),
    figures=(
        "allocating < available failed, {requested} >",
        "Cannot allocate {requested} in GPU",
        "allocating <= available failed, {requested} >",
        "received allocating:{requested} >",
        "total {capacity} GpuMinChunkSize",
        "legacy_allocator.cc:{n}] total {capacity}",
        "Cannot allocate {requested} memory",
        "Cannot malloc {requested} GPU",
        "Cannot allocate {requested} GPU",
        "Alloc {requested} error!",
        "available memory is only {free}",
    ),
    sites={"_jit_compile": "compile_error", "run_cmd": "compile_error"},
    refine=refine,
    noise={
        "no_device": (
            "Compiled with WITH_GPU, but no GPU found in runtime",
            "your CUDA device is not set properly",
        )
    },
)
