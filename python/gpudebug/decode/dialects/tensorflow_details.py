"""What no template reads in TensorFlow's errors: the failed node, its kernels and the allocator's dump."""

from __future__ import annotations

import dataclasses
import re

from gpudebug import stacks
from gpudebug.decode import limits, values
from gpudebug.decode.dialect import Scene
from gpudebug.facts import Facts, PrintedMemory
from gpudebug.report import Frame, Op, Table

_NODE_TAGS = ("{{node {op}}}", "[[node {op} (defined at", "[[node {op}]]", "[[Node: {op} =")
# A whole traced function, and a node that the runtime added to carry a tensor between devices.
_NOT_AN_OP = re.compile(r"^__inference_|/_\d+$")
_OLD_SHAPE = "OOM when allocating tensor with shapedim"
_DEFINED_AT = re.compile(r"\s*([^\n]{1,400}?):(\d{1,9})\)")
_LAYER = (
    'Exception encountered when calling layer "{module}"',
    "Exception encountered when calling layer '{module}'",
)
_NO_KERNEL = ("All kernels registered for op", "Registered kernels:")
_NODE_DTYPE = re.compile(r"\bT=(DT_\w{1,20})")
_HOST_KERNEL = re.compile(r"device='CPU';((?:(?!device=).){0,1000})")
_ALLOCATOR_STATS = ("Limit", "InUse", "MaxInUse", "MaxAllocSize", "LargestFreeBlock")


def refine(facts: Facts, scene: Scene) -> Facts:
    op = facts.op or Op()
    # Later tags name nodes that were only waiting for this one.
    tag = scene.nearest(*_NODE_TAGS)
    detected = scene.near("Detected at node")
    is_declared = scene.near("Caused by op") or (tag and detected and tag.end <= detected.start)
    name = tag.get("op") if tag and not (is_declared and op.name) else op.name
    op = dataclasses.replace(op, name=None if name and _NOT_AN_OP.search(name) else name)
    if listed := scene.near("with input shapes:"):
        shapes = re.match(r"(?:\s*\[[\d,?\s]{0,400}\],?){1,64}", scene.after(listed, 2000))
        found = re.findall(r"\[[^\]]*\]", shapes[0]) if shapes else []
        inputs = tuple(values.tensor(values.shape(shape)) for shape in found)
        op = dataclasses.replace(op, inputs=inputs or op.inputs)
    if old := scene.near(_OLD_SHAPE):
        sizes = re.match(r"(?:\s*(?:dim)?\s*\{\s*size:\s*\d+\s*\}){1,32}", scene.after(old, 2000))
        op = dataclasses.replace(op, outputs=(values.tensor(values.shape(sizes[0])),) if sizes else ())
    op = dataclasses.replace(op, module=op.module or scene.value("module", *_LAYER))
    in_graph = bool(scene.near("[[{{node", "[[node", "[[Node:", "Graph execution error", "[Op:__inference_"))
    facts = dataclasses.replace(
        facts,
        op=op if op != Op() else None,
        asynchronous=facts.asynchronous or in_graph,
        creation_stack=_with_tagged_frame(facts.creation_stack, scene, op.name),
    )
    if facts.kind == "other" and _lacks_kernel_for_dtype(scene):
        facts = dataclasses.replace(facts, kind="dtype_mismatch", cause="dtype_unsupported")
    return _with_allocator(facts, scene) if facts.printed_memory else facts


def _lacks_kernel_for_dtype(scene: Scene) -> bool:
    """The same sentence reports an op that needs a GPU. Only its list of kernels tells the two apart."""
    heading = scene.near(*_NO_KERNEL)
    if heading is None:
        return False
    node = scene.text.original[max(heading.start - limits.MESSAGE_CHARACTERS, scene.start) : heading.start]
    wanted = _NODE_DTYPE.findall(node)
    kernels = _HOST_KERNEL.findall("".join(scene.after(heading, limits.LINE_CHARACTERS).split()))
    listed = [re.search(r"(?:^|;)Tin\[([\w,]*)\]", kernel) for kernel in kernels]
    taken = {dtype for dtypes in listed if dtypes for dtype in dtypes[1].split(",")}
    return bool(wanted and taken) and wanted[-1] not in taken


def _with_tagged_frame(stack: tuple[Frame, ...], scene: Scene, name: str | None) -> tuple[Frame, ...]:
    """A node's tag names its innermost frame outside TensorFlow, which a cut stack may not reach."""
    tags = (
        tag for tag in scene.hits("node {op} (defined at") if name and tag.get("op") in (name, f"node{name}")
    )
    place = next((_DEFINED_AT.match(scene.after(tag, 500)) for tag in tags), None)
    if place is None or any(
        frame.line == int(place[2]) or stacks.framework_of(frame) for frame in stack[-1:]
    ):
        return stack
    return (*stack, Frame(place[1], int(place[2]), library=stacks.library_of(place[1])))


def _with_allocator(facts: Facts, scene: Scene) -> Facts:
    memory = facts.printed_memory or PrintedMemory()
    if scene.near("/device:CPU:{n} by allocator"):
        memory = dataclasses.replace(memory, device="cpu")
    rows = [(name, scene.value("bytes", f"{name}: {{bytes}}")) for name in _ALLOCATOR_STATS]
    printed = tuple((name, value) for name, value in rows if value)
    # The allocator may have warned of other requests before the one that failed.
    computed = facts.op.outputs[0].bytes if facts.op and facts.op.outputs else None
    return dataclasses.replace(
        facts,
        requested_bytes=computed or facts.requested_bytes,
        printed_memory=memory,
        tables=(Table("TensorFlow's allocator", ("Figure", "Value"), printed),) if len(printed) > 1 else (),
    )
