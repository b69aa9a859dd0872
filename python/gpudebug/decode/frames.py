"""Read stack frames in every layout that Python, IPython, Rich, pytest, Jittor and MindSpore print."""

from __future__ import annotations

import re
from typing import NamedTuple

from gpudebug import stacks
from gpudebug.decode import limits
from gpudebug.report import Frame


class PrintedFrame(NamedTuple):
    frame: Frame
    start: int
    end: int
    """Past its echoed source, whose words are the user's and prove nothing."""


_FUNCTION = r"(?P<function><[\w <>:]{1,40}>|[\w.]{1,200})"
_LINE = r"(?P<line>\d{1,9})(?!\d)"
_PATH = r"(?P<file>[^\s\"'(\[][^\n\"']{0,400}?\.(?:py[xc]?|ipynb)|<[\w -]{1,80}>)"
# Each layout is tried only on a text that holds its hint.
_LAYOUTS = (
    (
        "File",
        rf'File\s*"(?P<file>[^"]{{1,500}})",\s*line\s*{_LINE}'
        rf"(?:,?\s*in(?: {{1,9}}|\n(?=[\w<>]+\s*$)){_FUNCTION})?",
    ),
    ("<FrameSummary", rf"<FrameSummary file (?P<file>[^\n]{{1,500}}?), line {_LINE} in {_FUNCTION}"),
    ("In", rf"(?:Cell|Input)\s+In ?\[(?P<cell>\d{{1,9}})\](?:,\s+line\s+{_LINE})?(?:,\s+in\s+{_FUNCTION})?"),
    ("In file", rf"# ?\d{{1,4}} In file {_PATH}:{_LINE}"),
    ("File ", rf"File {_PATH}:{_LINE}(?:,\s+in\s+{_FUNCTION})?"),
    (
        "->",
        rf"^ {{0,12}}(?!File )(?P<file>[/~.][^\n\"':<>]{{0,400}}?\.pyc?"
        rf"|[A-Za-z]:[\\/][^\n\"':<>]{{0,400}}?\.py) in {_FUNCTION}",
    ),
    ("->", rf"(?<!\S)(?P<file>[^\s\"']{{1,400}}\.pyc?|<[\w-]{{1,80}}>)\s+in\s+{_FUNCTION}"),
    (":", rf"^ {{0,12}}(?!File ){_PATH}:{_LINE}(?::? in {_FUNCTION}| in *$| *$|: \w+ *$|: *$)"),
    ("code:", rf"(?<!\S)(?P<file>[^\s\"'(\[]{{1,400}}\.py|<[\w-]{{1,80}}>):{_LINE} {_FUNCTION}(?: +\*+)? *$"),
    (
        "<",
        rf"(?<!\S)(?P<file>[^\s\"'(\[]{{1,400}}\.py|<[\w-]{{1,80}}>):{_LINE}\s<(?P<function><?\w{{0,200}}>?)>",
    ),
)
_CELL_FILE = re.compile(r"<ipython-input-(\d{1,9})-")
_MARKED_ROW = re.compile(r"(?:->|❱) ?(\d{1,9})(?!\S)(.*)")
_LISTING_ROW = re.compile(r"[ \t]*\d{1,9}(?: |$)")
_LISTING_ROWS = 60
_EXCEPTION = re.compile(r"(?:Error|Exception|EnforceNotMet):(?: |$)")
_FILLER = re.compile(r"\s*(?:\(?\.\.\.\)?(?: *\d+ .*)?|[~^]+)?\s*$")
_NOT_SOURCE = re.compile(
    r"\s*(?:[\w.]{0,200}(?:Error|Exception|EnforceNotMet)\b ?(?::|\(see|$)|Traceback |Node: |\[|\(Triggered)"
)
_LOOKS_LIKE_CODE = re.compile(r"[\w.]+ ?[(\[=]|(?:return|raise|if|for|with|assert|import|from|yield) |\w+, ")


def find_frames(text: str) -> list[PrintedFrame]:
    matches = sorted(
        (match for hint, layout in _LAYOUTS if hint in text for match in re.finditer(layout, text, re.M)),
        key=lambda match: (match.start(), -match.end()),
    )
    kept: list[re.Match[str]] = []
    for match in matches:
        if not kept or match.start() >= kept[-1].end():
            kept.append(match)
    ends = [match.start() for match in kept[1:]] + [len(text)]
    frames = (_read(match, text, end) for match, end in zip(kept, ends, strict=False))
    return [printed for printed in frames if printed.frame.line is not None]


def _read(match: re.Match[str], text: str, limit: int) -> PrintedFrame:
    fields = match.groupdict()
    file = (fields.get("file") or f"Cell In[{fields['cell']}]").replace("\n", "")
    numbered = _CELL_FILE.match(file)
    cell = fields.get("cell") or (numbered and numbered[1])
    rows = text[match.end() : min(limit, match.end() + limits.LINE_CHARACTERS)].split("\n")
    is_plain = '"' in match[0]
    line, source, used = _plain_source(rows, text, match) if is_plain else _listed_source(rows)
    frame = Frame(
        file=limits.keep_ends(file, limits.FIELD_CHARACTERS),
        line=int(fields["line"]) if fields.get("line") else line,
        function=fields.get("function") or None,
        cell=int(cell) if cell else None,
        source=source[: limits.FIELD_CHARACTERS] if source and source.strip(".") else None,
        library=stacks.library_of(file),
    )
    return PrintedFrame(frame, match.start(), match.end() + (len("\n".join(rows[:used])) if used else 0))


def _plain_source(rows: list[str], text: str, match: re.Match[str]) -> tuple[None, str | None, int]:
    """Python echoes one line, indented deeper. Where indentation is lost, it must look like code."""
    index = next((index for index, row in enumerate(rows[1:3], 1) if row.strip()), 0)
    row = rows[index]
    if not index or len(rows[0].strip(" ,")) > 2 or _NOT_SOURCE.match(row):
        return None, None, 0
    margin = text[max(match.start() - 40, 0) : match.start()].rpartition("\n")[2]
    # TensorFlow echoes no source, and its message may follow a frame at once.
    sequel = next((row for row in rows[index + 1 :] if not _FILLER.match(row)), "Error:")
    is_deeper = len(row) - len(row.lstrip()) > len(margin) * margin.isspace()
    if is_deeper or (_LOOKS_LIKE_CODE.match(row.lstrip()) and _EXCEPTION.search(sequel)):
        return None, row.strip(), index + 1
    return None, None, 0


def _listed_source(rows: list[str]) -> tuple[int | None, str | None, int]:
    """IPython and Rich list numbered lines, with an arrow at the one that ran."""
    line, source, used = None, None, 0
    for index, row in enumerate(rows[:_LISTING_ROWS]):
        if line is None and (marked := _MARKED_ROW.search(row)):
            line, source, used = int(marked[1]), marked[2].strip(), index + 1
            if _EXCEPTION.search(source):
                return line, None, index
        elif index and _LISTING_ROW.match(row):
            used = index + 1
        elif _EXCEPTION.search(row) or (line is not None and not _FILLER.match(row)):
            break
    return line, source, used
