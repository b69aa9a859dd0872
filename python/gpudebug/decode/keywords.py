"""The last resort for a framework's error in an unknown wording: what its single words suggest."""

from __future__ import annotations

import re

from gpudebug.decode.talk import WRONG_CALL
from gpudebug.report import Kind

_DISAGREES = re.compile(
    r"match|equal|same|expect|compatib|consistent|differ|must|sh(?:ould|all)|require|invalid|wrong|divi[sd]"
    r"|support|(?:can|could) ?not|can't|only|not implemented|\bbut\b|!=|=="
    r"|out[ -]of[ -](?:range|bound)|\binstead\b|exceed|\bneeds?\b|incorrect"
    r"|\b(?:has|have|supposed) to\b|\bmore than\b"
    r"|\b(?:may|does|is) not (?:be|have|of|in|start|broadcastable)\b"
)
_SUBJECTS: tuple[tuple[Kind, str], ...] = (
    ("shape_mismatch", r"\b(?:axis|dim|dimension) -?\d+ (?:is )?out of (?:range|bounds)"),
    ("shape_mismatch", r"^(?:the )?ax[ie]s\b.{0,40} in (?:the )?range|range of `?axis\b"),
    ("shape_mismatch", r"\baxis`?(?: = -?\d+)? (?:is |must be )?(?:not )?(?:in|out of) (?:the )?range"),
    ("index_out_of_range", r"\b(?:index|indices|labels?|ids?|target)\b.{0,80}out[ -]of[ -](?:range|bound)"),
    ("device_mismatch", r"same (?:device|place|gpu)|different (?:devices|places|gpus)"),
    ("device_mismatch", r"expected .{0,60}(?:is_[gc]pu_place\(|== (?:phi::)?allocationtype::[gc]pu)"),
    ("device_mismatch", r"\bcpu\b.{0,40}\b(?:got|received)\b.{0,20}\b(?:cuda|gpu)\b"),
    ("device_mismatch", r"\b(?:cuda|gpu)\b.{0,40}\b(?:got|received)\b.{0,20}\bcpu\b"),
    ("device_mismatch", r"(?:must|should)(?: not)? be (?:an? |on (?:the )?)?(?:cuda|gpu|cpu|devices?)\b"),
    (
        "dtype_mismatch",
        r"\bdtypes?\b(?!=)|(?<!\()data[ _]?types?\b|scalar ?type|types? of .{0,30}\b(?:inputs?|tensors?)\b"
        r"|\bfloating[ -](?:point )?types?\b|^expected b?(?:float|u?int)\d{1,2}\b",
    ),
    (
        "shape_mismatch",
        r"shape[sd]?\b(?!=)|(?:^|[ -])dimension|\bn?dims?\b|\bsizes\b|(?:tensor|batch|input)[ _]size"
        r"|\brank of\b|\brank (?:inconsisten|mismatch)|\b(?:have the same|inputs?) ranks?\b"
        r"|\b(?:be|is|ha(?:s|ve)|expected|got) rank (?:[<>]?=? ?|at (?:least|most) )\d"
        r"|\brank \d (?:tensor|input|array)|\b\d-?d\b|\bwidth\b.{0,40}\bheight\b|channels\b"
        r"|_(?:dims?|rank)\b|torch\.size\(|\bdims?_|\brank\(|(?:in|out)putdims?\(",
    ),
    # A complaint about shapes often names a dtype in passing, so a dtype's name alone comes after those.
    (
        "dtype_mismatch",
        r"(?<!dtype=)(?<!\(data type: )\b(?:b?float|u?int|complex)(?:8|16|32|64|128)\b(?![\[(])"
        r"|\b(?:bool(?:ean)?|integral|integer|floating[ -]point|complex|float|half|double)"
        r" (?:type[ds]?|tensors?|inputs?)\b|\blong (?:type|tensor)|\bgot:? (?:half|double|long|byte)\b"
        r"|\.dtype=\w+ is not supported",
    ),
    (
        "shape_mismatch",
        r"\bmatri(?:x|ces)\b|\bbe (?:a vector|square|broadcastable)\b|\.size\(-?\d\)"
        r"|\b(?:target|axis|incorrect) size\b|\bsize = \[|\bequal division\b",
    ),
)
_LIBRARY = r"\b(?:cudnn|cublas|blas|cusolver|cusparse|cufft|curand)(?:dn|lt)?\b"
# These say by themselves that something went wrong.
_FAILURES: tuple[tuple[Kind, str], ...] = (
    (
        "library_error",
        rf"{_LIBRARY}.{{0,60}}(?:\bfail|not initialized)|{_LIBRARY} error"
        rf"|failed to (?:initialize|create) {_LIBRARY}",
    ),
    ("communication_error", r"\b(?:nccl|gloo|barrier)\b.{0,60}(?:\bfail|timed out)"),
    ("numerical_error", r"received \S{1,80}:-?nan\b"),
    (
        "numerical_error",
        r"\bnans?\b.{0,30}(?:encountered|detected|produced|found)"
        r"|(?:contains?|became|detected|found|loss is) .{0,20}\bnans?\b|loss.{0,30} exploding"
        r"|\b(?:loss|gradients?) (?:is|are) not finite",
    ),
    (
        "out_of_memory",
        r"out of memory|(?:not enough|insufficient|no available|cannot allocate) (?:\w+ )?memory|\boom\b",
    ),
    (
        "driver_unavailable",
        r"\b(?:cuda|gpus?) (?:devices? )?(?:is |are )?(?:not |un)available|(?:not |un)able to use gpu"
        r"|\bno (?:\w+ )?(?:cuda|gpus?)\b.{0,20}(?:found|available|detected)",
    ),
    ("compile_error", r"\b(?:runtime|kernel|jit) compilation failed"),
)
# It goes on to name the dimensions of a grid, which are no tensor's.
_LAUNCH = re.compile(r"(?:kernel launch|launch kernel) failed|failed to launch (?:\w+ )?kernel")
# Python's own complaints about a call, and NumPy's, mention shapes and dtypes as well.
_NOT_ABOUT_OPERANDS = re.compile(
    rf"{WRONG_CALL}|argument '\w+'.{{0,20}} must be"
    r"|has no attribute|object (?:is not|cannot be)"
    r"|could not broadcast input array|cannot reshape array of size|inhomogeneous|all the input array"
    r"|all input arrays|values to unpack|\btracer|\bnonetype\b|to satisfy the constraint"
    r"|arrays can be converted to python scalars|^index -?\d+ is out of range$"
    r"|^(?:list|tuple|string) index|not initialized|holds no memory|memory's size is 0"
    r"|as an abstract array|^expected (?:parameter \w+|value argument) \(tensor of"
)


def suggested_kind(message: str) -> Kind | None:
    words = " ".join(message.split()).lower()
    # Keras borrows this sentence from NumPy, and only its capital tells them apart.
    is_foreign = _NOT_ABOUT_OPERANDS.search(words) or message.startswith("operands could not")
    launch: Kind | None = "launch_failure" if _LAUNCH.search(words) else None
    subjects = _SUBJECTS if _DISAGREES.search(words) and not (is_foreign or launch) else ()
    return next((kind for kind, subject in (*subjects, *_FAILURES) if re.search(subject, words)), launch)
