"""Failures whose exception is gone: the log was cut, or the process died without one."""

from __future__ import annotations

import re

from gpudebug import stacks
from gpudebug.decode import cuda, keywords, limits, speakers, talk
from gpudebug.decode.dialect import Scene
from gpudebug.decode.layout import Role
from gpudebug.decode.reading import Reading
from gpudebug.decode.signs import Sign, is_decoy
from gpudebug.decode.text import Hit
from gpudebug.report import Framework

# The shell's word for a signal, alone on the last line.
_LAST_WORD = re.compile(
    r"(?m)^(?:.{0,200}line \d+: +\d+ |\[\d+\]\+? +\d* *)?(?:(Killed|已杀死)|Aborted|已放弃)\b.{0,200}\s*\Z"
)
_LINE_UNDER_FRAMES = re.compile(r"[\s.^~]{0,600}.{1,600}")
_UNUSUAL_EXCEPTION = re.compile(r"[\s^~]*\n([A-Za-z_][\w.]{0,200})(?:: |\n)")
# As c10, gdb, Google's logger and backtrace_symbols write them.
_NATIVE_FRAME = re.compile(
    r"\bframe #\d{1,4}: |#\d{1,4} {1,9}0x[\da-f]{4,16} in |@ {1,20}0x[\da-f]{4,16} |\) ?\[0x[\da-f]{4,16}\]"
)
_ABORTING = re.compile(r"(?:[ (]|__GI_)abort(?:\+0x| \(|$)|<signal handler called>", re.MULTILINE)
_NATIVE_FRAMES = 3
_PASSED_ON = re.compile(r"Caught (\w{1,80}) in ")
_COMPLAINT = re.compile(
    r"^E(?:\d{4})? |\[e \d{4} |(?i:\b(?:error|fatal|failed|exception)\b"
    r"|\b(?:should|must|expected)\b.{1,200}\bbut\b)"
)
_WARNING = re.compile(r"^[WI](?:\d{4})? |\[[wi] \d{4} |(?i:warn|fall(?:ing)? ?back)")
_LOGGERS_LEAD_IN = re.compile(r".{0,400}?:\d{1,6}\] ?")
# Google's logger aborts the process after a line of level F, which is the level of every failed check.
_FATAL_LINE = re.compile(
    r"(?m)(?:(?:F\d{4} \d\d:[\d:.]{5,26} {1,9}\d{1,20}|^F) \S{1,300}:\d{1,6}\] ?"
    r"|^ {0,12}\S{1,300}:\d{1,6}\]\s(?=Check\sfailed:))(.{0,600})"
)
_GPU_BUILD = re.compile(r"\.cuh?\b|nvcc|cuda", re.IGNORECASE)
_LINE = re.compile(r"\S.*")
_TAIL = 600
_LAST_LINES = 20


def without_wording(reading: Reading) -> Sign | None:
    if reading.ordinary:
        return None
    text = reading.text.original
    scene = Scene(reading.text, len(text), 0, len(text))
    if error := cuda.error_numbered(cuda.printed_number(scene)):
        return Sign(error.cause, Hit(len(text), len(text)))
    framework = speakers.nearest_framework(scene)
    # A compiler's or a linker's complaint is ours only where the build is for a GPU or a framework.
    is_ours = framework or _GPU_BUILD.search(text)
    for sign in reading.context.signs_of(framework) if is_ours else ():
        at = sign.hit.start
        is_warning = "warn" in text[max(at - _TAIL, 0) : at].rpartition("\n")[2].lower()
        if sign.kind in ("compile_error", "build_mismatch") and not (
            is_warning or reading.layout.is_echoed(at)
        ):
            return sign
    if bare := _bare_message(reading, framework):
        return bare
    if fatal := _FATAL_LINE.search(text):
        kind = keywords.suggested_kind(fatal[1])
        return Sign(kind or "crash", Hit(*fatal.span(1)), is_known=kind is None)
    last = _LAST_WORD.search(text, max(len(text.rstrip()) - _TAIL, 0))
    if last and (framework or len(last[0].split()) == 1):
        return Sign("killed" if last[1] else "crash", Hit(*last.span()))
    if complaint := _last_complaint(reading, framework):
        return complaint
    return _broken_traceback(reading, framework) or _native_stack(reading, framework)


def _bare_message(reading: Reading, framework: Framework | None) -> Sign | None:
    """A message that has lost its exception's name still stands right under the frames."""
    if not (framework and reading.layout.stacks):
        return None
    end = reading.layout.stacks[-1].end
    message = _LINE_UNDER_FRAMES.match(reading.text.original, end)
    under = range(end, message.end() if message else end)
    return next((sign for sign in reading.context.signs_of(framework) if sign.hit.start in under), None)


def _broken_traceback(reading: Reading, framework: Framework | None) -> Sign | None:
    text, layout = reading.text.original, reading.layout
    stack = layout.stacks[-1] if layout.stacks else None
    frames, end = (stack.frames, stack.end) if stack else ((), len(text))
    name = _UNUSUAL_EXCEPTION.match(text, end)
    if (name and not speakers.framework_of_type(name[1])) or any(
        map(speakers.is_ordinary, _PASSED_ON.findall(text))
    ):
        return None
    # IPython names the exception above its frames too.
    title = layout.exceptions[-1].error_type if layout.exceptions else ""
    owner = speakers.framework_of_type(title) or (framework if speakers.is_status_error(title) else None)
    has_traceback = len(layout.episodes) > 1 and not stacks.innermost_library(frames)
    kind = "out_of_memory" if title.endswith("OutOfMemoryError") else speakers.kind_by_site(frames)
    if kind:
        return Sign(kind, Hit(end, end), owner, is_known=False)
    if (
        owner
        or speakers.framework_in(frames)
        or (framework and (has_traceback or (stack and stack.role == Role.CREATED)))
    ):
        return Sign("cut_off", Hit(end, end), owner)
    return None


def _native_stack(reading: Reading, framework: Framework | None) -> Sign | None:
    """Frames that a debugger, the C library or a framework printed, at the end of the log."""
    text = reading.text.original
    frames = list(_NATIVE_FRAME.finditer(text, max(len(text) - limits.LINE_CHARACTERS, 0)))
    if len(frames) < _NATIVE_FRAMES or reading.went_on_after(frames[-1].end()):
        return None
    end = frames[-1].end()
    if _ABORTING.search(text, frames[0].start()):
        return Sign("crash", Hit(end, end))
    return Sign("native_stack", Hit(end, end)) if framework else None


def _last_complaint(reading: Reading, framework: Framework | None) -> Sign | None:
    """An error that was logged or printed instead of raised, if the program stopped there."""
    text = reading.text.original
    lines = list(_LINE.finditer(text, max(len(text) - limits.LINE_CHARACTERS, 0)))
    for line in lines[-_LAST_LINES:]:
        if (
            not _COMPLAINT.search(line[0])
            or _WARNING.search(line[0])
            or not (framework or talk.is_about_tensors(line[0]))
            or reading.layout.is_echoed(line.start())
            or reading.went_on_after(line.end())
            or is_decoy(Hit(*line.span()), reading.text)
        ):
            continue
        lead_in = _LOGGERS_LEAD_IN.match(line[0])
        start = line.start() + (lead_in.end() if lead_in else 0)
        end = min(line.end(), start + 2 * limits.FIELD_CHARACTERS)
        if kind := keywords.suggested_kind(text[start:end]):
            return Sign(kind, Hit(start, end), is_known=False)
    return None
