"""What a framework's file in this package provides, and the view of a log that it works on."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from gpudebug.decode.text import Hit, Text
from gpudebug.facts import Facts
from gpudebug.report import Framework, Kind

Wordings = Mapping[str, tuple[str, ...]]
"""Templates by their cause, a key of ``causes.KIND_OF``."""


@dataclass(frozen=True)
class Scene:
    """The part of a text that belongs to one failure."""

    text: Text
    anchor: int
    """Where the failure's wording starts."""
    start: int
    end: int
    asides: tuple[Hit, ...] = ()
    """Harmless messages, whose figures and names are not the failure's."""

    def hits(self, template: str) -> list[Hit]:
        return [
            hit
            for hit in self.text.find(template)
            if self.start <= hit.start < self.end
            and not any(aside.start <= hit.start < aside.end for aside in self.asides)
        ]

    def near(self, *templates: str) -> Hit | None:
        """The closest match of the first template that has one. What follows the wording is preferred."""
        return next(filter(None, map(self.nearest, templates)), None)

    def nearest(self, *templates: str) -> Hit | None:
        """The same among the matches of all the templates."""
        hits = sorted(
            (hit for template in templates for hit in self.hits(template)), key=lambda hit: hit.start
        )
        return next((hit for hit in hits if hit.end > self.anchor), hits[-1] if hits else None)

    def value(self, name: str, *templates: str) -> str | None:
        hit = self.near(*(template for template in templates if f"{{{name}}}" in template))
        return hit.get(name) if hit else None

    def after(self, hit: Hit, length: int) -> str:
        return self.text.original[hit.end : min(self.end, hit.end + length)]


@dataclass(frozen=True)
class Dialect:
    framework: Framework | None
    wordings: Wordings
    """Sentences that mean a failure wherever they stand, and that name ``framework`` as their speaker."""
    in_context: Wordings = field(default_factory=dict)
    """Sentences that others write too. They count only inside an error that a framework raised."""
    noise: Wordings = field(default_factory=dict)
    """Warnings that programs outlive. They count only in a log with no exception."""
    decoys: tuple[str, ...] = ()
    """Text within which no wording counts."""
    marks: tuple[str, ...] = ()
    """Text that shows the framework at work."""
    capitalised_marks: tuple[str, ...] = ()
    """Like ``marks``, where only the capitals tell it from another framework's text."""
    hints: tuple[str, ...] = ()
    """Like ``marks``, but others write it too, so it counts only in a text with no marks."""
    banners: tuple[str, ...] = ()
    """What it prints when it is merely imported. Its marks inside these count only after all else."""
    lead_ins: tuple[str, ...] = ()
    """What precedes the sentence that says what is wrong."""
    error_marks: tuple[str, ...] = ()
    """Text that shows a message to be one of the framework's errors."""
    error_types: tuple[str, ...] = ()
    """The beginnings of its exception classes' names, with or without their module."""
    op_names: tuple[str, ...] = ()
    """Templates with an ``{op}``, the most exact first."""
    figures: tuple[str, ...] = ()
    """Templates with memory figures, the most exact first."""
    sites: Mapping[str, Kind] = field(default_factory=dict)
    """Its functions that do one job, with the kind of any failure inside them."""
    refine: Callable[[Facts, Scene], Facts] | None = None
    """Reads what templates cannot express."""
