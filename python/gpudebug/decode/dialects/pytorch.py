"""PyTorch: CUDA, HIP, MPS, XPU and CPU wordings, from 0.2 on."""

from __future__ import annotations

import dataclasses
import re

from gpudebug.decode.dialect import Dialect, Scene
from gpudebug.decode.dialects.pytorch_operands import OPERAND_WORDINGS
from gpudebug.facts import Facts
from gpudebug.report import Kind

# Old tensor types join a device and a dtype in one name, so one sentence reports both kinds of mismatch.
_TENSOR_TYPE = re.compile(
    r"torch\.(cuda\.)?\w+Tensor|(CUDA|MPS|XPU|CPU)[A-Z]\w+(?:Type|Tensor)|backend (CUDA|CPU)"
    r"|device (cuda:\d+|cpu) and dtype"
)


def _by_tensor_types(facts: Facts) -> Facts:
    if facts.kind not in ("dtype_mismatch", "device_mismatch"):
        return facts
    named = ["".join(filter(None, found.groups())) for found in _TENSOR_TYPE.finditer(facts.reason)]
    if len(named) != 2:
        return facts
    places = {name.rstrip(".").lower() or "cpu" for name in named}
    kind: Kind = "device_mismatch" if len(places) == 2 else "dtype_mismatch"
    return facts if kind == facts.kind else dataclasses.replace(facts, kind=kind, cause=kind)


def _refine(facts: Facts, scene: Scene) -> Facts:
    facts = _by_tensor_types(facts)
    memory = facts.printed_memory
    if memory and memory.device != "cpu":
        if scene.near("MPS backend out of memory"):
            memory = dataclasses.replace(memory, device="mps")
        elif memory.device and scene.near("XPU out of memory"):
            memory = dataclasses.replace(memory, device=memory.device.replace("cuda", "xpu"))
    # Generated kernels fail in a file of their own, under the call of the whole compiled function.
    compiled = any("torchinductor_" in frame.file for frame in facts.stack[-3:])
    is_late = facts.asynchronous or compiled or facts.cause == "inplace"
    return dataclasses.replace(facts, printed_memory=memory, asynchronous=is_late)


DIALECT = Dialect(
    framework="pytorch",
    wordings={
        **OPERAND_WORDINGS,
        "out_of_memory": (
            "(GPU {n}; {capacity} total capacity;",
            "Tried to allocate {requested}. GPU {n} has a total",
            "Could not allocate tensor with {requested}. There is not enough GPU video memory",
            "Triton Error [CUDA]: out of memory",
            "error=2 : out of memory",
            "CUDA out of memory",
            "HIP out of memory",
            "XPU out of memory",
            "NPU out of memory",
            "MPS backend out of memory",
            "cuda runtime error (2) : out of memory",
            "OutOfMemoryError{}Allocation on device",
            "when executing {word}: Allocation on device",
            "!!! Allocation on device",
            "Allocation on device This error means you ran out of memory",
            "would exceed allowed memory. (out of memory)",
            "Invalid buffer size: {requested}",
            "CUDA driver error: out of memory",
            "torch.OutOfMemoryError",
            "torch.cuda.OutOfMemoryError",
            "UR_RESULT_ERROR_OUT_OF_DEVICE_MEMORY",
            "No executable batch size found, reached zero",
        ),
        "host_memory": (
            "DefaultCPUAllocator: can't allocate memory",
            "DefaultCPUAllocator: not enough memory",
            "$ Torch: not enough memory",
            "posix_memalign(&data, gAlignment, nbytes) == 0. 12 vs 0",
            "unable to mmap {requested} from file {} Cannot allocate memory",
        ),
        "assert_index": (
            "Assertion `srcIndex < srcSelectDimSize` failed",
            "Assertion `dstIndex < dstAddDimSize` failed",
            "Assertion `indexValue >= 0 && indexValue <",
            "Assertion `idx_dim >= 0 && idx_dim < index_size",
            "Assertion `index >= -sizes[i] && index < sizes[i]",
            "Assertion `-sizes[i] <= index && index < sizes[i]",
            "Assertion `ind >=0 && ind < ind_dim_size",
            "Assertion `index out of bounds: 0 <= {word} < {size}`",
            "Assertion `index out of bounds",
        ),
        "assert_label": (
            "Assertion `t >= 0 && t < n_classes` failed",
            "Assertion `cur_target >= 0 && cur_target < n_classes` failed",
        ),
        "assert_probability": (
            "Assertion `input_val >= zero && input_val <= one` failed",
            "Assertion `target_val >= zero && target_val <= one` failed",
            "Assertion `input >= 0. && input <= 1.` failed",
            "Assertion `*input >= 0. && *input <= 1.` failed",
        ),
        "assert_sampling": ("Assertion `probability tensor contains either",),
        "architecture": (
            "FlashAttention only supports Ampere GPUs or newer",
            "Expected is_sm{} to be true, but got false",
            "PyTorch no longer supports this GPU because it is too old",
        ),
        "toolkit": (
            "The detected CUDA version ({version}) mismatches the version",
            "were compiled with different CUDA",
            "does not match the version torch was compiled with",
            "Cuda extensions are being compiled with a version of Cuda that does not match",
        ),
        "symbol": (
            "undefined symbol: _Z{word}N2at",
            "undefined symbol: _Z{word}N3c10",
            "undefined symbol: _ZN2at",
            "undefined symbol: _ZNK2at",
            "undefined symbol: _ZN3c10",
            "undefined symbol: _ZNK3c10",
            "undefined symbol: _ZN5torch",
            "undefined symbol: _ZNK5torch",
            "undefined symbol: _ZN6caffe2",
            "undefined symbol: _ZT{word}c10",
            "undefined symbol: _ZT{word}torch",
            "undefined symbol: THP",
            "Symbol not found: __ZN2at",
            "Symbol not found: __ZN3c10",
            "operator torchvision::{word} does not exist",
            "No such operator torchvision::",
            "Couldn't load custom C++ ops",
        ),
        "library_version": ("cuDNN version incompatibility", "cuDNN version mismatch: PyTorch was compiled"),
        "missing_library": ("libtorch{word}: cannot open shared object", "libc10{word}: cannot open shared"),
        "old_driver": ("The NVIDIA driver on your system is too old",),
        "no_device": (
            "Found no NVIDIA driver on your system",
            "No CUDA GPUs are available",
            "No HIP GPUs are available",
            "No supported gpu backend found",
            "But your machine only has: []",
            "Cannot access accelerator device when none is available",
            "CUDA: Error- no device",
            "The MPS backend is supported on MacOS",
            "Attempting to deserialize object on a CUDA device but torch.cuda.is_available() is False",
            "ProcessGroupNCCL is only supported with GPUs, no GPUs found",
        ),
        "driver_unavailable": (
            "cuda runtime error (3) : initialization error",
            "CUDA unknown error - this may be due to an incorrectly set up environment",
            "CUDA driver initialization failed",
            "Unexpected error from cudaGetDeviceCount()",
        ),
        "cpu_build": (
            "Torch not compiled with CUDA enabled",
            "Torch not compiled with XPU enabled",
            "PyTorch is not linked with support for",
            "Cannot initialize CUDA without ATen_cuda library",
        ),
        "device_number": (
            "Attempting to deserialize object on CUDA device {n} but torch.cuda.device_count()",
            "device >= 0 && device < num_gpus INTERNAL ASSERT",
            "But your machine only has: [{n}",
        ),
        "fork": ("Cannot re-initialize CUDA in forked subprocess",),
        "compile_error": (
            "Error building extension",
            "Error compiling objects for extension",
            "CppCompileError",
            "PassManager::run failed",
        ),
        "no_compiler": (
            "Failed to find C compiler",
            "No working C++ compiler found",
            "Compiler: cl is not found",
            "Ninja is required to load C++ extensions",
            "Cannot find a working triton installation",
            "CUDA_HOME environment variable is not set",
        ),
        "library_error": ("cublas runtime error", "cusolver error:", "cuFFT error:", "cuDNN Frontend error"),
        "no_algorithm": (
            "Unable to find a valid cuDNN algorithm to run convolution",
            "was unable to find an engine to execute this computation",
            "no valid convolution algorithms available in CuDNN",
        ),
        "resources": ("out of resource: shared memory, Required:",),
        "communication_error": (
            "more than one node have assigned same rank",
            "DDP expects same model across all ranks",
            "NCCL communicator was aborted",
            "gloo::IoException",
            "Detected mismatch between collectives on ranks",
            "Distributed package doesn't have NCCL built in",
        ),
        "peer_lost": (
            "gloo/transport/{} Connection closed by peer",
            "gloo/transport/{} Connection reset by peer",
            "gloo/transport/{} Read error",
            "This may indicate a possible application crash on rank {n} or a network set up issue",
        ),
        "timeout": (
            "ProcessGroupNCCL's watchdog got stuck for",
            "Some NCCL operations have failed or timed out",
            "due to ProcessGroupNCCL watchdog hang",
            "Watchdog caught collective operation timeout",
            "Exception raised from checkTimeout at",
            "gloo/transport/{} Timed out waiting",
            "Timed out initializing process group",
            "failed to pass monitoredBarrier",
        ),
        "rendezvous": (
            "The server socket has failed to listen on any local network address",
            "The client socket has timed out after",
            "The client socket has failed to connect to any network address",
            "is setting up NCCL communicator and {} ncclUniqueId",
            "Gloo connectFullMesh failed",
            "gloo/transport/{} Connection refused",
        ),
        "numerical_error": (
            "to satisfy the constraint {...} but found invalid values: {}nan",
            # Only a NaN is not real, and the values that follow may be cut or elided.
            "of distribution {...}to satisfy the constraint Real()",
            "Function '{op}' returned nan values in its",
            "probability tensor contains either {}inf{}nan{} or element < 0",
            "invalid multinomial distribution",
            # For an integer type the same sentence means a fill value that does not suit the dtype.
            *(
                f"value cannot be converted to type {dtype} without overflow: {value}"
                for dtype in ("float", "double")
                for value in ("inf", "nan")
            ),
            "is non-finite, so it cannot be clipped",
            "all elements of input should be between 0 and 1",
        ),
        "singular": (
            "The factorization could not be completed because the input is not positive-definite",
            "The algorithm failed to converge because the input matrix",
            "could not be completed because the input matrix is singular",
            "The solver failed because the input matrix is singular",
            "is zero, singular U",
        ),
        "worker_died": (
            "DataLoader worker (pid {}) is killed by signal",
            "DataLoader worker (pid(s) {}) exited unex",
            "Unexpected segmentation fault encountered in worker",
        ),
        "bus_error": ("Unexpected bus error encountered in worker",),
        "inplace": (
            "needed for gradient computation has been modified by an inplace operation",
            "leaf Variable that requires grad is being used in an in-place operation",
            "is a view and is being modified inplace",
        ),
        "backward_twice": ("Trying to backward through the graph a second time",),
        "no_grad": ("does not require grad and does not have a grad_fn",),
        "unused_parameters": ("Expected to have finished reduction in the prior iteration",),
        "launcher": ("ChildFailedError", "ProcessExitedException"),
        "hangup": ("Received 1 death signal", "Received Signals.SIGHUP death signal"),
        "old_compiler": ("Unknown CUDA arch ({}) or GPU not supported",),
        "other": (
            "Can't call numpy() on Tensor that requires grad",
            "view size is not compatible with input tensor's size and stride",
            "grad can be implicitly created only for scalar outputs",
        ),
        "build_mismatch": (
            "implementation for device cuda:{n} not found",
            "xFormers wasn't build with CUDA support",
            "RuntimeError: {}not compiled with GPU support",
            "Could not run 'torchvision::{word}' with arguments from the 'CUDA' backend",
        ),
    },
    in_context={
        "missing_library": ('.dll" or one of its dependencies',),
        "build_mismatch": ("Not compiled with GPU support",),
        "index_out_of_range": ("RuntimeError: index out of range",),
        "matmul": ("size mismatch",),
        "rendezvous": ("Address already in use", "Connection refused", "RendezvousConnectionError"),
        "timeout": ("Socket Timeout", "wait timeout after", "RendezvousTimeoutError"),
        "communication_error": ("DistBackendError", "DistNetworkError", "DistStoreError"),
        "compile_error": (
            "BackendCompilerFailed",
            "InductorError",
            "CompilationError",
            "exc.Unsupported",
            "_dynamo.exc.UserError",
            "InternalTorchDynamoError",
        ),
        "device_number": ("Invalid device id",),
    },
    noise={
        "architecture": (
            "is not compatible with the current PyTorch installation",
            "with CUDA capability sm_{n} is not compatible with",
            "does not include kernels for this GPU",
        ),
        "no_device": ("UserWarning: CUDA initialization: {...}(Triggered internally",),
    },
    marks=(
        "at::cuda",
        "at::Tensor",
        "c10.dll",
        "[W{n}:{n}:{n}.{n} {word}.cpp:{n}]",
        "[E{n}:{n}:{n}.{n} {word}.cpp:{n}]",
        "c10d",
        "/torch/",
        "\\torch\\",
        "pytorch",
        "torch.",
        "torch::",
        "c10::",
        "aten::",
        "torchvision",
        "at::native",
        "libtorch",
        "aten/src/",
        "aten\\src\\",
        "ProcessGroupNCCL.cpp",
        "python_anomaly_mode.cpp",
        "TORCH_USE_CUDA_DSA",
        "TorchScript",
        "/caffe2/",
    ),
    hints=(
        "RuntimeError: NCCL error",
        "HIP error: ",
        "CUDA error: ",
        "cuDNN error: CUDNN_",
        "RuntimeError: CUDNN_STATUS_",
        "failed to synchronize",
    ),
    error_marks=(
        "throwing an instance of 'c10::",
        "RuntimeError: at::cuda::",
        '.dll" or one of its dependencies',
        "cannot perform reduction function {word} on tensor with no elements",
        "Expected reduction dim",
        "expected a non-empty list of Tensors",
        "Boolean value of Tensor with more than one value",
        "This could be because the operator doesn't exist for this backend",
        "Expected to mark a variable ready only once",
        "Error(s) in loading state_dict for",
        "No available kernel. Aborting execution",
        "Storage size calculation overflowed",
        "numel: integer multiplication overflow",
        "storage has wrong size: expected",
        "don't know how to restore data location of",
        "RuntimeError: CUDA error:",
        "RuntimeError: CUDA driver error:",
        "RuntimeError: Triton Error [",
        "THCudaCheck FAIL",
        "RuntimeError: HIP error:",
        "RuntimeError: cuDNN error:",
        "cuda runtime error ({n})",
        "CUDA kernel errors might be asynchronously reported",
        "INTERNAL ASSERT FAILED at",
        "report an enhancement request to PyTorch",
        "Default process group has not been initialized",
        "Trying to resize storage that is not resizable",
        "PytorchStreamReader failed",
        "No inf checks were recorded",
        "Pin memory thread exited unexpectedly",
        "received {n} items of ancdata",
        "unable to write to file </torch_",
        "accessing tensor output of CUDAGraphs",
        "device type at start of device string",
        "[enforce fail at",
        "Did you forget to initialize it in __init__()?",
        "unexpected EOF, expected {n} more bytes",
        "NNPACK SpatialConvolution",
        "The following operation failed in the TorchScript interpreter",
        "Traceback of TorchScript",
        "registered at {}.cpp:{n} [backend fallback]",
        "registered at {}.cpp:{n} [autograd kernel]",
        "Some elements marked as dirty during the forward method",
        "of distribution {word}({...}to satisfy the constraint",
    ),
    error_types=(
        "torchdynamo.",
        "torch.",
        "DistBackendError",
        "AcceleratorError",
        "TorchRuntimeError",
        "BackendCompilerFailed",
    ),
    op_names=(
        "Error detected in {op}. ",
        "Function '{op}' returned nan",
        "Function {op} returned an invalid grad",
        "function {op} returned an incorrect number",
        "(while checking arguments for {op})",
        '"{op}" not implemented for',
        "The operator '{op}' is not current",
        "Could not run '{op}' with arguments from",
        'Error from operator: {...}type: "{op}"',
    ),
    figures=(
        "tried to allocate {requested}",
        "Requested : {requested} Device limit",
        "{capacity} total capacity",
        "(GPU {n}; {capacity} total",
        "total capacity of {capacity}",
        "total capacty of {capacity}",
        "Device limit : {capacity}",
        "{allocated} already allocated",
        "{allocated} is allocated by PyTorch",
        "Currently allocated : {allocated}",
        "MPS allocated: {allocated}",
        "{reserved} reserved in total",
        "{unused} is reserved by PyTorch but unallocated",
        "; {unused} cached)",
        "; {free} free",
        "of which {free} is free",
        "Free (according to CUDA): {free}",
        "this process has {process} memory in use",
        "{limit} allowed;",
        "max allowed: {limit}",
    ),
    sites={"_run_ninja_build": "compile_error", "_lazy_init": "driver_unavailable"},
    refine=_refine,
    decoys=("Warning: caught exception '{}', memory monitor disabled",),
)
