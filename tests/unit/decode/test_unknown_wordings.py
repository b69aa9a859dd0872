"""An error that no template knows is judged by who raised it and by its words, and near misses stay out."""

import pytest

from gpudebug.decode.live import decode_error
from gpudebug.report import Frame
from tests.unit.decode.samples import explain

BANNER = "I tensorflow/core/platform/cpu_feature_guard.cc:9] This binary is optimised\n"
TRAINING = "".join(f"epoch {n} done\n" for n in range(9))


def raised_in(package, error):
    return (
        'Traceback (most recent call last):\n  File "job.py", line 4, in run\n'
        f'  File "/env/site-packages/{package}/core.py", line 9, in call\n{error}\n'
    )


@pytest.mark.parametrize(
    ("line", "kind"),
    [
        ("RuntimeError: the window needs a 3D grid", "shape_mismatch"),
        ("ValueError: the pooling layer expects an even last dimension", "shape_mismatch"),
        ("RuntimeError: offsets should be on the GPU", "device_mismatch"),
        ("RuntimeError: NaN detected in the attention scores", "numerical_error"),
        ("RuntimeError: there is not enough video memory for the tiles", "out_of_memory"),
        ("AssertionError: CUDA is not available on this node", "driver_unavailable"),
        ("RuntimeError: the kernel launch failed in the sampler", "launch_failure"),
        ("RuntimeError: rank mismatch between the gate and its mask", "shape_mismatch"),
        ("RuntimeError: the loss is not finite at step 3", "numerical_error"),
        ("RuntimeError: kernel compilation failed for the sampler", "compile_error"),
    ],
)
def test_words_suggest_a_kind_and_the_report_says_probably(line, kind):
    report = explain(line)
    assert report.kind == kind
    assert "probably" in report.headline


@pytest.mark.parametrize(
    "log",
    [
        "RuntimeError: rank 2 could not read its shard",
        "RuntimeError: dictionary changed size during iteration",
        "ValueError: cannot convert float NaN to integer",
        "ValueError: the model type gpt9 is not supported",
        raised_in("sklearn", "ValueError: Input contains NaN, or a value too large for dtype('float32')."),
        raised_in("torch", "TypeError: forward() takes 2 positional arguments but 3 were given"),
        raised_in("torch", "TypeError: 'NoneType' object is not callable"),
        raised_in("keras", "ValueError: too many values to unpack (expected 2)"),
        raised_in("jax", "TypeError: data type 'wide' not understood"),
        raised_in("torch", "TypeError: mean() received an invalid combination of arguments - got (a=int, )"),
        raised_in("keras", "ValueError: Unknown activation function: swoosh"),
        raised_in("keras", "ValueError: File not found: filepath=best.keras"),
        raised_in("paddle", "ValueError: The directory /data/run does not exist"),
        raised_in("keras", "ValueError: Cannot open file weights.h5"),
    ],
)
def test_an_ordinary_error_stays_ordinary(log):
    assert explain(log).kind == "none"


def test_a_frameworks_refusal_is_explained_in_a_log_and_left_alone_live():
    message = "Invalid momentum value: -2"
    report = explain(raised_in("torch", f"ValueError: {message}"))
    assert (report.framework, report.kind, report.surfaced.line) == ("pytorch", "other", 4)
    stack = (Frame("/env/site-packages/torch/core.py", 9, library="torch"),)
    assert decode_error("ValueError", message, stack, raised_by="pytorch").kind == "none"


def test_a_frozen_application_names_frameworks_from_their_root():
    report = explain(
        '  File "app.py", line 5, in main\n  File "torch\\nn\\modules\\module.py", line 9, in _call_impl\n'
        "RuntimeError: the hook was refused\n"
    )
    assert (report.framework, report.kind, report.surfaced.file) == ("pytorch", "other", "app.py")


def test_a_logged_error_counts_only_where_the_program_stopped():
    logged = BANNER + "E tensorflow/core/runner.cc:7] the feed must have the same shape as its slot\n"
    assert (explain(logged).framework, explain(logged).kind) == ("tensorflow", "shape_mismatch")
    assert explain(logged + TRAINING).kind == "none"
    assert explain(logged.replace("E tensorflow", "W tensorflow")).kind == "none"


def test_a_graph_optimisation_that_was_skipped_is_no_failure():
    line = "E tensorflow/core/grappler/meta_optimizer.cc:9] layout failed: INVALID_ARGUMENT: bad fanin shape"
    assert explain(BANNER + line).kind == "none"


@pytest.mark.parametrize(
    ("check", "kind"), [("slot < limit", "crash"), ("a == b The shapes must be equal", "shape_mismatch")]
)
def test_a_fatal_log_line_ends_the_process(check, kind):
    assert explain(f"step 3: 0%|F0102 03:04:05.678901 77 pool.h:12] Check failed: {check}\n").kind == kind


@pytest.mark.parametrize(
    ("line", "shapes"),
    [
        (
            "ValueError: A `Concatenate` layer requires inputs with matching shapes except for the concat "
            "axis. Got inputs shapes: [(None, 4, 2), (None, 5, 2), (None, 4, 1), (None, 4, 3)]",
            [(None, 4, 2), (None, 5, 2), (None, 4, 1), (None, 4, 3)],
        ),
        (
            "RuntimeError: the gate of shape torch.Size([7]) does not match shape torch.Size([2, 8])",
            [(7,), (2, 8)],
        ),
        (
            'EnforceNotMet: Enforce failed. Expected dim == ctx->GetInputDim("Moment"), but received '
            'dim:6, 3 != ctx->GetInputDim("Moment"):6, 2.',
            [(6, 3), (6, 2)],
        ),
        ("EnforceNotMet: Enforce failed. Expected x_dims[1] == k, but received x_dims[1]:3 != k:2.", []),
    ],
)
def test_shapes_are_read_from_lists_and_comparisons(line, shapes):
    report = explain(line)
    assert report.kind == "shape_mismatch"
    assert [tensor.shape for tensor in (report.op.inputs if report.op else ())] == shapes


def test_caffe2_prints_its_op_and_the_error_number():
    report = explain(
        "RuntimeError: [enforce fail at context_gpu.cu:9] error == cudaSuccess. 2 vs 0. out of memory\n"
        'Error from operator:\ninput: "a" output: "b" name: "" type: "Relu"\n'
    )
    assert (report.kind, report.op.name, report.cuda_error) == ("out_of_memory", "Relu", 2)


def test_an_unsigned_runtime_error_is_pytorchs_unless_another_library_raised_it():
    error = "RuntimeError: the window needs a 3D grid"
    assert explain(error).framework == "pytorch"
    assert explain("RuntimeError: the gate_tensor was already released").framework == "pytorch"
    assert explain(raised_in("meshkit", error)).framework is None


def test_the_frames_of_a_native_stack_are_neither_exceptions_nor_their_words():
    report = explain(
        "paddle.fluid.core.EnforceNotMet: The scope is gone at [/paddle/paddle/fluid/scope.cc:9]\n"
        "0 0x10p paddle::platform::EnforceNotMet::EnforceNotMet(char const*, int) + 4\n"
        "1 0x20p paddle::framework::ExpectedDataType(paddle::framework::Scope const&) + 8\n"
    )
    assert (report.framework, report.kind) == ("paddle", "other")


def test_a_data_type_in_passing_suggests_no_kind():
    error = "InvalidArgumentError: Feature: age (data type: int64) is required but could not be found."
    assert explain(error).kind == "other"


def test_paddle_names_its_op_inside_a_sentence():
    report = explain(
        "ValueError: (InvalidArgument) The 0th element of 'shape' for expand_v2 op must be greater than 0"
    )
    assert report.op.name == "expand_v2"


@pytest.mark.parametrize(
    ("message", "kind"),
    [
        ("the gate expects a floating point input", "dtype_mismatch"),
        ("the gate needs an int64 matrix", "dtype_mismatch"),
        ("the gate of int64 values must have 3 dimensions", "shape_mismatch"),
        ("the gate must be a matrix", "shape_mismatch"),
        ("the gate cannot reuse float32[4,4]", "other"),
        ("the name must not be too long", "other"),
    ],
)
def test_a_dtypes_name_counts_unless_it_only_describes_an_operand(message, kind):
    assert explain(raised_in("jax", f"ValueError: {message}")).kind == kind


@pytest.mark.parametrize(
    ("kernels", "kind"),
    [
        ("device='CPU'; T in [DT_FLOAT]\n  device='XLA_CPU'; T in [DT_HALF]", "dtype_mismatch"),
        ("device='CPU'; T in [DT_FLOAT]\n  device='CPU'; Tidx in [DT_INT32]; T in [DT_HALF]", "other"),
        ("device='GPU'; T in [DT_FLOAT]", "other"),
    ],
)
def test_a_missing_kernel_is_about_the_dtype_only_if_the_host_has_others(kernels, kind):
    report = explain(
        "NotFoundError: Could not find device for node: {{node Gate}} = Gate[T=DT_HALF, Tidx=DT_INT32]\n"
        f"All kernels registered for op Gate:\n  {kernels}\n [Op:Gate]"
    )
    assert (report.framework, report.kind) == ("tensorflow", kind)


def test_a_message_is_read_above_its_creation_stack_too():
    report = explain(
        "InvalidArgumentError: the gate's dimensions do not match\n [[node gate]]\n\n"
        "Original stack trace for 'gate':\n  File \"net.py\", line 7, in build\n    gate(x)\n"
    )
    assert (report.kind, report.origin.line) == ("shape_mismatch", 7)
