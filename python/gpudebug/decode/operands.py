"""The op, shapes, indices and memory figures that a failure's message prints."""

from __future__ import annotations

import re

from gpudebug.decode import limits, values
from gpudebug.decode.dialect import Dialect, Scene
from gpudebug.decode.dialects import DIALECT_OF
from gpudebug.decode.reading import Failure
from gpudebug.decode.signs import Sign
from gpudebug.decode.text import Hit
from gpudebug.facts import BadIndex, Clash, PrintedMemory
from gpudebug.report import Kind, Op, Tensor

_AXIS = r"(?:-?\d{1,24}|\?|None)"
# A single size in brackets is most often an index or an axis, unless a shape is said to be it.
_SAID_TO_BE = r"(?:(?<=\) is )|(?<=shape = )|(?<=shape is )|(?<=Size\())"
_SHAPE = rf"([\[(]{_AXIS}(?:,\s{{0,3}}{_AXIS}){{1,31}},?[\])]|{_SAID_TO_BE}\[{_AXIS}\])"
_QUOTED_SHAPE = re.compile(
    r"(?:shapes?|dims?|dimensions?|sizes?)\b[^\[\](){}\d]{0,24}(?:(?<!Attr)\(\w{1,20}\)[^\[\](){}\d]{0,12})?"
    rf"(?:(?<=Size)\()?{_SHAPE}(?:\s{{0,3}}(?:,|and|vs\.?)\s{{0,3}}{_SHAPE})?",
    re.IGNORECASE,
)
_OF_THE_INPUT = re.compile(
    r"(?:(?:input|X)(?:\(X\))?'s (?:dimension = \d+, )?(?:shape|dim|size)|input (?:of|with) (?:size|shape)"
    r"|input size|shape of (?:the )?(?:input|X)\b)\D{0,24}$",
    re.IGNORECASE,
)
_NO_DEVICE_HAS = 1 << 60
_SAME_SENTENCE = 400
_TELLING = frozenset({"shape", "output", "dims", "a", "index", "size", "op", "requested"})
_DEVICES = ("(GPU {n};", "GPU {n} has a total", "memory on GPU {n}", "/device:GPU:{n} by", "(GPU_{n}_bfc)")


def _tensors(shapes: list[str], dtype: str | None = None) -> tuple[Tensor, ...]:
    return tuple(values.tensor(values.shape(shape), dtype) for shape in shapes[: limits.OPERANDS])


def most_telling(failure: Failure) -> Hit:
    """One message can match several wordings; this is the first that reads operands from it."""
    root, symptom = failure.root, failure.symptom
    starts = [sign.hit.start for sign in (symptom, root) if sign.kind == root.kind]
    kin = [sign.hit for sign in failure.signs if sign.kind == root.kind]
    near = [hit for start in starts for hit in kin if 0 <= hit.start - start < _SAME_SENTENCE]
    # A bare "out of memory" may be spelt out anywhere; a mistake's operands stand beside its wording.
    elsewhere = kin if root.kind in ("out_of_memory", "device_assert") else []
    return next(
        (hit for hit in near + elsewhere if any(name in _TELLING for name, _ in hit.fields)), root.hit
    )


def _quoted_shapes(reason: str) -> list[str]:
    """The shapes in a wording that has no template, where they can only be the operands'."""
    quoted = list(_QUOTED_SHAPE.finditer(reason))
    is_input = len(quoted) == 1 and _OF_THE_INPUT.search(reason[: quoted[0].start(1)])
    shapes = [shape for match in quoted for shape in match.groups() if shape]
    return shapes if len(shapes) == 2 or is_input else []


def read_op(kind: Kind, hit: Hit, scene: Scene, dialect: Dialect | None, reason: str) -> Op | None:
    shapes = hit.all("shape")
    if kind == "shape_mismatch" and not shapes and not hit.get("dims"):
        shapes = _quoted_shapes(reason)
    op = Op(
        name=(dialect and scene.value("op", *dialect.op_names)) or hit.get("op"),
        module=hit.get("module"),
        inputs=_tensors(shapes),
        outputs=_tensors(hit.all("output"), hit.get("dtype")),
    )
    return op if op != Op() else None


def read_clash(hit: Hit) -> Clash | None:
    first, second = values.integer(hit.get("a")), values.integer(hit.get("b"))
    if first is None or second is None:
        return None
    return Clash(first, second, values.integer(hit.get("axis")))


def read_bad_index(hit: Hit) -> BadIndex | None:
    bad = BadIndex(values.integer(hit.get("index")), values.integer(hit.get("size")))
    return bad if bad != BadIndex() else None


def read_figure(name: str, scene: Scene, dialect: Dialect | None) -> int | None:
    size = values.size(scene.value(name, *(dialect.figures if dialect else ()), *DIALECT_OF[None].figures))
    # TensorFlow prints a failed query of the capacity as a negative number, without its sign.
    return None if name == "capacity" and size and size >= _NO_DEVICE_HAS else size


def read_memory(root: Sign, scene: Scene, dialect: Dialect | None) -> PrintedMemory:
    allocated, reserved, unused, free, process, limit = (
        read_figure(name, scene, dialect)
        for name in ("allocated", "reserved", "unused", "free", "process", "limit")
    )
    if reserved is None and allocated is not None and unused is not None:
        reserved = allocated + unused
    number = scene.value("n", *_DEVICES)
    device = "cpu" if root.cause in ("host_memory", "oom_killed") else f"cuda:{number}" if number else None
    return PrintedMemory(device, allocated, reserved, free, process, limit)
