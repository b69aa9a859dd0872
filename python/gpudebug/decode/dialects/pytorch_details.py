"""What no template reads in PyTorch's errors: the device, and whether the failure came late."""

from __future__ import annotations

import dataclasses
import re

from gpudebug.decode.dialect import Scene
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


def refine(facts: Facts, scene: Scene) -> Facts:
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
