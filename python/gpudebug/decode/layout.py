"""The structure of a log: its stacks, its exceptions and log lines, and which of them belong together."""

from __future__ import annotations

import bisect
import enum
import re
from dataclasses import dataclass, field

from gpudebug.decode import limits
from gpudebug.decode.frames import PrintedFrame, find_frames
from gpudebug.report import Frame


class Role(enum.Enum):
    RAISED = enum.auto()
    NESTED = enum.auto()
    """A worker's or a compiler's continuation of the stack that raised."""
    CREATED = enum.auto()
    OTHER_THREAD = enum.auto()


@dataclass
class Stack:
    role: Role
    start: int
    innermost_first: bool = False
    printed: list[Frame] = field(default_factory=list)
    end: int = 0

    @property
    def frames(self) -> tuple[Frame, ...]:
        """Outermost first."""
        frames = self.printed[::-1] if self.innermost_first else self.printed
        return tuple(frames)


@dataclass(frozen=True)
class Raised:
    error_type: str
    start: int
    message_start: int
    end: int


def _words(*phrases: str) -> str:
    return "|".join(phrase.replace(" ", r"\s*") for phrase in phrases)


# VS Code's debugger prints the type, then the message, and then the frames from the inside out.
_DEBUGGER = "Exception has occurred: "
_HEADERS = re.compile(
    "|".join(
        f"(?P<{name}>{_words(*phrases)})"
        for name, phrases in {
            "chain": ("During handling of the above exception", "The above exception was the direct cause"),
            "native": (r"C\+\+ Traceback \(most recent call last\)",),
            "nested": (
                r"Original Traceback \(most recent call last\)",
                r"Origin Exception is: Traceback \(most recent call last\)",
                r"(?<=[a-z]Error:\s)Traceback \(most recent call last\)",
                "from user code:",
                "in user code:",
                "in converted code:",
                "In transformed code:",
                "In simulate execution:",
            ),
            "created": (
                "Traceback of forward call that caused the error",
                r"defined at \(most recent call last\)",
                ", defined at:",
                r"Operation defined at: \(most recent call last\)",
                "Original stack trace for",
                "In user code:",
                r"Compile Traceback \(most recent call last\)",
                r"\[Async Backtrace\]",
            ),
            "created_reversed": ("Python Call ?[sS]tacks",),
            "other_thread": (
                r"Thread 0x[\da-fA-F]+ (?:\[[^\]\n]{0,80}\] )?\(most recent call first\)",
                "Previous calculation was induced by",
                r"\.\.\.which was originally created as op",
            ),
            "reversed": (
                r"(?:Current thread 0x[\da-fA-F]+ (?:\[[^\]\n]{0,80}\] )?|Stack )\(most recent call first\)",
            ),
            "debugger": (_DEBUGGER,),
            "traceback": (r"Traceback \(most recent call last\)",),
        }.items()
    )
)
_STACK_AFTER = {
    "nested": (Role.NESTED, False),
    "created": (Role.CREATED, False),
    "created_reversed": (Role.CREATED, True),
    "other_thread": (Role.OTHER_THREAD, True),
    "reversed": (Role.RAISED, True),
    "debugger": (Role.RAISED, True),
}
_TYPE_END = re.compile(
    r"(?:Error|Exception|EnforceNotMet|StatusNotOK|CompilerFailed|OutOfResources|KeyboardInterrupt|StopIteration"
    r"|(?<=\.)error|exc\.Unsupported|errors\.\w{1,40}Error|StackTrace(?:BeforeTransformation)?)"
    r"(?: \(see above for traceback\))?(?::(?!:)|(?= {2,}Traceback| Traceback|[ \t]*$))",
    re.M,
)
_TYPE_START = re.compile(r"(?<![\w.])(?:[A-Za-z_]\w*\.)*(?:[A-Z_]\w*)?$")
_LOG_LINE = re.compile(
    r"(?<!\S)[WEI](?:\d{4}\s[\d:.]{8,26}\s{1,9}\d{1,20})?\s\S{1,300}:\d{1,6}\]"
    r"|\[[wi] \d{4} |\[W\d{0,4} |Warning:|\bWARN(?:ING)?\b"
)
# TensorFlow closes a creation stack with this, which still shows where the heading was cut off.
_NODE_UNDER_FRAMES = re.compile(r"[\s.]{0,80}Node: '")
_PYTHON_WARNING = re.compile(r"\b[A-Z][A-Za-z]{1,60}Warning: ")
# Python echoes the call that warned, which shows where a warning of several lines ends.
_WHOLE_WARNING = re.compile(r"Warning:\s(?:(?!Warning:|Traceback).){0,600}?\bwarn\(", re.S)


class Layout:
    def __init__(self, text: str) -> None:
        self.text = text
        frames = find_frames(text)
        self._frame_spans = [(frame.start, frame.end) for frame in frames]
        headers = [header for header in _HEADERS.finditer(text) if not self.is_echoed(header.start())]
        self._log_lines = [line.start() for line in _LOG_LINE.finditer(text)]
        self._warning_spans = [warning.span() for warning in _WHOLE_WARNING.finditer(text)]
        self.episodes = self._episode_starts(headers)
        self.exceptions = self._exceptions(headers)
        self._exception_starts = [raised.start for raised in self.exceptions]
        self.stacks = self._stacks(headers, frames)

    def is_echoed(self, position: int) -> bool:
        """Whether the position lies in a frame or in its source."""
        return self._is_within(self._frame_spans, position)

    def _is_within(self, spans: list[tuple[int, int]], position: int) -> bool:
        index = bisect.bisect_right(spans, (position, len(self.text))) - 1
        return index >= 0 and position < spans[index][1]

    def episode_at(self, position: int) -> int:
        """Episodes are numbered from 0. Each traceback that is not chained to the last one starts one."""
        return bisect.bisect_right(self.episodes, position) - 1

    def exception_at(self, position: int) -> Raised | None:
        index = bisect.bisect_right(self._exception_starts, position) - 1
        return self.exceptions[index] if index >= 0 and position < self.exceptions[index].end else None

    def is_logged(self, position: int) -> bool:
        """Whether the position lies on a line that a logger or a warning wrote."""
        index = bisect.bisect_right(self._log_lines, position) - 1
        return index >= 0 and "\n" not in self.text[self._log_lines[index] : position]

    def is_warned(self, position: int) -> bool:
        """Whether the position lies in one of Python's warnings, which never stop a program."""
        line = self.text[max(position - 2 * limits.FIELD_CHARACTERS, 0) : position].rpartition("\n")[2]
        since_echo = line.rpartition("warn(")[2]
        return bool(_PYTHON_WARNING.search(since_echo)) or self._is_within(self._warning_spans, position)

    @staticmethod
    def is_log_line(line: str) -> bool:
        return bool(_LOG_LINE.search(line))

    def _episode_starts(self, headers: list[re.Match[str]]) -> list[int]:
        starts, chained = [0], False
        for header in headers:
            if header.lastgroup == "traceback" and not chained:
                # IPython writes the exception's name before the word Traceback.
                line = self.text.rfind("\n", max(header.start() - 120, 0), header.start()) + 1
                starts.append(line or max(header.start() - 120, 0))
            if header.lastgroup in ("chain", "traceback"):
                chained = header.lastgroup == "chain"
        return starts

    def _exceptions(self, headers: list[re.Match[str]]) -> list[Raised]:
        found = []
        for suffix in _TYPE_END.finditer(self.text):
            prefix = _TYPE_START.search(self.text, max(suffix.start() - 120, 0), suffix.start())
            if prefix and not self.is_echoed(suffix.start()):
                name = prefix[0] + suffix[0].partition(" ")[0].rstrip(":")
                if name != "Error" and (suffix[0].endswith(":") or self._starts_line(prefix.start())):
                    found.append((name, prefix.start(), suffix.end()))
        breaks = [header.start() for header in headers if header.lastgroup in ("chain", "traceback")]
        breaks = sorted([*breaks, *self._log_lines, *(start for _, start, _ in found), len(self.text)])
        return [
            Raised(name, start, end, breaks[min(bisect.bisect_left(breaks, end), len(breaks) - 1)])
            for name, start, end in found
        ]

    def _starts_line(self, position: int) -> bool:
        before = self.text[max(position - 12, 0) : position].rstrip(" `")
        return not before or before.endswith("\n") or self._is_debuggers(position)

    def _is_debuggers(self, position: int) -> bool:
        return self.text.endswith(_DEBUGGER, 0, position)

    def _stacks(self, headers: list[re.Match[str]], frames: list[PrintedFrame]) -> list[Stack]:
        events: list[tuple[int, str | Frame, int]] = [(f.start, f.frame, f.end) for f in frames]
        events += [(header.start(), header.lastgroup or "", header.end()) for header in headers]
        events += [
            (raised.start, "exception", raised.message_start)
            for raised in self.exceptions
            if not self._is_debuggers(raised.start)
        ]
        events += [(at, "reason", at) for at in self._positions("[Reason]")]
        result = [Stack(Role.RAISED, 0)]
        for start, event, end in sorted(events, key=lambda event: event[0]):
            if isinstance(event, Frame):
                result[-1].printed.append(event)
                result[-1].end = end
            else:
                role, innermost_first = _STACK_AFTER.get(event, (Role.RAISED, False))
                result.append(Stack(role, start, innermost_first))
        for stack in result:
            ends = [frame.function == "<module>" for frame in stack.printed[:1] + stack.printed[-1:]]
            # Some releases of the debugger print the usual order after all.
            if ends == [True, False] and self.text.startswith(_DEBUGGER, stack.start):
                stack.innermost_first = False
            if stack.printed and stack.role == Role.RAISED and _NODE_UNDER_FRAMES.match(self.text, stack.end):
                stack.role = Role.CREATED
        return [stack for stack in result if stack.printed]

    def _positions(self, literal: str) -> list[int]:
        return [match.start() for match in re.finditer(re.escape(literal), self.text)]
