"""The errors of the CUDA runtime and driver, and the statuses of cuDNN, cuBLAS and NCCL."""

from __future__ import annotations

import re
from collections import defaultdict
from dataclasses import dataclass

from gpudebug.causes import KIND_OF
from gpudebug.decode import values
from gpudebug.decode.dialect import Scene, Wordings
from gpudebug.decode.text import Hit
from gpudebug.facts import Status
from gpudebug.report import Kind


@dataclass(frozen=True)
class CudaError:
    numbers: tuple[int, ...]
    """Today's number first. CUDA 10.1 renumbered many errors; an old number that was reused is left out."""
    runtime: str
    driver: str | None
    text: str | None
    """What ``cudaGetErrorString`` says, where that is too distinctive to turn up in other messages."""
    cause: str
    meaning: str
    kills_context: bool = False


# fmt: off
ERRORS = (
    CudaError((1,), "InvalidValue", "INVALID_VALUE", None, "other",
              "An argument of a CUDA call was out of range."),
    CudaError((2,), "MemoryAllocation", "OUT_OF_MEMORY", None, "out_of_memory",
              "The device could not provide the memory."),
    CudaError((3,), "InitializationError", "NOT_INITIALIZED", None, "driver_unavailable",
              "The driver could not be initialised in this process."),
    CudaError((9,), "InvalidConfiguration", None, "invalid configuration argument", "configuration",
              "A kernel was launched with an empty grid, or a larger one than the device allows."),
    CudaError((13,), "InvalidSymbol", None, "invalid device symbol", "architecture",
              "A device variable is missing from the code that was loaded for this GPU."),
    CudaError((34,), "StubLibrary", "STUB_LIBRARY", "CUDA driver is a stub library", "no_device",
              "The toolkit's link-time stub was loaded instead of the driver."),
    CudaError((35,), "InsufficientDriver", None, "driver version is insufficient for CUDA runtime",
              "old_driver", "The driver is older than the CUDA runtime needs, or absent."),
    CudaError((36,), "CallRequiresNewerDriver", "CALL_REQUIRES_NEWER_DRIVER",
              "API call is not supported in the installed CUDA driver", "old_driver",
              "The call needs a newer driver."),
    CudaError((46,), "DevicesUnavailable", "DEVICE_UNAVAILABLE", "are busy or unavailable", "device_busy",
              "The device is in exclusive mode and taken, or otherwise unavailable."),
    CudaError((98,), "InvalidDeviceFunction", None, "invalid device function", "device_function",
              "A kernel does not exist in a form that this runtime and GPU can run."),
    CudaError((100, 38), "NoDevice", "NO_DEVICE", "no CUDA-capable device is detected", "no_device",
              "The driver sees no GPU."),
    CudaError((101,), "InvalidDevice", "INVALID_DEVICE", "invalid device ordinal", "device_number",
              "The requested GPU number does not exist."),
    CudaError((200,), "InvalidKernelImage", "INVALID_IMAGE", "device kernel image is invalid",
              "architecture", "The driver cannot load the compiled kernel."),
    CudaError((201,), "DeviceUninitialized", "INVALID_CONTEXT", "invalid device context", "other",
              "No CUDA context is current in this thread."),
    CudaError((209, 48), "NoKernelImageForDevice", "NO_BINARY_FOR_GPU", "no kernel image is available",
              "architecture", "The build holds no code for this GPU's architecture."),
    CudaError((214, 39), "ECCUncorrectable", "ECC_UNCORRECTABLE", "uncorrectable ECC error", "hardware_error",
              "The GPU's memory returned an error that it could not correct.", True),
    CudaError((218,), "InvalidPtx", "INVALID_PTX", "a PTX JIT compilation failed", "ptx",
              "The driver could not compile the build's PTX for this GPU."),
    CudaError((220,), "NvlinkUncorrectable", "NVLINK_UNCORRECTABLE", "uncorrectable NVLink error",
              "hardware_error", "An NVLink transfer failed beyond correction.", True),
    CudaError((221,), "JitCompilerNotFound", "JIT_COMPILER_NOT_FOUND", "PTX JIT compiler library not found",
              "missing_library", "The driver's PTX compiler library is missing."),
    CudaError((222,), "UnsupportedPtxVersion", "UNSUPPORTED_PTX_VERSION",
              "PTX was compiled with an unsupported toolchain", "ptx",
              "The PTX comes from a newer toolkit than the driver knows."),
    CudaError((400,), "InvalidResourceHandle", "INVALID_HANDLE", "invalid resource handle", "other",
              "A stream, event or module belongs to another device or context, or is gone."),
    CudaError((500,), "SymbolNotFound", "NOT_FOUND", "named symbol not found", "build_mismatch",
              "A kernel or variable is missing from the loaded code."),
    CudaError((700, 77), "IllegalAddress", "ILLEGAL_ADDRESS", "illegal memory access", "illegal_address",
              "A kernel read or wrote outside any allocation.", True),
    CudaError((701,), "LaunchOutOfResources", "LAUNCH_OUT_OF_RESOURCES",
              "too many resources requested for launch", "resources",
              "A block needs more registers or threads than this GPU has."),
    CudaError((702,), "LaunchTimeout", "LAUNCH_TIMEOUT", "launch timed out and was terminated", "watchdog",
              "The display watchdog ended a kernel that ran too long.", True),
    CudaError((710, 59), "Assert", "ASSERT", "device-side assert triggered", "device_assert",
              "A check inside a kernel failed.", True),
    CudaError((714,), "HardwareStackError", "HARDWARE_STACK_ERROR", "hardware stack error", "launch_failure",
              "A kernel overflowed or corrupted its stack.", True),
    CudaError((715, 73), "IllegalInstruction", "ILLEGAL_INSTRUCTION",
              "an illegal instruction was encountered", "launch_failure",
              "A kernel ran an instruction that this GPU does not have.", True),
    CudaError((716, 74), "MisalignedAddress", "MISALIGNED_ADDRESS", "misaligned address", "misaligned",
              "A kernel used an address that is not aligned for its type.", True),
    CudaError((717,), "InvalidAddressSpace", "INVALID_ADDRESS_SPACE",
              "operation not supported on global/shared address space", "illegal_address",
              "A kernel used an address in the wrong kind of memory.", True),
    CudaError((718,), "InvalidPc", "INVALID_PC", "invalid program counter", "launch_failure",
              "A kernel jumped to an invalid address.", True),
    CudaError((719,), "LaunchFailure", "LAUNCH_FAILED", "unspecified launch failure", "launch_failure",
              "A kernel stopped on an exception, most often a bad memory access.", True),
    CudaError((720,), "CooperativeLaunchTooLarge", "COOPERATIVE_LAUNCH_TOO_LARGE",
              "too many blocks in cooperative launch", "resources",
              "A cooperative kernel needs more blocks than this GPU runs at once."),
    CudaError((802,), "SystemNotReady", "SYSTEM_NOT_READY", "system not yet initialized",
              "driver_unavailable", "A service that the GPUs need, usually the fabric manager, is down."),
    CudaError((803,), "SystemDriverMismatch", "SYSTEM_DRIVER_MISMATCH",
              "unsupported display driver / cuda driver combination", "driver_unavailable",
              "The driver's library and its kernel module are of different versions."),
    CudaError((804,), "CompatNotSupportedOnDevice", "COMPAT_NOT_SUPPORTED_ON_DEVICE",
              "forward compatibility was attempted on non supported HW", "old_driver",
              "A compatibility library newer than the driver was loaded, and this GPU does not allow that."),
    CudaError((900,), "StreamCaptureUnsupported", "STREAM_CAPTURE_UNSUPPORTED",
              "operation not permitted when stream is capturing", "other",
              "The call cannot be recorded into a CUDA graph."),
    CudaError((999,), "Unknown", "UNKNOWN", None, "other", "The driver failed and gave no reason."),
)

STATUSES = {
    "CUDNN_STATUS_NOT_INITIALIZED": ("library_start", "cuDNN could not start."),
    "CUDNN_STATUS_ALLOC_FAILED": ("library_start", "cuDNN could not allocate memory of its own."),
    "CUDNN_STATUS_INTERNAL_ERROR": ("library_start", "cuDNN failed inside, often while allocating."),
    "CUDNN_STATUS_BAD_PARAM": ("library_error", "cuDNN refused a size, dtype or stride."),
    "CUDNN_STATUS_NOT_SUPPORTED": ("no_algorithm", "cuDNN has no kernel for these sizes and this layout."),
    "CUDNN_STATUS_EXECUTION_FAILED": ("library_error", "A cuDNN kernel failed to run."),
    "CUDNN_STATUS_MAPPING_ERROR": ("library_error", "cuDNN could not reach the GPU's memory."),
    "CUDNN_STATUS_ARCH_MISMATCH": ("library_error", "cuDNN needs a feature that this GPU lacks."),
    "CUDNN_STATUS_VERSION_MISMATCH": ("library_version", "cuDNN's libraries are of different versions."),
    "CUDNN_STATUS_SUBLIBRARY_VERSION_MISMATCH": ("library_version", "cuDNN's parts differ in version."),
    "CUDNN_STATUS_SUBLIBRARY_LOADING_FAILED": ("library_error", "cuDNN could not load one of its parts."),
    "CUBLAS_STATUS_NOT_INITIALIZED": ("library_start", "cuBLAS could not start."),
    "CUBLAS_STATUS_ALLOC_FAILED": ("library_start", "cuBLAS could not allocate its workspace."),
    "CUBLAS_STATUS_INVALID_VALUE": ("library_error", "cuBLAS refused a size or stride."),
    "CUBLAS_STATUS_NOT_SUPPORTED": ("no_algorithm", "cuBLAS has no kernel for these dtypes and sizes."),
    "CUBLAS_STATUS_EXECUTION_FAILED": ("library_error", "A cuBLAS kernel failed to run."),
    "CUBLAS_STATUS_INTERNAL_ERROR": ("library_error", "cuBLAS failed inside."),
    "CUBLAS_STATUS_MAPPING_ERROR": ("library_error", "cuBLAS could not reach the GPU's memory."),
    "CUBLAS_STATUS_ARCH_MISMATCH": ("library_error", "cuBLAS needs a feature that this GPU lacks."),
    "ncclUnhandledCudaError": ("communication_error", "A CUDA call inside NCCL failed."),
    "ncclSystemError": ("communication_error", "A socket, shared-memory or network call inside NCCL failed."),
    "ncclInternalError": ("communication_error", "A check inside NCCL failed."),
    "ncclInvalidArgument": ("communication_error", "NCCL refused an argument."),
    "ncclInvalidUsage": ("communication_error", "The ranks used NCCL inconsistently."),
    "ncclRemoteError": ("peer_lost", "Another rank exited, or the network failed."),
}
# fmt: on

# Each of these prints the runtime's number. Library statuses have numbers too, so none may be looser.
_NUMBERED = (
    "cuda runtime error ({code})",
    "THCudaCheck FAIL file={...}line={n} error={code}",
    "CUDA error({code})",
    "code={code}(cudaError",
    "code={code}(<unknown>) cuda",
    "cudaError({code})",
    "cudaStreamSynchronize {} errno: {code}",
    "cudaGetLastError {} errno: {code}",
    "CUDA error {code}: cudaError",
    "cuda{word} failed, ret[{code}]",
    "error code : {code}, Please see detail",
    "cuda{word} failed in paddle::{}error code : {code},",
    "cudaSuccess == {word} (0 vs. {code})",
    "== cudaSuccess ({code} vs. 0)",
    "== cudaSuccess. {code} vs 0",
    "({code}): cudaError",
    "CUDA Error: {} | Error Number: {code}",
    "CUDA error {code} [",
    "CUDA error: {} ({code}) at",
    "CUDA error code: {code}",
    "Cuda failure {code} '",
    "Error {code}: {} (Triggered internally",
    "CudaAPIError: [{code}]",
    "[{code}] Call to cu{word} results in",
    "Cuda error: {code}[cuda",
    "(error {code}) due to",
    "cuda execution failed with error {code}",
    "might have already set an error? Error {code}:",
    "results in CUDA_ERROR_{word} ({code})",
)
_ANY_CODE = re.compile(r"(?i)\b(?:error|code|errno|err|status|returned)\W{1,3}(\d{1,3})\b(?![.:]\d)")
_BESIDE = 40
_BY_NUMBER = {number: error for error in ERRORS for number in error.numbers}


def _spellings(error: CudaError) -> list[str]:
    names = [f"cudaError{error.runtime}", f"hipError{error.runtime}"]
    if error.driver:
        names.append(f"CUDA_ERROR_{error.driver}")
    return [*names, error.text] if error.text else names


def wordings() -> Wordings:
    table = defaultdict[str, list[str]](list)
    for error in ERRORS:
        table[error.cause] += _spellings(error)
    for name, (cause, _) in STATUSES.items():
        table[cause].append(name)
    return {cause: tuple(templates) for cause, templates in table.items()}


def printed_number(scene: Scene, kind: Kind | None = None) -> int | None:
    """The number that stands for ``kind``, else the closest one."""
    numbers = [
        number for hit in _by_distance(scene, _NUMBERED) if (number := values.integer(hit.get("code")))
    ]
    fitting = (n for n in numbers if n in _BY_NUMBER and KIND_OF[_BY_NUMBER[n].cause] == kind != "other")
    return next(fitting, numbers[0] if numbers else _number_beside_name(scene, kind))


def _number_beside_name(scene: Scene, kind: Kind | None) -> int | None:
    """Extensions word it as they like, but an error's own number next to its name is no coincidence."""
    for error in ERRORS:
        if KIND_OF[error.cause] == kind and (name := scene.near(*_spellings(error))):
            around = scene.text.original[max(name.start - _BESIDE, 0) : name.end + _BESIDE]
            for printed in _ANY_CODE.findall(around):
                if int(printed) in error.numbers:
                    return int(printed)
    return None


def _by_distance(scene: Scene, templates: tuple[str, ...]) -> list[Hit]:
    hits = [hit for template in templates for hit in scene.hits(template)]
    return sorted(hits, key=lambda hit: abs(hit.start - scene.anchor))


def errors_in(scene: Scene) -> list[CudaError]:
    return [error for error in ERRORS if scene.near(*_spellings(error))]


def error_numbered(number: int | None) -> CudaError | None:
    return _BY_NUMBER.get(number or 0)


def status(scene: Scene, cause: str, errors: list[CudaError]) -> Status | None:
    """The error or library status that stands for ``cause``."""
    kind = KIND_OF[cause]
    for error in sorted(errors, key=lambda error: error.cause != cause):
        if KIND_OF[error.cause] == kind:
            return Status(f"cudaError{error.runtime}", error.meaning)
    names = [name for name, (its, _) in STATUSES.items() if KIND_OF[its] == kind and scene.near(name)]
    name = min(names, key=lambda name: _by_distance(scene, (name,))[0].start, default=None)
    return Status(name, STATUSES[name][1]) if name else None
