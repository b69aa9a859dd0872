"""JAX, and XLA's account of its peak buffers."""

from __future__ import annotations

import dataclasses
import re

from gpudebug.decode import limits, values
from gpudebug.decode.dialect import Dialect, Scene
from gpudebug.facts import Facts
from gpudebug.report import Table

_BUFFER = re.compile(r"(?:Buffer\s+\d+:|\d+\.)\s+Size:\s+(\S{1,20})(.{0,3000}?)={10}", re.DOTALL)
_BUFFER_FIELDS = (
    r"[Ss]hape:\s+(\w+\[[\d,]{0,200}\])",
    r'op_name="(?:[^"\[]*/)?([^"/\[]{1,80})',
    r'source_file="[^"]*?([^"/\\]{1,120})"\s+source_line=(\d{1,9})',
)
_RUNTIME_STATUS = ("XlaRuntimeError", "JaxRuntimeError", "RESOURCE_EXHAUSTED", "Resource exhausted")


def _only_dtypes_differ(scene: Scene) -> bool:
    """To JAX a type is a dtype and a shape, so one sentence reports both kinds of mismatch."""
    if differing := scene.near("DIFFERENT ShapedArray({word}{shape}{} vs. ShapedArray({word}{shape}"):
        return len(set(map(values.shape, differing.all("shape")))) == 1
    # Older releases print one tree of types after the other.
    leaves = scene.hits("ShapedArray({word}{shape}") if scene.near("must have identical types") else []
    shapes, half = [hit.get("shape") for hit in leaves], len(leaves) // 2
    return bool(shapes) and shapes[:half] == shapes[half:]


def _refine(facts: Facts, scene: Scene) -> Facts:
    if facts.kind == "shape_mismatch" and _only_dtypes_differ(scene):
        facts = dataclasses.replace(facts, kind="dtype_mismatch", cause="dtype_mismatch")
    # Dispatch returns before a computation has run; errors of tracing are raised at their own line.
    is_late = facts.kind in ("out_of_memory", "other") and bool(scene.near(*_RUNTIME_STATUS))
    tables = _peak_buffers(scene) if facts.kind == "out_of_memory" else ()
    return dataclasses.replace(facts, asynchronous=facts.asynchronous or is_late, tables=tables)


def _peak_buffers(scene: Scene) -> tuple[Table, ...]:
    heading = scene.near("Peak buffers:", "Largest program allocations in")
    rows = []
    for size, details in (
        _BUFFER.findall(scene.after(heading, 20_000))[: limits.TABLE_ROWS] if heading else ()
    ):
        fields = (re.search(pattern, details) for pattern in _BUFFER_FIELDS)
        rows.append((size, *(":".join(field.groups()) if field else "" for field in fields)))
    columns = ("Size", "Shape", "Op", "Created at")
    return (Table("XLA's largest buffers", columns, tuple(rows)),) if rows else ()


DIALECT = Dialect(
    framework="jax",
    wordings={
        "out_of_memory": ("Allocation type: HLO temp",),
        "matmul": (
            "Incompatible types for matmul arguments: {word}{shape} and {word}{shape}",
            "Incompatible shapes for matmul arguments: {shape} and {shape}",
            "Size of label '{word}' for operand {n} ({a}) does not match previous terms ({b})",
            "dot_general requires contracting dimensions to have the same shape, got {dims} and {dims}",
            "dot_general requires",
            "Cannot infer shape for dot operation: {word}{shape} <dot> {word}{shape}",
            "Incompatible shapes for dot: got {shape} and {shape}",
        ),
        "broadcast": (
            "Incompatible types for broadcasting: input type={word}{shape} and requested type",
            "got incompatible shapes for broadcasting: {shapes}",
            "Incompatible shapes for broadcasting: shapes=[{shapes}",
            "Incompatible shapes for broadcasting: ({shape}, {shape}",
            "Incompatible shapes for broadcasting: {shape} and requested shape {dims}",
            "incompatible shapes for broadcasting",
            "Operands could not be broadcast together for {op} on shapes {shape} {shape}",
        ),
        "concat": (
            "Cannot concatenate arrays with shapes that differ {} for shapes {shapes}",
            "Cannot concatenate arrays with shapes that differ",
        ),
        "channels": ("conv_general_dilated lhs feature dimension size divided by feature_group_count",),
        "reshape": (
            "cannot reshape array of shape {shape} (size {n}) into shape",
            "reshape total size must be unchanged, got new_sizes {dims}",
        ),
        "rank": (
            "must have ndim at least 1, but it has ndim",
            "permutation isn't a permutation of operand dimensions",
            "was requested to map its argument along axis",
            "Cannot concatenate arrays with different numbers of dimensions",
            "non-None/Ellipsis indices for dim",
        ),
        "not_scalar": ("Gradient only defined for scalar-output functions",),
        "checkpoint": (
            "ScopeParamShapeError",
            "Inconsistent shapes between value and initializer for parameter {}: {shape}, {shape}",
            "checkpoint has shape {shape} which is incompatible with the model shape {shape}",
            "Initializer expected to generate shape {shape} but got shape {shape}",
        ),
        "shape_mismatch": (
            "output and input must have identical types",
            "select cases must have the same shapes",
            "must have equal types{...}so the shapes do not match",
            "update shape must be smaller than operand shape",
            "got values with different leading axis sizes",
            "Executable expected shape {word}{shape}{}got incompatible shape {word}{shape}",
            "operand dimension sizes must either be 1",
            "map got inconsistent sizes for array axes to be mapped",
            "map got inconsistent sizes for array axes to be mapped:"
            "{}of type {word}{shape};{}of type {word}{shape}",
            "map got inconsistent sizes for array axes to be mapped: "
            "arg 0 has shape {shape} {}arg 1 has shape {shape}",
            "map got inconsistent sizes for array axes to be mapped: "
            "arg 0 has shape {shape} {}arg 1 has shape {shape} {}arg 2 has shape {shape}",
        ),
        "index_out_of_range": (
            "out-of-bounds indexing for array of shape {shape}: index {index} is out of bounds for "
            "axis {n} with"
            " size {size}",
        ),
        "dtype_mismatch": (
            "must have equal types{...}so the dtypes do not match",
            "requires arguments to have the same dtypes",
            "TypePromotionError",
            "op requires the same element type for all operands",
        ),
        "integer_needed": ("Indexer must have integer or boolean type",),
        "dtype_unsupported": (
            "JAX only supports number and bool dtypes",
            "does not accept dtype",
            "requires real- or complex-valued inputs",
        ),
        "device_mismatch": (
            "Received incompatible devices for",
            "Received incompatible devices for {}of {op} with shape {word}{shape} and "
            "{...}with shape {word}{shape}",
            "executable is built for device {} cannot run it on device",
            "primitive arguments must be colocated on the same device",
        ),
        "library_version": (
            "but JAX was built against version",
            "but this version of jax requires version",
            "is newer than and incompatible with jax version",
            "Outdated {word} installation found",
            "Mismatched PJRT plugin PJRT API version",
        ),
        "build_mismatch": ("This version of jaxlib was built using AVX instructions",),
        "missing_library": ("Unable to load cu{word}. Is it installed?",),
        "driver_unavailable": ("Error: Unable to initialize backend '",),
        "no_device": (
            "No visible GPU devices",
            "but no GPU backend was provided",
            "Unknown backend: 'gpu' requested",
            "Unknown backend gpu",
            "Unknown backend cuda",
        ),
        "numerical_error": (
            "invalid value (nan) encountered in {op}",
            "invalid value (inf) encountered in {op}",
            "nan generated by primitive: {op}",
        ),
        "tracer": (
            "Shapes must be 1D sequences of concrete values of integer type",
            "ConcretizationTypeError",
            "TracerArrayConversionError",
            "TracerBoolConversionError",
            "TracerIntegerConversionError",
            "UnexpectedTracerError",
            "NonConcreteBooleanIndexError",
        ),
    },
    in_context={
        "index_out_of_range": (
            "index {index} is out of bounds for axis {n} with size {size}",
            "index is out of bounds for axis",
        ),
        "rank": ("Too many indices", "is out of bounds for array of dimension"),
        "stack": ("All input arrays must have the same shape",),
        "library_error": (
            "cuSolver internal error",
            "gpusolverDnCreate",
            "cuSolver has not been initialized",
            "cuBlas internal error",
            "cuSparse internal error",
            "INTERNAL: the library was not initialized",
        ),
    },
    noise={
        "no_device": ("No GPU/TPU found, falling back to CPU", "CUDA backend failed to initialize"),
        "cpu_build": ("but a CUDA-enabled jaxlib is not installed",),
    },
    marks=(
        "UnfilteredStackTrace",
        "JaxStackTraceBeforeTransformation",
        'loc("jit(',
        "ShapedArray(",
        "/jax/",
        "\\jax\\",
        "jaxlib",
        "jax_plugins",
        "jax.",
        "/flax/",
        "external/org_tensorflow",
        "external/xla/xla",
        "external/tsl/",
        "pjrt_stream_executor_client",
        'op_name="jit(',
        'op_name="pjit(',
        'op_name="pmap(',
        "JAX has removed its internal frames",
        "excludes JAX-internal frames",
    ),
    hints=(
        "RuntimeError: Invalid argument:",
        "RuntimeError: INVALID_ARGUMENT:",
        "RuntimeError: INTERNAL:",
        "RuntimeError: UNKNOWN:",
        "Failed to execute XLA Runtime executable",
        "Out of memory while trying to allocate",
        "Out of memory allocating",
        "Failed to allocate request for",
    ),
    error_marks=(
        "Execution of replica {n} failed:",
        "Cannot lower jaxpr",
        "is not a valid JAX type",
        "Array has been deleted",
        "is the source of the JAX operation that",
        "RET_CHECK failure (external/org_tensorflow",
        "_kernels.cc:{n}: operation",
        "must have equal types, but they differ",
        "must have the same pytree structure",
    ),
    error_types=("jax.", "jaxlib.", "flax.errors.", "equinox._errors.", "XlaRuntimeError", "JaxRuntimeError"),
    op_names=(
        "TypeError: {op} requires contracting",
        "TypeError: {op} requires lhs",
        "TypeError: {op} got incompatible shapes",
        "TypeError: lax.{op} requires arguments",
        "TypeError: {op} requires arguments",
        "TypeError: {op} does not accept dtype",
        "ValueError: {op} lhs feature dimension",
    ),
    figures=("Used {bytes} of {capacity} hbm", "There are {free} free"),
    sites={"_init_backend": "driver_unavailable"},
    refine=_refine,
)
