import typing
from pathlib import Path

import pytest

from gpudebug.causes import KIND_OF
from gpudebug.decode import cuda, decode
from gpudebug.decode.dialects import DIALECTS
from gpudebug.diagnose import diagnose
from gpudebug.facts import Facts
from gpudebug.report import Framework
from tests.unit.decode.samples import explain

ROWS = Path(__file__).with_name("wordings.txt").read_text(encoding="utf-8").splitlines()[1:]


@pytest.mark.parametrize("row", ROWS)
def test_a_wording_gives_its_framework_kind_and_finding(row):
    expected, line = row.split(" | ", 1)
    framework, kind, finding = expected.split()
    report = explain(line)
    assert (report.framework or "-", report.kind) == (framework, kind)
    assert finding in ("*", report.findings[0].id if report.findings else "-")


@pytest.mark.parametrize(
    ("line", "number"),
    [
        ("RuntimeError: cuda runtime error (59) : device-side assert triggered", 59),
        ("OSError: (External) CUDA error(719), unspecified launch failure.", 719),
        ("code=700( cudaErrorIllegalAddress ) cudaDeviceSynchronize()", 700),
        ("Check failed: cudaSuccess == cudaStat (0 vs. 77) Cuda Error: an illegal memory access", 77),
        ('Program hit CUDA_ERROR_ILLEGAL_ADDRESS (error 700) due to "an illegal memory access"', 700),
        ("cudaGetLastError no kernel image is available for execution on the device errno: 209", 209),
        ("RuntimeError: Cuda error: 700[cudaStreamSynchronize(stream);]", 700),
        ("CudaSupportError: Error at driver init: [100] Call to cuInit results in CUDA_ERROR_NO_DEVICE", 100),
        ("CUDA error 2: cudaErrorMemoryAllocation", 2),
        ("the sampler returned 700: an illegal memory access was encountered", 700),
        ("an illegal memory access was encountered (status=77)", 77),
        ("cuDNN status 8 after an illegal memory access was encountered", None),
        ("gate.cu:700 an illegal memory access was encountered", None),
        ("OSError: (External) CUDNN error(8), CUDNN_STATUS_EXECUTION_FAILED.", None),
        ("OSError: (External) NCCL error(2), unhandled system error.", None),
        ("CUDA error at cudnn_wrapper.cc:34 code=4( CUDNN_STATUS_INTERNAL_ERROR ) cudnnDestroy(h)", None),
        ("RuntimeError: CUDA error: an illegal memory access was encountered", None),
    ],
)
def test_only_a_printed_runtime_number_is_a_cuda_error(line, number):
    assert explain(line).cuda_error == number


@pytest.mark.parametrize("error", cuda.ERRORS, ids=lambda error: error.runtime)
def test_a_cuda_error_gives_its_kind_and_says_whether_the_context_died(error):
    report = explain(f"cupy.cuda.runtime.CUDARuntimeError: cudaError{error.runtime}")
    assert (report.kind, report.needs_restart) == (KIND_OF[error.cause], error.kills_context)
    assert ("restart" in report.actions) == error.kills_context


@pytest.mark.parametrize("weight", ["[16, 3, 7, 7]", "16 3 7 7"])
def test_a_convolutions_shapes_are_read_in_both_spellings(weight):
    sentence = f"weight of size {weight}, expected input[2, 1, 32, 32] to have 3 channels, but got 1 channels"
    op = explain(f"RuntimeError: Given groups=1, {sentence} instead").op
    assert [tensor.shape for tensor in op.inputs] == [(16, 3, 7, 7), (2, 1, 32, 32)]


def test_a_size_may_start_a_sentence():
    message = (
        "CUDA out of memory. GPU 0 has a total capacity of 8 GiB of which 6 GiB is free. 1.50 GiB allowed;"
    )
    assert decode(message).printed_memory.limit_bytes == 3 << 29


def test_every_wording_has_a_known_cause():
    tables = [table for d in DIALECTS for table in (d.wordings, d.in_context, d.noise)]
    assert {cause for table in tables for cause in table} <= set(KIND_OF)


@pytest.mark.parametrize("cause", [cause for cause in KIND_OF if cause != "none"])
def test_every_cause_has_advice_for_every_framework(cause):
    for framework in (*typing.get_args(Framework), None):
        finding = diagnose(Facts(framework, KIND_OF[cause], cause=cause)).findings[0]
        assert finding.summary
        assert finding.advice


@pytest.mark.parametrize(
    ("line", "name"),
    [
        (
            "ValueError: (InvalidArgument) relu(): argument 'x' (position 0) must be Tensor, but got list",
            "relu",
        ),
        ("RuntimeError: (NotFound) The kernel (relu) with key (GPU, NCHW, int8) is not found", "relu"),
    ],
)
def test_paddle_names_its_op_without_a_trailer(line, name):
    assert explain(line).op.name == name


def test_old_paddle_prints_the_request_and_the_devices_size():
    report = explain(
        "F0101 10:00:00.000000 7 legacy_allocator.cc:9] Cannot allocate 2.000000MB in GPU 0, "
        "available 1.000000MBtotal 4294967296GpuMinChunkSize 256.000000B"
    )
    assert (report.kind, report.requested_bytes, report.capacity_bytes) == ("out_of_memory", 2 << 20, 4 << 30)


@pytest.mark.parametrize(
    ("inner", "error"),
    [
        ('paddle/fluid/framework.py", line 9, in append_op', "ExternalError: CUDNN error(8)"),
        ('tensorflow/python/framework/ops.py", line 9, in create_op', "InternalError: No algorithm worked!"),
    ],
)
def test_a_creation_stack_is_known_without_its_heading(inner, error):
    log = f'  File "net.py", line 12, in build\n  File "/env/site-packages/{inner}\n\n{error}\n'
    assert explain(log).origin.line == 12


@pytest.mark.parametrize(
    ("line", "shapes"),
    [
        ("RuntimeError: Expected 4D tensor, but got input of size: [3,8,8,]", [(3, 8, 8)]),
        (
            "ValueError: vmap got inconsistent sizes for array axes to be mapped:\n"
            "* one axis had size 4: axis 0 of argument x of type float32[4,2];\n"
            "* one axis had size 5: axis 0 of argument args[0] of type bool[5]",
            [(4, 2), (5,)],
        ),
        (
            "TypeError: Cannot concatenate arrays with different numbers of dimensions: "
            "got (2, 3, 4), (2, 4).",
            [(2, 3, 4), (2, 4)],
        ),
        (
            "ValueError: (InvalidArgument) Sum must be equal to the size along the split dimension. "
            "But received Attr(num_or_sections) = [2, 2], input(X)'s shape = [1, 3], Attr(dim) = 1.",
            [(1, 3)],
        ),
        (
            "RuntimeError: [f 0101 10:00:00.000000 12 broadcast_to_op.cc:9] "
            "Check failed xshape(3) == yshape(5) Shape not match [4,3,] [4,5,] 0",
            [(4, 3), (4, 5)],
        ),
    ],
)
def test_quoted_shapes_are_the_operands_and_not_the_attributes(line, shapes):
    assert [tensor.shape for tensor in explain(line).op.inputs] == shapes


@pytest.mark.parametrize(
    ("path", "is_users"),
    [(r"D:\Tools\Lib\multiprocessing\pool.py", False), (r"D:\work\lib\random.py", True)],
)
def test_windows_keeps_the_standard_library_in_any_folder(path, is_users):
    log = f'File "job.py", line 1, in run\nFile "{path}", line 2, in go\nRuntimeError: CUDA out of memory.'
    assert explain(log).surfaced.file == (path if is_users else "job.py")


def test_a_traceback_that_breaks_off_early_is_that_of_the_framework_at_work():
    cut = 'Traceback (most recent call last):\n  File "job.py", line 3, in <module>\n  File "/env/li'
    report = explain(f"[w 0101 10:00:00.000000 60 compile_extern.py:9] cublas is not loaded:\n{cut}")
    assert (report.framework, report.findings[0].id) == ("jittor", "log_cut_off")
    assert explain(cut).kind == "none"
    in_pandas = cut.replace("/env/li", '/env/site-packages/pandas/io.py", line 9, in read')
    assert explain(f"I tensorflow/core/cpu_feature_guard.cc:9] Hello\n{in_pandas}").kind == "none"


def test_paddle_names_its_op_at_the_start_of_a_cut_line():
    assert explain("step 3\nrelu raises an exception paddle::memory::allocation::BadAlloc").op.name == "relu"


def test_of_paddles_threads_the_first_to_fail_names_the_op():
    line = "W0101 10:00:00.0 7 op.cc:9] {} raises an exception paddle::BadAlloc, ResourceExhaustedError:"
    log = "".join(f"{line.format(op)}\n\nOut of memory error on GPU 0.\n" for op in ("relu", "pool2d"))
    assert explain(log).op.name == "relu"


@pytest.mark.parametrize("inner", ['"<string>", line 9, in __init__', '"knn.pyx", line 9, in cuml.knn.fit'])
def test_generated_and_compiled_frames_are_not_the_users(inner):
    log = f'File "job.py", line 1, in run\nFile {inner}\nRuntimeError: CUDA out of memory.'
    assert explain(log).surfaced.file == "job.py"


def test_a_workers_traceback_inside_a_message_belongs_to_the_outer_one():
    report = explain(
        'File "job.py", line 4, in run\nRuntimeError: Traceback (most recent call last):\n'
        '  File "/env/site-packages/torch/utils/data/dataloader.py", line 9, in default_collate\n'
        "RuntimeError: invalid argument 0: Sizes of tensors must match except in dimension 0."
    )
    assert report.surfaced.line == 4


def test_ipythons_title_may_be_glued_to_its_neighbours():
    title = f"{'-' * 75}RuntimeError{' ' * 30}Traceback (most recent call last)"
    log = f"{title}<ipython-input-3-ab> in <module>\n----> 2 f()\nRuntimeError: CUDA out of memory."
    assert (explain(log).surfaced.cell, explain(log).surfaced.line) == (3, 2)


def test_a_node_that_cannot_be_placed_says_where_it_was_defined():
    report = explain(
        "InvalidArgumentError: Cannot assign a device for operation a/b: node a/b (defined at net.py:7) was "
        "explicitly assigned to /device:GPU:0 but available devices are []"
    )
    assert (report.origin.file, report.origin.line) == ("net.py", 7)


def test_colab_names_a_cells_frame_after_its_line():
    log = "<ipython-input-3-ab> in <cell line: 2>()\n----> 4     f()\n\nRuntimeError: CUDA out of memory."
    assert (explain(log).surfaced.cell, explain(log).surfaced.line) == (3, 4)


def test_a_jupyter_servers_line_is_not_jittors():
    assert explain("Segmentation fault\n[I 10:00:00.123 ServerApp] restarting kernel").framework is None


def test_a_failed_query_is_no_capacity():
    report = explain(f"CUDA_ERROR_OUT_OF_MEMORY; total memory reported: {2**64 - 1}")
    assert (report.kind, report.capacity_bytes) == ("out_of_memory", None)


def test_tensorflows_false_alarm_is_no_failure_and_lends_no_node():
    alarm = (
        "I tensorflow/core/common_runtime/executor.cc:9] (DEBUG INFO) Executor start aborting (this does not "
        "indicate an error and you can ignore this message): INVALID_ARGUMENT: You must feed a value for "
        "placeholder tensor 'Placeholder/_0'\n\t [[{{node Placeholder/_0}}]]\n"
    )
    assert explain(alarm).kind == "none"
    report = explain(f"{alarm}InternalError: No algorithm worked!")
    assert (report.kind, report.op) == ("library_error", None)


def test_jittors_swap_names_the_var_that_found_no_room():
    report = explain(
        "[w 0101 10:00:00.0 60 swap.cc:9] unable to alloc var Var(7:1:2:i0,float16,gate,0)[4,8,]"
    )
    assert (report.framework, report.kind, report.requested_bytes) == ("jittor", "out_of_memory", 64)
