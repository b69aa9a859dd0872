"""Judge an exception that holds no self-evident wording, by who raised it and by its words."""

from __future__ import annotations

import dataclasses
import functools
import re
from dataclasses import dataclass

from gpudebug.decode import limits, speakers
from gpudebug.decode.dialects import DIALECTS
from gpudebug.decode.keywords import suggested_kind
from gpudebug.decode.layout import Layout, Raised, Role
from gpudebug.decode.signs import Sign, Weight, find_in_context, kind_by_opening
from gpudebug.decode.talk import is_about_networks, is_about_tensors, is_failed_lookup, is_interpreters_own
from gpudebug.decode.text import Hit, Text
from gpudebug.report import Framework, Kind

_MISSING_FILE = re.compile(
    r"No such file or directory|cannot find the (?:file|path)|Failed to find any matching files"
    r"|Permission denied|Cannot open file|\b(?:file|directory|folder) not found"
    r"|\b(?:file|path|directory|folder)\b.{0,300}\b(?:not exists?|n't exist)",
    re.IGNORECASE,
)
_SENTENCE_END = re.compile(
    r"\[Hint|\[\[|\n\s*\n|\n\s*[-*]{5}|[Aa]rguments received|\(at \S+:\d+\)|\[Op:| at \["
    r"|Types of your inputs are|; NodeDef:"
)
_HINT = re.compile(r"\[Hint: Expected .{1,300}")
_WRAPPER = re.compile(
    r"(?:caught \w+ in|in (?:user|converted|transformed) code|in simulate|command '|\W*$)"
    r"|(?:compile )?traceback \("
    r"|-- process \d+ terminated with the following error"
    r"|.*error message summary:\W*$",
    re.IGNORECASE | re.DOTALL,
)


def _is_refusal(raised: Raised, words: str) -> bool:
    return raised.error_type in ("ValueError", "TypeError") and not (
        is_interpreters_own(words) or is_failed_lookup(words)
    )


@dataclass(frozen=True)
class Suspects:
    """The frameworks that may have raised an exception."""

    raiser: Framework | None = None
    """Its own code holds the innermost frame."""
    nearby: Framework | None = None
    """It is merely on the stack, or in the log. An op that is written in C++ leaves no frame of its own."""
    source: str | None = None
    """The line that raised."""
    by_wording: bool = False
    """Whether talk of tensors is evidence enough, as it is where a log's frames may have been cut."""
    site: Kind | None = None
    """What the raising function's failures usually are."""
    in_log: bool = False
    """Whoever hands in a log wants it explained; a live error about an argument is better left as it is."""


class Context:
    def __init__(self, text: Text, layout: Layout) -> None:
        self._text, self._layout = text, layout
        self.error_marks = sorted(
            ((hit, dialect.framework) for dialect in DIALECTS for hit in text.find_any(dialect.error_marks)),
            key=lambda mark: mark[0].start,
        )
        self.signs_of = functools.cache(lambda framework: find_in_context(text, framework))

    @functools.cached_property
    def _lead_ins(self) -> list[Hit]:
        return [hit for dialect in DIALECTS for hit in self._text.find_any(dialect.lead_ins)]

    def owner(self, raised: Raised) -> Framework | None:
        """The framework that the exception's type or message proves to be its speaker."""
        marked = (name for hit, name in self.error_marks if raised.start <= hit.start < raised.end and name)
        # One exception may pass on another on the same line, as JAX's filtered stack trace does.
        outer = self._layout.exception_at(raised.start - 1)
        is_passed_on = outer and not self._text.original[outer.message_start : outer.end].strip()
        return (
            speakers.framework_of_type(raised.error_type)
            or next(marked, None)
            or (speakers.framework_of_type(outer.error_type) if outer and is_passed_on else None)
        )

    def is_wrapper(self, raised: Raised) -> bool:
        """Whether the real error follows: ``RuntimeError: Caught ...``, or IPython's title line."""
        message = self._text.original[raised.message_start : raised.end].strip()
        if not message and raised.end == len(self._text.original):
            return False
        return bool(_WRAPPER.match(limits.keep_ends(message, limits.MESSAGE_CHARACTERS)))

    def sign(self, raised: Raised, suspects: Suspects) -> Sign | None:
        """None for an ordinary exception."""
        owner = self.owner(raised)
        is_native = speakers.is_native_type(raised.error_type)
        speaker = owner or suspects.raiser or (suspects.nearby if is_native else None)
        weight = Weight.RAISED if raised.error_type else Weight.BARE
        # A bare assert says what it wanted only in its own line.
        is_check = raised.error_type == "AssertionError" and suspects.raiser is not None
        is_wrapper = self.is_wrapper(raised) and not is_check
        for sign in self.signs_of(speaker) if speaker else ():
            if raised.start <= sign.hit.start < raised.end and not self._layout.is_echoed(sign.hit.start):
                return dataclasses.replace(sign, weight=Weight.BARE if is_wrapper else weight)
        hit = self._own_words(raised)
        words = self._text.original[hit.start : hit.end]
        if _MISSING_FILE.search(words) or (
            is_wrapper and (not owner or raised.end < len(self._text.original))
        ):
            return None
        words += f" {suspects.source}" if is_check and suspects.source else ""
        is_runtime = speakers.is_runtime_error(raised.error_type)
        # Compiled bindings refuse an argument in their caller's frame.
        is_binding = raised.error_type == "TypeError" and suspects.nearby and _is_refusal(raised, words)
        sounds_like_one = suspects.by_wording and (is_runtime or is_binding) and is_about_tensors(words)
        # Where the frames are gone, a complaint about shapes is still a framework's if it speaks of a
        # network, or comes as a RuntimeError, which NumPy never uses for one.
        is_worded = suspects.by_wording and (is_runtime or is_about_networks(words))
        is_suspect = owner or suspects.raiser or (speaker and is_runtime) or is_worded
        if is_suspect and (kind := self._likely_kind(raised, words)):
            return Sign(kind, hit, weight=weight, is_known=False)
        is_status = speaker and speakers.is_status_error(raised.error_type)
        is_own = suspects.raiser and (is_runtime or (suspects.in_log and _is_refusal(raised, words)))
        if owner or is_check or is_status or sounds_like_one or is_own:
            return Sign(suspects.site or "other", hit, weight=weight, is_known=False)
        return None

    def _likely_kind(self, raised: Raised, words: str) -> Kind | None:
        return suggested_kind(words) or self._kind_by_hint(raised, words) or kind_by_opening(words)

    def _kind_by_hint(self, raised: Raised, words: str) -> Kind | None:
        """Paddle quotes the comparison that failed, and some of its checks say nothing else."""
        end = min(raised.end, raised.message_start + limits.MESSAGE_CHARACTERS)
        hint = _HINT.search(self._text.original, raised.message_start, end)
        return suggested_kind(f"{words} {hint[0]}") if hint else None

    def _own_words(self, raised: Raised) -> Hit:
        """The sentence of a message that says what is wrong, past any stack or preamble."""
        # TensorFlow's node tag closes its message, so a stack after the tag leads to no other.
        tag = self._text.original.find("[[", raised.message_start, raised.end)
        limit = raised.end if tag < 0 else tag
        inside = [stack for stack in self._layout.stacks if raised.start <= stack.start < limit]
        starts = [raised.message_start, *(stack.end for stack in inside if stack.role == Role.CREATED)][:2]
        starts += [hit.end for hit in self._lead_ins if raised.start <= hit.start < raised.end]
        start = max(starts)
        rest = self._text.original[start : min(raised.end, start + 2 * limits.FIELD_CHARACTERS)]
        blank = len(rest) - len(rest.lstrip(" \t\n-"))
        end = _SENTENCE_END.search(rest, blank)
        return Hit(
            min(start + blank, max(raised.end - 1, raised.start)), start + (end.start() if end else len(rest))
        )
