"""What is left of a traceback often says which framework failed, and at what job."""

import pytest

from gpudebug.decode.live import decode_error
from gpudebug.report import Frame
from tests.unit.decode.samples import explain

START = 'Traceback (most recent call last):\n  File "job.py", line 4, in run\n'
SITES = [
    ("torch/utils/cpp_extension.py", "_run_ninja_build", "pytorch", "compile_error"),
    ("torch/cuda/__init__.py", "_lazy_init", "pytorch", "driver_unavailable"),
    ("jax/_src/xla_bridge.py", "_init_backend", "jax", "driver_unavailable"),
    ("paddle/utils/cpp_extension/extension_utils.py", "_jit_compile", "paddle", "compile_error"),
    ("jittor_utils/__init__.py", "run_cmd", "jittor", "compile_error"),
]


def inside(file, function="call"):
    return f'{START}  File "/env/site-packages/{file}", line 9, in {function}\n'


def ipython(error_type, package):
    return (
        f"{error_type}      Traceback (most recent call last)\nCell In[3], line 2\n----> 2 go()\n\n"
        f"File /env/site-packages/{package}/core.py:9, in go()\n----> 9 step()\n"
    )


@pytest.mark.parametrize(("file", "function", "framework", "kind"), SITES)
@pytest.mark.parametrize("ending", ["", "RuntimeError: it gave up\n"])
def test_a_function_with_one_job_suggests_the_kind(file, function, framework, kind, ending):
    report = explain(inside(file, function) + ending)
    assert (report.framework, report.kind, report.surfaced.line) == (framework, kind, 4)
    assert "probably" in report.headline or "does not say why" in report.headline


def test_a_site_yields_to_a_wording_and_to_an_ordinary_error():
    stack = inside("torch/cuda/__init__.py", "_lazy_init")
    assert explain(stack + "RuntimeError: CUDA error: out of memory").kind == "out_of_memory"
    assert explain(stack + "KeyError: 'PATH'").kind == "none"
    assert explain(inside("meshkit/gpu.py", "_lazy_init")).kind == "none"


def test_a_site_counts_live_too():
    stack = (Frame("/env/site-packages/torch/cuda/__init__.py", 9, "_lazy_init", library="torch"),)
    assert decode_error("RuntimeError", "it gave up", stack, raised_by="pytorch").kind == "driver_unavailable"


@pytest.mark.parametrize(
    ("error_type", "framework", "kind"),
    [
        ("CUDADriverError", "cupy", "other"),
        ("OutOfMemoryError", None, "out_of_memory"),
        ("ValueError", None, "none"),
    ],
)
def test_ipython_names_the_exception_above_its_frames(error_type, framework, kind):
    report = explain(ipython(error_type, "meshkit"))
    assert (report.framework, report.kind) == (framework, kind)


def test_a_log_may_break_off_inside_the_exceptions_name():
    assert explain(inside("jax/core.py") + "jaxlib.xla_ext\n").framework == "jax"
    assert explain(inside("jax/core.py") + "Timeout\n").kind == "none"


def test_an_error_may_be_quoted_above_its_traceback():
    title = "IndexError: Index 4 is out of bounds for axis 0 with size 3\n\n"
    report = explain(title + inside("cupy/core.py"))
    assert (report.framework, report.kind) == ("cupy", "index_out_of_range")
    assert explain(title + inside("pandas/core.py")).kind == "none"


def test_an_exception_that_passes_another_on_names_the_framework():
    line = "jax._src.traceback_util.FilteredStackTrace: RuntimeError: the numba bridge gave up"
    assert explain(line).framework == "jax"


def test_a_message_under_the_frames_needs_no_exceptions_name():
    message = "cuSolver internal error\n"
    assert explain(inside("jax/core.py") + message).kind == "library_error"
    assert explain(message + inside("jax/core.py")).kind == "other"
    assert explain(inside("meshkit/core.py") + message).kind == "none"


def test_mindspores_compiler_numbers_its_frames():
    report = explain("# 0 In file /work/net.py:12\n# 1 In file /env/site-packages/mindspore/ops/gate.py:9\n")
    assert (report.framework, report.surfaced.file, report.surfaced.line) == ("mindspore", "/work/net.py", 12)


@pytest.mark.parametrize(("size", "expected"), [("1.50 GiB", 3 << 29), ("1.50 Gi", None), ("1.5", None)])
def test_a_size_without_its_unit_is_unknown(size, expected):
    assert explain(f"RuntimeError: CUDA out of memory. Tried to allocate {size}").requested_bytes == expected


@pytest.mark.parametrize(("node", "expected"), [("net/gate/_12", None), ("net/gate_12", "net/gate_12")])
def test_a_node_that_only_waited_for_a_tensor_is_not_the_failed_op(node, expected):
    op = explain(
        f"Hint: If you want to see a list of allocated tensors when OOM happens\n[[Node: {node} ="
    ).op
    assert (op and op.name) == expected


def test_tensorflows_node_closes_a_creation_stack_that_has_lost_its_heading():
    report = explain("File \"net.py\", line 7, in build\nNode: 'gate'\nUNKNOWN: JIT compilation failed.")
    assert (report.origin.file, report.origin.line, report.surfaced) == ("net.py", 7, None)
