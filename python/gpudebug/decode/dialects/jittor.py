"""Jittor: its fused-op report, its checks, and its memory block."""

from __future__ import annotations

import dataclasses
import re

from gpudebug.decode import limits, values
from gpudebug.decode.dialect import Dialect, Scene
from gpudebug.facts import Facts, PrintedMemory
from gpudebug.report import Op, Table, Tensor
from gpudebug.sizes import format_bytes

_SECTION_END = re.compile(r"\[(?:Input|Output|AsyncBacktrace|Reason)\]")
_VAR = re.compile(r"([a-z]+\d{0,3})\[((?:-?\d{1,24},){0,32})\]([\w.]{0,200})")
_POOL = "name: {word} is_{word}: {n} used: {allocated}({}) unused: {unused}({}) total: {reserved}"
# Calls that only make Jittor run what is queued.
_FLUSHES = frozenset({"sync", "sync_all", "data", "numpy", "item", "fetch_sync", "fetch", "tolist"})
_LISTED_OP = re.compile(r"Op\([^,()]{1,80},([\w.]{1,80})->")


def _section(scene: Scene, title: str) -> str:
    hit = scene.near(title)
    return _SECTION_END.split("".join(scene.after(hit, limits.LINE_CHARACTERS).split()))[0] if hit else ""


def _vars(section: str) -> tuple[Tensor, ...]:
    found = _VAR.findall(section)[: limits.OPERANDS]
    return tuple(values.tensor(values.shape(dims), dtype, name or None) for dtype, dims, name in found)


def _executed_op(scene: Scene) -> Op | None:
    # The report precedes its reason.
    header = [hit for hit in scene.hits("[OP TYPE]:") if hit.start <= scene.anchor]
    scene = dataclasses.replace(scene, anchor=header[-1].start) if header else scene
    name, _, members = _section(scene, "[OP TYPE]:").partition(":(")
    op = Op(
        name="fused_op" if members else scene.value("op", "[OP TYPE]: {op}"),
        members=tuple(
            re.findall(r"([\w.]{1,80})(?=[,)])", members.partition(")")[0] + ")")[: limits.MEMBERS]
        ),
        inputs=_vars(_section(scene, "[Input]:")),
        outputs=_vars(_section(scene, "[Output]:")),
    )
    return op if name or op.inputs or op.outputs else None


def _listed_op(scene: Scene) -> Op | None:
    """Compile errors, and all errors before 1.3.1.6, list the ops without their shapes."""
    header = scene.near("fused operator({}) failed:", "operator({}) failed:")
    listed = (
        _LISTED_OP.findall(
            "".join(scene.after(header, limits.LINE_CHARACTERS).split()).partition("Reason:")[0]
        )
        if header
        else []
    )
    if not listed:
        return None
    # The executor calls every op fused; the compiler only those that are.
    is_fused = len(listed) > 1 or scene.near("Compile fused operator(")
    return Op("fused_op", members=tuple(listed[: limits.MEMBERS])) if is_fused else Op(listed[0])


def _called_op(scene: Scene) -> str | None:
    name = scene.value("op", "help(jt.ops.{op})", "help(jt.{op})")
    if name and name.startswith("Flags."):
        return None
    if name and name.startswith("__"):
        name = scene.value("op", "The function declarations are: VarHolder* {op}(") or name
    return name


def _refine(facts: Facts, scene: Scene) -> Facts:
    op, called = _executed_op(scene) or _listed_op(scene), _called_op(scene)
    is_late = bool(op or called in _FLUSHES or scene.near("Execute fused operator", "Execute operator("))
    if op is None:
        op = dataclasses.replace(facts.op or Op(), name=None if is_late else called)
        if checked := scene.near("Shape not match, x:"):
            op = dataclasses.replace(
                op, inputs=_vars("".join(scene.after(checked, 400).split()).replace("y:", ","))[:2]
            )
            op = dataclasses.replace(op, inputs=tuple(dataclasses.replace(t, name=None) for t in op.inputs))
    facts = dataclasses.replace(
        facts, op=op if op != Op() else None, asynchronous=facts.asynchronous or is_late
    )
    return _with_memory(facts, scene)


def _with_memory(facts: Facts, scene: Scene) -> Facts:
    blocks = scene.hits("=== display_memory_info ===")
    before = [block for block in blocks if block.start < scene.anchor]
    if not blocks:
        return facts
    start = (before[-1] if before else blocks[0]).start
    end = next((block.start for block in blocks if block.start > start), scene.end)
    block = Scene(scene.text, start, start, end)
    rows, used, reserved = [], {"GPU": 0, "host": 0}, {"GPU": 0, "host": 0}
    for pool in block.hits(_POOL)[: limits.TABLE_ROWS]:
        place = "GPU" if pool.get("n") == "1" else "host"
        sizes = [values.size(pool.get(name)) or 0 for name in ("allocated", "unused", "reserved")]
        used[place] += sizes[0]
        reserved[place] += sizes[2]
        rows.append((pool.get("word") or "", place, *map(format_bytes, sizes)))
    if not rows:
        return facts
    table = Table("Jittor's memory pools", ("Pool", "On", "Used", "Unused", "Total"), tuple(rows))
    memory = facts.printed_memory
    if memory:
        place, free = ("host", "free: cpu({free})") if memory.device == "cpu" else ("GPU", ") gpu({free})")
        memory = PrintedMemory(
            memory.device, used[place], reserved[place], values.size(block.value("free", free))
        )
    return dataclasses.replace(facts, tables=(table,), printed_memory=memory)


DIALECT = Dialect(
    framework="jittor",
    wordings={
        "loss_target": ("Target size ({shape}) must be the same as output size ({shape})",),
        "too_small": ("size of var should be larger than kernel_size",),
        "channels": ("input channel needs to be divided by upscale_factor's square",),
        "out_of_memory": (
            "Unable to alloc {word} memory for size {requested}",
            "Unable to alloc cuda device memory",
            "GPU memory is overflow",
        ),
        "host_memory": ("CPU memory is overflow",),
        "matmul": ("dimension not match, a.shape:{shape}, b.shape:{shape}",),
        "broadcast": (
            "Check failed xshape({a}) == yshape({b}) Shape not match {shape} {shape}",
            "Check failed xshape({a}) == yshape({b}) Shape not match",
        ),
        "concat": (
            "Sizes of vars must match except in dimension {n}. Expected size {a} but got size {b} "
            "for dimension number {axis}",
        ),
        "reshape": ("reshape shape is invalid for input of size",),
        "index_out_of_range": ("slice overflow, {index} not in [0,{size})",),
        "dtype_mismatch": (
            "type of two inputs should be the same",
            "Loss should be float",
            "Targets of grad should be float",
            "type of x must be same",
        ),
        "compile_error": (
            "Jit error:",
            "your nvcc and gcc version are still not match",
            "Source read failed:",
            "Jit compiler error:",
            "Run cmd failed:",
            "Error happend during compilation",
            "Compile fused operator({}) failed",
            "Compile operator({})failed",
        ),
        "no_algorithm": ("best_algo_idx!=-1",),
        "symbol": ("undefined symbol: _ZN6jittor", "undefined symbol: _ZNK6jittor"),
        "no_device": ("value==0 No CUDA found",),
        "crash": (
            "Caught segfault at address",
            "Segfault, exit",
            "jittor::segfault_sigaction(",
            "cxx_exception 3221225477",
        ),
        "rank": (
            "Too many slices {} shape: {shape}",
            "Number of dims should be the same",
        ),
        "not_scalar": ("Item var size should be 1, but got",),
        "worker_died": ("Caught SIGCHLD. Maybe out of memory",),
    },
    in_context={
        "library_error": (
            "( CUFFT_",
            "cutt_transpose_op.cc:{n}] Check failed: 0==ret",
        ),
        "communication_error": (
            "MPI error at",
            "code={n}({}) nccl",
        ),
        "compile_error": (
            "op_compiler.cc:{n}]",
            "parallel_compiler.cc:{n}]",
            "cache_compile.cc:{n}]",
        ),
        "device_mismatch": (
            "'s vars are not allocated in cuda",
            "FusedOp cannot contain both cpu and cuda ops",
        ),
        "dtype_unsupported": (
            "not support type",
            "Not supported dtype",
            "Numpy type not support",
        ),
        "index_out_of_range": ("slice overflow:", "Check failed: i>=0 && i<size()"),
        "reshape": ("max number of -1 is 1",),
        "too_small": ("Shape should greater than 0",),
        "channels": ("Check failed wci * groups({a}) == xc({b})",),
        "matmul": (
            "size deos not match weight size",
            "Check failed m({a}) == m_({b})",
        ),
        "rank": (
            "Check failed: xdim",
            "Check failed adim(",
            "Check failed bdim(",
            "Wrong dims number:",
            "Invalid axes",
            "NDims not match",
            "Data dimension not match",
            "Check failed axes.size()",
        ),
        "shape_mismatch": (
            "'s shape is error",
            "dvar Var({}){shape} var Var({}){shape}",
            "Check failed: size==var->size",
            "Shape not match {shape} {shape} {shape}",
            "Shape not match {shape} {shape}",
            "Shape not match",
        ),
        "layer_input": ("AssertionError: ({shape}, {shape}",),
        "no_compiler": (
            "Develop version of CUDNN not found",
            "openmp library not found",
            "LLVM include path not found",
            "file {word}.h not found in",
            "Include file {word} not found in",
            "g++ not found",
            "nvcc not found",
            "-config not found",
            "Python include path not found",
        ),
        "missing_library": ("file lib{word} not found in", "Not Cudnn found", "Cannot open library"),
        "no_device": ("No CUDA found", "No device found"),
        "numerical_error": ("detect nan",),
    },
    noise={
        "old_driver": ("Unsupport cuda driver version:",),
        "out_of_memory": ("unable to alloc var Var({word},{dtype},{}){output}",),
        "other": ("=== display_memory_info ===",),
        "checkpoint": (
            "load parameter {module} failed: expect the shape of {word} to be {shape}, but got {shape}",
        ),
    },
    marks=(
        "jittor",
        "display_memory_info",
        "helper_cuda.h:{n}] ",
        # PyTorch's log lines differ only in case and spacing, and in that its sources end in .cpp.
        *(
            f"[{level} {{n}}:{{n}}:{{n}}.{{n}} {{word}}.{suffix}:{{n}}]"
            for level in "iew"
            for suffix in ("cc", "h", "py")
        ),
    ),
    error_marks=(
        "Wrong inputs arguments, Please",
        "Execute fused operator(",
        "Execute operator(",
        "[OP TYPE]:",
        "Failed reason:[f",
        "[Reason]:",
        "Something wrong... Could you please report this issue?",
        "[JIT Source]:",
        "[Async Backtrace]:",
        "[f {n}:{n}:{n}.{n} {word}:{n}]",
    ),
    lead_ins=("[Reason]:", "[f {n}:{n}:{n}.{n} {word}:{n}]"),
    figures=(
        "memory is overflow{}Total: {capacity}",
        "total_device_ram: {capacity}",
        "total_cuda_ram: {capacity}",
        "Total: {capacity} Used:",
    ),
    sites={"run_cmd": "compile_error"},
    refine=_refine,
)
