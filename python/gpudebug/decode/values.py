"""Numbers, sizes, shapes and dtypes, as frameworks print them."""

from __future__ import annotations

import math
import re

from gpudebug.decode import limits
from gpudebug.report import Shape, Tensor

_SIZE = re.compile(r"([\d,.]+(?:e\+?\d+)?)([kmgtpe]?)")
_AXIS = re.compile(r"-?\d+|none|\?|s\d+")
_BITS = re.compile(r"(?:b?f(?:loat|p)?|u?int|[sui]|c(?:omplex)?)(8|16|32|64|128)(?!\d)")
_NAMED_DTYPES = {"float": 4, "double": 8, "half": 2, "bool": 1, "pred": 1, "long": 8, "int": 4}


def integer(text: str | None) -> int | None:
    digits = (text or "").replace(",", "")
    return int(digits) if digits.removeprefix("-").isdecimal() and len(digits) <= limits.DIGITS else None


def size(text: str | None) -> int | None:
    """Bytes in ``1.5GiB``, ``726.75MB`` or ``25,600,000``. Every framework means powers of 1024."""
    printed = _SIZE.match((text or "").lower())
    if not printed or len(printed[1]) > limits.DIGITS + 8:
        return None
    # A fraction of a byte is a size whose unit was cut off.
    if re.fullmatch(r"\d+\.\d+", text or ""):
        return None
    scale = 1 << 10 * " kmgtpe".index(printed[2] or " ")
    if (whole := integer(printed[1])) is not None:
        return whole * scale
    try:
        return round(float(printed[1].replace(",", "")) * scale)
    except (ValueError, OverflowError):
        return None


def shape(text: str) -> Shape | None:
    """The sizes in ``[1,256,]``, ``(None, 6)`` or ``4x3``; None when they are absurd."""
    axes = _AXIS.findall(text.lower())
    if len(axes) > limits.AXES or any(len(axis) > limits.DIGITS for axis in axes):
        return None
    return tuple(int(axis) if axis.isdecimal() else None for axis in axes)


def dtype_bytes(dtype: str | None) -> int | None:
    name = (dtype or "").lower().rpartition(".")[2]
    bits = _BITS.match(name)
    return int(bits[1]) // 8 if bits else _NAMED_DTYPES.get(name)


def tensor(dims: Shape | None, dtype: str | None = None, name: str | None = None) -> Tensor:
    item = dtype_bytes(dtype)
    known = [axis for axis in dims or () if axis is not None]
    count = item * math.prod(known) if item and dims is not None and len(known) == len(dims) else None
    return Tensor(name, dtype, dims, count if count is not None and count < 10**limits.DIGITS else None)
