"""From a failure that was found in a text to its facts."""

from __future__ import annotations

import dataclasses
import re

from gpudebug import stacks
from gpudebug.decode import cuda, limits, operands, places, speakers, values
from gpudebug.decode.dialects import DIALECT_OF
from gpudebug.decode.reading import Failure, Reading
from gpudebug.decode.signs import EXPLAINED_BY, Sign, Weight
from gpudebug.decode.versions import read_build
from gpudebug.facts import Facts
from gpudebug.report import Frame, Framework, Kind

_BACKWARD = frozenset({"backward", "_engine_run_backward", "grad"})
_GRAPH_BUILDERS = frozenset({"append_op", "create_op", "_create_op_internal"})
_LEAD_IN = re.compile(r"^.*(?:\.(?:cc|cpp|cu|h|py):\d+\]|Error:|Exception:|for traceback\):)\s*")
_TAIL = re.compile(r"\.(?:\s|$)(?!\s*(?:But|Received|Expected|Got|Tried|Cannot) )|\n|\\n|\[Hint|\[\[|\(at |$")
# A kernel that has failed is noticed by whichever call next talks to the device.
_LATE: tuple[Kind, ...] = (
    "device_assert",
    "illegal_address",
    "launch_failure",
    "hardware_error",
    "library_error",
)
_MOST_SEPARATE = 5


def assemble(
    reading: Reading,
    failure: Failure,
    live_stack: tuple[Frame, ...] | None = None,
    raised_by: Framework | None = None,
) -> Facts:
    root, scene, layout = failure.root, failure.scene, reading.layout
    raised = layout.exception_at(failure.symptom.hit.start)
    stack = places.raising_stack(layout, failure) if live_stack is None else live_stack
    nested = places.nested_stack(layout, failure)
    created, is_cut = places.creation_stack(layout, failure)
    framework = _speaker(reading, failure, raised_by or speakers.raiser(nested or stack))
    framework = (
        framework
        or speakers.framework_in((*stack, *nested, *created))
        or speakers.working_framework(scene)
        or next((sign.framework for sign in failure.signs if sign.framework and sign.kind == root.kind), None)
    )
    # TensorFlow's ops fail with exceptions of its own.
    if framework is None and not (raised and raised.error_type == "RuntimeError"):
        framework = speakers.imported_framework(scene)
    dialect = DIALECT_OF.get(framework)
    reason = _sentence(reading, root)
    hit = operands.most_telling(failure)
    errors = cuda.errors_in(scene)
    number = cuda.printed_number(scene, root.kind)
    numbered = cuda.error_numbered(number)
    # An uncaught CUDA error aborts the process, and its number may be all that names it.
    if numbered and not errors and root.cause in ("other", "crash"):
        cause = root.cause if numbered.cause == "other" else numbered.cause
        root, errors = dataclasses.replace(root, cause=cause, is_known=True), [numbered]
    needs_restart = root.kind != "crash" and (
        root.kind in ("device_assert", "illegal_address") or any(error.kills_context for error in errors)
    )
    facts = Facts(
        framework=framework,
        kind=root.kind,
        cause=root.cause,
        error_type=raised.error_type if raised else None,
        message=_message(reading, failure),
        reason=reason,
        inferred=not root.is_known and root.kind != "other",
        op=operands.read_op(root.kind, hit, scene, dialect, reason),
        capacity_bytes=operands.read_figure("capacity", scene, dialect) or None,
        cuda_error=number,
        status=cuda.status(scene, root.cause, errors),
        needs_restart=needs_restart,
        asynchronous=bool(created) or _is_late(root, stack),
        stack=stack or nested,
        creation_stack=created,
        clash=operands.read_clash(hit),
        bad_index=operands.read_bad_index(hit),
        notes=_notes(reading, failure, is_cut),
    )
    if root.kind == "out_of_memory":
        requested = values.size(hit.get("requested")) or operands.read_figure("requested", scene, dialect)
        printed = operands.read_memory(root, scene, dialect)
        facts = dataclasses.replace(facts, requested_bytes=requested, printed_memory=printed)
    elif root.kind in ("build_mismatch", "driver_unavailable", "compile_error"):
        facts = dataclasses.replace(facts, build=read_build(reading.text))
    if dialect and dialect.refine:
        facts = dialect.refine(facts, scene)
    return _completed(facts, (*stack, *nested))


def _speaker(reading: Reading, failure: Failure, raiser: Framework | None) -> Framework | None:
    """Frameworks borrow each other's sentences, so the exception and its frames are asked first."""
    raised = reading.layout.exception_at(failure.symptom.hit.start)
    owner = reading.context.owner(raised) if raised else None
    worded = failure.symptom.framework or failure.root.framework
    # Keras counts as TensorFlow's, and also passes on the errors of its other backends.
    return owner or (worded if raiser == "tensorflow" or raised is None else None) or raiser or worded


def _completed(facts: Facts, full_stack: tuple[Frame, ...]) -> Facts:
    # A creation stack that has lost its heading still ends where the op joined the graph.
    builds_op = any(
        frame.function in _GRAPH_BUILDERS and stacks.framework_of(frame) for frame in full_stack[-2:]
    )
    if (builds_op or not facts.asynchronous) and not facts.creation_stack and facts.kind != "crash":
        facts = dataclasses.replace(facts, creation_stack=full_stack)
    if facts.kind == "out_of_memory" and facts.requested_bytes is None and facts.op:
        sizes = [output.bytes for output in facts.op.outputs if output.bytes]
        facts = dataclasses.replace(facts, requested_bytes=max(sizes, default=None))
    return facts


def _is_late(root: Sign, stack: tuple[Frame, ...]) -> bool:
    inner = [frame for frame in stack[-3:] if stacks.framework_of(frame)]
    in_backward = any(frame.function in _BACKWARD for frame in inner)
    # These concern the loss as a whole, and no op of the forward pass.
    in_backward = in_backward and not (root.is_known and root.cause in ("no_grad", "other"))
    # A launch that is refused fails at once.
    return in_backward or (root.kind in _LATE and root.cause not in ("configuration", "resources"))


def _sentence(reading: Reading, sign: Sign) -> str:
    """The wording, with the rest of its sentence and without the logger's lead-in."""
    text, hit = reading.text.original, sign.hit
    window = max(hit.start - limits.FIELD_CHARACTERS // 2, 0)
    before = _LEAD_IN.sub("", text[window : hit.start].rpartition("\n")[2])
    after = text[hit.end : hit.end + limits.FIELD_CHARACTERS]
    tail = _TAIL.search(after)
    sentence = text[hit.start : hit.end]
    if sign.is_known and sentence:
        sentence = before + sentence + after[: tail.start() if tail else 0]
    return limits.keep_ends(" ".join(sentence.split()), 2 * limits.FIELD_CHARACTERS)


def _message(reading: Reading, failure: Failure) -> str:
    text, hit = reading.text.original, failure.symptom.hit
    if raised := reading.layout.exception_at(hit.start):
        start, end = raised.message_start, raised.end
    elif hit.start == hit.end and hit.end < len(text):
        # The place where a stack breaks off is no message.
        return ""
    else:
        start, end = text.rfind("\n", 0, hit.start) + 1, text.find("\n", hit.end)
    return limits.keep_ends(text[start : end if end > 0 else None].strip(), limits.MESSAGE_CHARACTERS)


def _notes(reading: Reading, failure: Failure, is_cut: bool) -> tuple[str, ...]:
    root, notes = failure.root, []
    consequences: dict[Kind, Sign] = {}
    for sign in failure.signs:
        if (
            sign.weight > Weight.NOISE
            and sign.kind not in ("other", root.kind)
            and root.kind in EXPLAINED_BY.get(sign.kind, ())
        ):
            consequences.setdefault(sign.kind, sign)
    for sign in consequences.values():
        words = " ".join(reading.text.original[sign.hit.start : sign.hit.end].split())
        notes.append(f'"{words[:120]}" is probably a consequence of this failure, not its cause.')
    repeats = [
        sign for sign in failure.signs if (sign.cause, sign.hit.fields) == (root.cause, root.hit.fields)
    ]
    if len(repeats) > 1 and root.hit.fields:
        notes.append("The same message is printed more than once; the repeats are one failure.")
    if failure.separate:
        listed = "; ".join(
            f'"{_sentence(reading, sign)[:160]}"' for sign in failure.separate[:_MOST_SEPARATE]
        )
        count = len(failure.separate) + 1
        notes.append(f"The log holds {count} separate failures, and this is the first. The others: {listed}.")
    if is_cut:
        notes.append("The log breaks off inside the creation stack, so the op may have been created deeper.")
    return tuple(notes)
