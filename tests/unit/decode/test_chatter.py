"""A whole log holds more than its failure, and the rest must not change the report."""

import subprocess
import sys

import pytest

from tests.unit.decode.forms import TEXT_FORMS
from tests.unit.decode.samples import SAMPLES, explain

TRAINING = "".join(f"epoch {n}: loss 0.{n}\n" for n in range(9))
SEGFAULT = "Segmentation fault (core dumped)\n"


def traceback(file, error):
    return f'Traceback (most recent call last):\n  File "{file}", line 9, in go\n{error}\n'


CAUGHT = traceback(
    "/env/site-packages/tracker/poll.py", "AttributeError: 'Pool' object has no attribute 'id'"
)
DROPPED = "Exception ignored in: <function Loader.__del__ at 0x7f00>\n" + traceback(
    "/env/site-packages/torch/utils/data/dataloader.py", "AssertionError: the worker is gone"
)
AT_THE_START = {
    "caught exception": CAUGHT,
    "dropped exception": DROPPED,
    "warning that quotes an error": (
        "/env/site-packages/pictures/io.py:13: UserWarning: no fast decoder: libtorch_cuda.so: cannot open "
        "shared object file: No such file or directory\n  warn(reason)\n"
    ),
    "allocator's retry": (
        "W bfc_allocator.cc:9] Allocator (GPU_0_bfc) ran out of memory trying to allocate 7.77GiB with "
        "freed_by_count=0. The caller indicates that this is not a failure\n"
    ),
}
FAILURES = [name for name, log in SAMPLES.items() if explain(log).kind != "none"]


def gist(report):
    places = [frame and (frame.file, frame.line) for frame in (report.surfaced, report.origin)]
    return report.framework, report.kind, report.requested_bytes, report.error_type, places


@pytest.mark.parametrize("chatter", AT_THE_START)
@pytest.mark.parametrize("name", FAILURES)
def test_what_the_program_outlived_changes_nothing(name, chatter):
    assert gist(explain(AT_THE_START[chatter] + TRAINING + SAMPLES[name])) == gist(explain(SAMPLES[name]))


@pytest.mark.parametrize("name", SAMPLES)
def test_an_exception_dropped_at_exit_changes_nothing(name):
    assert gist(explain(SAMPLES[name] + DROPPED)) == gist(explain(SAMPLES[name]))


def test_a_crash_is_an_exceptions_aftermath_unless_work_went_on_between_them():
    assert explain(CAUGHT + TRAINING + SEGFAULT).kind == "crash"
    assert explain(CAUGHT + "shutting down\n" * 9 + SEGFAULT).kind == "none"
    assert explain(CAUGHT + TRAINING).error_type == "AttributeError"


@pytest.mark.parametrize("form", TEXT_FORMS.values(), ids=list(TEXT_FORMS))
def test_an_outlived_exception_is_known_in_every_form(form):
    assert explain(form(CAUGHT + TRAINING + SEGFAULT)).kind == "crash"
    assert explain(form(SAMPLES["harmless_then_key_error"] + DROPPED)).kind == "none"


@pytest.mark.parametrize("counts", ["epoch 2, step 40, loss 7", "batch 1, batch 2, batch 3"])
def test_a_message_that_says_how_far_the_job_came_is_no_sign_of_life(counts):
    assert explain(traceback("job.py", f"KeyError: '{counts}'") + SEGFAULT).kind == "none"


def test_a_dropped_exception_without_frames_takes_no_later_traceback_with_it():
    dropped = "Exception ignored in: <_io.TextIOWrapper name='<stdout>'>\nBrokenPipeError: [Errno 32]\n"
    assert explain(dropped + CAUGHT + SEGFAULT).error_type == "AttributeError"


def test_a_known_failure_counts_even_where_python_dropped_it():
    dropped = DROPPED.replace("AssertionError: the worker is gone", "RuntimeError: CUDA error: out of memory")
    assert explain(dropped + CAUGHT).kind == "out_of_memory"


@pytest.mark.parametrize(
    "slip",
    [
        "class Loader:\n    def __del__(self): raise KeyError('gone')\nLoader()",
        "import logging; logging.error('%d', 'text')",
    ],
)
def test_a_real_dropped_exception_hides_no_crash(slip, tmp_path):
    command = [sys.executable, "-I", "-c", slip]
    printed = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stderr
    assert "Traceback" in printed
    assert explain(printed + SEGFAULT).kind == "crash"


@pytest.mark.parametrize("form", TEXT_FORMS.values(), ids=list(TEXT_FORMS))
def test_a_warning_reaches_to_its_echo_and_no_further(form):
    reason = "libc10_cuda.so: cannot open shared object file: No such file or directory"
    heading = "audio.py:9: UserWarning: The backend was not loaded:\n"
    assert explain(form(f"{heading}{reason}\n  warnings.warn(text)\n{SEGFAULT}")).kind == "crash"
    failed = f"{heading}ImportError: {reason}\n{heading}  warnings.warn(text)\n{SEGFAULT}"
    assert explain(failed).kind == "build_mismatch"


def test_the_echo_of_a_warning_hides_no_error_after_it():
    warning = "Failed to load image Python extension: "
    report = explain(
        f"io.py:13: UserWarning: {warning}/env/image.so: undefined symbol: _ZN3c101aEv\n"
        f'  warn(f"{warning}{{e}}")\nImportError: /env/gate.so: undefined symbol: _ZN3c101bEv\n'
    )
    assert (report.kind, report.error_type) == ("build_mismatch", "ImportError")
    assert "gate.so" in report.findings[0].evidence[0]


def test_a_harmless_request_is_not_the_one_that_failed():
    report = explain(AT_THE_START["allocator's retry"] + "RuntimeError: CUDA error: out of memory")
    assert (report.kind, report.requested_bytes) == ("out_of_memory", None)


@pytest.mark.parametrize("script", ["/env/bin/accelerate", r"C:\env\Scripts\accelerate.exe\__main__.py"])
def test_a_launchers_script_is_not_where_its_worker_died(script):
    error = "subprocess.CalledProcessError: Command '['python', 'job.py']' died with <Signals.SIGSEGV: 11>."
    report = explain(SEGFAULT + traceback(script, error))
    assert (report.kind, report.surfaced) == ("crash", None)


@pytest.mark.parametrize(
    "sequel",
    [
        "torch.distributed.elastic.multiprocessing.errors.ChildFailedError:\njob.py FAILED\n",
        "Watchdog caught collective operation timeout\nfailed (exitcode: -6) local_rank: 0\n",
        "SystemError: (Fatal) Blocking queue is killed because the data reader raises an exception.\n",
    ],
)
def test_other_processes_may_work_on_after_the_exception_that_ends_the_job(sequel):
    report = explain(CAUGHT + TRAINING + sequel)
    assert (report.kind, report.error_type) == (explain(CAUGHT + sequel).kind, "AttributeError")


@pytest.mark.parametrize(
    "banner",
    [
        "I tensorflow/core/platform/cpu_feature_guard.cc:9] This TensorFlow binary is optimized for AVX\n",
        "E external/local_xla/xla/stream_executor/cuda/cuda_fft.cc:9] Unable to register cuFFT factory\n",
        "I tensorflow/stream_executor/dso_loader.cc:9] Successfully opened dynamic library libcudart.so\n",
    ],
)
def test_importing_tensorflow_names_it_only_where_nothing_else_could_have_failed(banner):
    assert explain(banner + "RuntimeError: the window needs a 3D grid").framework == "pytorch"
    assert explain(banner + SEGFAULT + "#0 0x7f001000 in at::native::gate()").framework == "pytorch"
    assert explain(banner + "RuntimeError: INTERNAL: CUDA_ERROR_ILLEGAL_ADDRESS").framework == "jax"
    assert explain(banner + SEGFAULT).framework == "tensorflow"
