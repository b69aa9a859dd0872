"""Decide which framework, if any, raised an exception or wrote a message."""

from __future__ import annotations

import re
from collections.abc import Sequence

from gpudebug import stacks
from gpudebug.decode.dialect import Scene
from gpudebug.decode.dialects import DIALECT_OF, DIALECTS
from gpudebug.report import Frame, Framework, Kind

# No framework failure arrives as one of these, whatever its message quotes.
_ORDINARY = frozenset(
    {
        "AttributeError",
        "EOFError",
        "FileExistsError",
        "IndentationError",
        "IsADirectoryError",
        "JSONDecodeError",
        "KeyError",
        "KeyboardInterrupt",
        "ModuleAttributeError",
        "ModuleNotFoundError",
        "NameError",
        "NotADirectoryError",
        "PermissionError",
        "RecursionError",
        "StopIteration",
        "SyntaxError",
        "SystemExit",
        "UnboundLocalError",
        "UnicodeDecodeError",
        "UnicodeEncodeError",
        "ZeroDivisionError",
    }
)
_HOST_LIBRARIES = ("numpy.", "cv2.", "PIL.", "pandas.", "requests.", "urllib.", "yaml.", "_pickle.")
_ARRAY_LIBRARIES = ("numpy", "scipy", "sklearn", "pandas", "matplotlib", "PIL", "cv2")
_RUNTIME = ("RuntimeError", "NotImplementedError", "SystemError", "MemoryError", "FloatingPointError")
# IPython prints no module, and TensorFlow and Paddle name their errors after the same status codes.
_STATUS = re.compile(
    r"(?:InvalidArgument|ResourceExhausted|FailedPrecondition|Unimplemented|Internal|Unknown|NotFound|OutOfRange"
    r"|DataLoss|Aborted|Unavailable|Cancelled|AlreadyExists)Error"
)


def short_name(error_type: str) -> str:
    return error_type.rpartition(".")[2]


def is_ordinary(error_type: str) -> bool:
    return short_name(error_type) in _ORDINARY or error_type.startswith(_HOST_LIBRARIES)


def is_runtime_error(error_type: str) -> bool:
    """Frameworks report their own failures with these. Other built-in types mostly mean a bad argument."""
    return short_name(error_type) in _RUNTIME or is_status_error(error_type)


def is_status_error(error_type: str) -> bool:
    return bool(_STATUS.fullmatch(error_type))


def is_native_type(error_type: str) -> bool:
    """Compiled code fails with these, or with no exception at all."""
    return is_runtime_error(error_type) or error_type in ("ImportError", "OSError", "")


def framework_of_type(error_type: str) -> Framework | None:
    return next(
        (d.framework for d in DIALECTS if d.error_types and error_type.startswith(d.error_types)), None
    )


def raiser(stack: Sequence[Frame]) -> Framework | None:
    """The framework whose own code holds the innermost frame."""
    inner = next((frame for frame in reversed(stack) if frame.library not in ("python", "six")), None)
    return stacks.framework_of(inner) if inner else None


def is_host_librarys(stack: Sequence[Frame]) -> bool:
    """These talk of shapes, dtypes and memory too."""
    return bool(stack) and stack[-1].library in _ARRAY_LIBRARIES


def framework_in(stack: Sequence[Frame]) -> Framework | None:
    return next(filter(None, map(stacks.framework_of, reversed(stack))), None)


def kind_by_site(stack: Sequence[Frame]) -> Kind | None:
    """What a failure is likely to be, if it lies inside a function that does one job."""
    for frame in reversed(stack):
        if frame.library is None:
            return None
        if kind := DIALECT_OF[stacks.framework_of(frame)].sites.get(frame.function or ""):
            return kind
    return None


def nearest_framework(scene: Scene) -> Framework | None:
    return working_framework(scene) or imported_framework(scene)


def imported_framework(scene: Scene) -> Framework | None:
    return next((dialect.framework for dialect in DIALECTS if scene.text.first(*dialect.banners)), None)


def working_framework(scene: Scene) -> Framework | None:
    """The framework whose mark stands closest to the failure, anywhere in the text."""
    banners = [hit for dialect in DIALECTS for hit in scene.text.find_any(dialect.banners)]
    marks = [
        (abs(hit.start - scene.anchor), dialect.framework)
        for dialect in DIALECTS
        if dialect.framework
        for hit in scene.text.find_any(dialect.marks + dialect.error_marks)
        if not any(banner.start <= hit.start < banner.end for banner in banners)
        # XLA keeps TensorFlow's source tree under this name, also inside JAX.
        if dialect.framework != "tensorflow"
        or "external/org_tensorflow" not in scene.text.original[max(hit.start - 30, 0) : hit.end]
    ]
    marks += [
        (abs(at - scene.anchor), dialect.framework)
        for dialect in DIALECTS
        for at in map(scene.text.original.find, dialect.capitalised_marks)
        if dialect.framework and at >= 0
    ]
    hinted = (dialect.framework for dialect in DIALECTS if scene.text.first(*dialect.hints))
    return min(marks)[1] if marks else next(hinted, None)
