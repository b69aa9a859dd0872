"""One pass over a text: which failure it shows, and which part of the text belongs to that failure."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass

from gpudebug.decode import limits, speakers
from gpudebug.decode.context import Context, Suspects
from gpudebug.decode.dialect import Scene
from gpudebug.decode.layout import Layout, Raised, Role
from gpudebug.decode.signs import EXPLAINED_BY, Sign, Weight, find_decoys, find_signs, in_order, root_cause
from gpudebug.decode.text import Hit, Text
from gpudebug.report import Frame, Kind

# After an ordinary exception these are how the process and its peers went down.
_AFTERMATH: tuple[Kind, ...] = ("crash", "communication_error")
_FATAL: tuple[Kind, ...] = ("device_assert", "illegal_address", "launch_failure", "hardware_error")
_LINES_OF_LIFE = 5


@dataclass(frozen=True)
class Failure:
    symptom: Sign
    """What was reported."""
    root: Sign
    scene: Scene
    signs: list[Sign]
    """All the wordings within the scene."""
    separate: list[Sign]
    """The first wording of each other failure in the text."""


class Reading:
    def __init__(self, cleaned: str) -> None:
        self.text = Text(cleaned)
        self.layout = Layout(cleaned)
        self.context = Context(self.text, self.layout)
        found = find_signs(self.text)
        self.signs = [self._weighed(sign) for sign in found if not self.layout.is_echoed(sign.hit.start)]
        self.ordinary: list[Raised] = []
        """The exceptions that are no framework's failure."""

    def _weighed(self, sign: Sign) -> Sign:
        if sign.weight == Weight.NOISE:
            return sign
        if self.layout.exception_at(sign.hit.start):
            return dataclasses.replace(sign, weight=Weight.RAISED)
        if self.layout.is_warned(sign.hit.start) and sign.kind not in _FATAL:
            return dataclasses.replace(sign, weight=Weight.NOISE)
        weight = Weight.LOGGED if self.layout.is_logged(sign.hit.start) else Weight.BARE
        return dataclasses.replace(sign, weight=weight)

    def read_exceptions(self) -> None:
        """Judge a log's exceptions, and its framework errors that have lost their exception's line."""
        exceptions = self.layout.exceptions
        in_log = speakers.nearest_framework(Scene(self.text, len(self.text.original), 0, 0))
        for raised in exceptions[: limits.MATCHES] + exceptions[limits.MATCHES :][-limits.MATCHES :]:
            stack = self.stack_before(raised) or self._stack_under_title(raised)
            source = stack[-1].source if stack else None
            suspects = Suspects(speakers.raiser(stack), site=speakers.kind_by_site(stack), in_log=True)
            if source and source.startswith(("raise ", "assert ")):
                suspects = dataclasses.replace(suspects, source=source)
            else:
                suspects = dataclasses.replace(
                    suspects,
                    nearby=speakers.framework_in(stack) or in_log,
                    by_wording=not speakers.is_host_librarys(stack),
                )
            self.judge(raised, suspects)
        covered = 0
        for hit, _ in self.context.error_marks[: limits.MATCHES]:
            if hit.start >= covered and not (
                self.layout.exception_at(hit.start) or self.layout.is_echoed(hit.start)
            ):
                start = max(
                    self.text.original.rfind("\n", 0, hit.start) + 1, hit.start - limits.FIELD_CHARACTERS
                )
                later = (raised.start for raised in exceptions if raised.start > hit.start)
                covered = min(hit.end + limits.MESSAGE_CHARACTERS, next(later, len(self.text.original)))
                known = len(self.signs)
                self.judge(Raised("", start, start, covered), Suspects(nearby=in_log))
                if len(self.signs) == known and self.layout.is_logged(hit.start):
                    # A harmless warning must not hide an error on the lines after it.
                    covered = hit.end + len(self.text.original[hit.end : covered].partition("\n")[0])

    def stack_before(self, raised: Raised) -> tuple[Frame, ...]:
        stack = next((stack for stack in reversed(self.layout.stacks) if stack.start < raised.start), None)
        if stack is None or self.layout.episode_at(stack.end) != self.layout.episode_at(raised.start):
            return ()
        return () if stack.role == Role.OTHER_THREAD else stack.frames

    def _stack_under_title(self, raised: Raised) -> tuple[Frame, ...]:
        """People quote the error first, and the traceback below may break off before it repeats it."""
        stacks = self.layout.stacks
        is_title = self.layout.exceptions == [raised] and stacks and stacks[0].start > raised.start
        return stacks[0].frames if is_title else ()

    def judge(self, raised: Raised, suspects: Suspects) -> None:
        """Give an exception the sign that its context allows, or file it as ordinary."""
        inside = [sign for sign in self.signs if raised.start <= sign.hit.start < raised.end]
        if speakers.is_ordinary(raised.error_type):
            self._disown(raised, inside)
            return
        kinds = {s.kind for s in inside if s.weight > Weight.NOISE and (s.cause != "other" or s.framework)}
        # A logged error may go on to the abort that it caused, which explains nothing.
        aborted = kinds == {"crash"} and not raised.error_type
        if kinds and not aborted:
            return
        sign = self.context.sign(raised, suspects)
        if sign and (sign.is_known or sign.kind != "other" or not aborted):
            if not raised.error_type and self.layout.is_logged(sign.hit.start):
                sign = dataclasses.replace(sign, weight=Weight.LOGGED)
            self.signs = sorted([*self.signs, sign], key=lambda sign: sign.hit.start)
        elif raised.error_type and not inside and not self.context.is_wrapper(raised):
            self.ordinary.append(raised)

    def _disown(self, raised: Raised, inside: list[Sign]) -> None:
        """What a KeyError quotes is no failure, and what follows its line is no longer its message."""
        line_end = self.text.original.find("\n", raised.message_start, raised.end)
        after = [s for s in inside if 0 <= line_end < s.hit.start]
        demoted = [dataclasses.replace(sign, weight=min(sign.weight, Weight.BARE)) for sign in after]
        if inside:
            self.signs = in_order(
                [*(s for s in self.signs if not raised.start <= s.hit.start < raised.end), *demoted]
            )
        self.ordinary.append(raised)

    def symptom(self) -> Sign | None:
        """The first of the weightiest wordings, unless an ordinary exception is what really happened."""

        def precedence(sign: Sign) -> tuple[bool, Weight]:
            # An unknown wording is often a wrapper, or the sequel of a known one.
            return sign.kind != "other" and sign.weight > Weight.LOGGED, sign.weight

        return max(
            (sign for sign in self.signs if not self._is_incidental(sign)), key=precedence, default=None
        )

    def _is_incidental(self, sign: Sign) -> bool:
        if sign.weight == Weight.NOISE:
            return bool(self.ordinary) or (sign.kind != "other" and self.went_on_after(sign.hit.end))
        if not self.ordinary:
            return False
        if sign.cause == "reader_failed" or (sign.cause == "other" and sign.weight < Weight.RAISED):
            return True
        if sign.kind in _AFTERMATH or sign.cause == "launcher":
            return self.ordinary[0].start < sign.hit.start or sign.weight == Weight.LOGGED
        return (
            sign.weight == Weight.LOGGED
            and self.ordinary[-1].start > sign.hit.start
            and sign.kind not in _FATAL
        )

    def went_on_after(self, position: int) -> bool:
        """Whether the program printed its own output after a warning."""
        lines = self.text.original[position : position + limits.LINE_CHARACTERS].split("\n")[1:]
        return sum(bool(line.strip()) and not Layout.is_log_line(line) for line in lines) > _LINES_OF_LIFE

    def failure(self, symptom: Sign) -> Failure:
        separate = self._separate(symptom)
        episode = self.layout.episode_at(symptom.hit.start)
        others = [sign.hit for sign in separate]
        others += [Hit(raised.start, raised.message_start) for raised in self.ordinary]
        start = max((hit.end for hit in others if self.layout.episode_at(hit.start) < episode), default=0)
        later = [self.layout.episode_at(hit.start) for hit in others]
        end = min((self.layout.episodes[n] for n in later if n > episode), default=len(self.text.original))
        return self.failure_among(
            symptom, [s for s in self.signs if start <= s.hit.start < end], start, end, separate
        )

    def failure_among(
        self, symptom: Sign, signs: list[Sign], start: int, end: int, separate: list[Sign]
    ) -> Failure:
        root = root_cause(symptom, signs)
        is_reported = symptom.kind == root.kind or (
            symptom.weight == Weight.RAISED and root.kind == "device_assert"
        )
        anchor = symptom if is_reported else root
        if symptom.kind == "crash" and root.weight == Weight.RAISED:
            symptom = root
        warnings = (s.hit for s in signs if s.weight == Weight.NOISE and s.kind not in ("other", root.kind))
        scene = Scene(self.text, anchor.hit.start, start, end, (*find_decoys(self.text), *warnings))
        return Failure(symptom, root, scene, signs, separate)

    def _separate(self, symptom: Sign) -> list[Sign]:
        firsts: dict[int, Sign] = {}
        for sign in self.signs:
            if sign.weight == Weight.RAISED and sign.cause not in ("other", "launcher"):
                firsts.setdefault(self.layout.episode_at(sign.hit.start), sign)
        firsts.pop(self.layout.episode_at(symptom.hit.start), None)
        distinct = {(sign.cause, sign.hit.fields): sign for sign in reversed(firsts.values())}
        return [sign for sign in reversed(distinct.values()) if not _related(sign, symptom)]


def _related(one: Sign, other: Sign) -> bool:
    if one.kind == other.kind:
        # A repeat prints the same figures, and a vaguer wording none.
        return one.hit.fields == other.hit.fields or not (one.hit.fields and other.hit.fields)
    if "other" in (one.kind, other.kind) and "other" not in (one.cause, other.cause):
        return "launcher" in (one.cause, other.cause)
    return one.kind in EXPLAINED_BY.get(other.kind, ()) or other.kind in EXPLAINED_BY.get(one.kind, ())
