"""What no template reads in Paddle's errors: which op failed, and the shapes that a check compared."""

from __future__ import annotations

import dataclasses
import re

from gpudebug import stacks
from gpudebug.decode import limits, values
from gpudebug.decode.dialect import Scene
from gpudebug.facts import Facts
from gpudebug.report import Op, Tensor

# Paddle 3 names its dispatcher in the trailer, and a converted function adds the op that runs the program.
_NOT_OPS = ("pd_kernel.phi_kernel", "pd_kernel.legacy_kernel", "run_program")
ANNOUNCEMENTS = tuple(
    f"raises an exception {keyword}{namespace}::"
    for keyword in ("", "class ", "struct ")
    for namespace in ("paddle", "thrust", "std")
)
_TRAILER = "[operator < {op} > error]"
# A failed check prints both its sides, and a shape without brackets.
_SIDE = r"[^:\[]{1,80}:(-?\d+(?:,-?\d+)*)"
_COMPARED = re.compile(f"{_SIDE}!={_SIDE}")
_WHOLE_SHAPE = re.compile(r'(?:putDim\("\w+"\)|dims\(\)):|\d,-?\d')


def _announced(scene: Scene) -> str | None:
    """The executor names the op before the message, and other threads' ops may fail after it."""
    starts = [hit.start for template in ANNOUNCEMENTS for hit in scene.hits(template)]
    at = max((start for start in starts if start <= scene.anchor), default=min(starts, default=0))
    # Only white space marks where this name starts, which no template can see.
    before = scene.text.original[max(at - 100, 0) : at].split()
    return before[-1] if before and before[-1].isidentifier() else None


def _compared_shapes(scene: Scene) -> tuple[Tensor, ...]:
    hint = scene.near(", but received")
    compared = _COMPARED.match("".join(scene.after(hint, limits.FIELD_CHARACTERS).split())) if hint else None
    if not compared or not _WHOLE_SHAPE.search(compared[0]):
        return ()
    return tuple(values.tensor(values.shape(dims)) for dims in compared.groups())


def refine(facts: Facts, scene: Scene) -> Facts:
    op = facts.op or Op()
    trailers = [hit.get("op") for hit in scene.hits(_TRAILER) if hit.end > scene.anchor]
    name = next((name for name in trailers if name not in _NOT_OPS), None) or _announced(scene)
    name = name or (op.name and op.name.removeprefix("pd_op."))
    if name is None and trailers:
        # The API function that appended the op bears its name.
        inner = (facts.creation_stack or facts.stack)[-1:]
        name = next((frame.function for frame in inner if stacks.framework_of(frame)), None)
    op = dataclasses.replace(op, name=name)
    if facts.kind == "shape_mismatch" and not op.inputs:
        op = dataclasses.replace(op, inputs=_compared_shapes(scene))
    in_executor = any(frame.file.endswith("executor.py") for frame in facts.stack[-2:])
    return dataclasses.replace(
        facts, op=op if op != Op() else None, asynchronous=facts.asynchronous or in_executor
    )
