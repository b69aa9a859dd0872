"""A process that died, in the words of the C library, the shell, launchers and schedulers."""

from __future__ import annotations

from gpudebug.decode.dialect import Wordings

# Linux's numbers, whatever the machine that reads the log. SIGTERM and SIGINT are left out: launchers send
# them to the ranks that did nothing wrong.
_SIGNALS = {
    "crash": {"SIGILL": 4, "SIGABRT": 6, "SIGFPE": 8, "SIGSEGV": 11},
    "bus_error": {"SIGBUS": 7},
    "killed": {"SIGKILL": 9},
}
# Windows ends a crashed process with an NTSTATUS, which launchers print signed or unsigned: an access
# violation, an illegal instruction, a division by zero, a stack overflow, a corrupt heap, an abort.
_WINDOWS_FAULTS = (0xC0000005, 0xC000001D, 0xC0000094, 0xC00000FD, 0xC0000374, 0xC0000409)
_FAULT_EXITS = tuple(
    f"{words} {code}"
    for words in ("exit code", "exitcode:")
    for fault in _WINDOWS_FAULTS
    for code in (fault, fault - 2**32)
)
_CORRUPT_MEMORY = (
    "*** Error in {}': {}: 0x",
    "*** glibc detected ***",
    "*** stack smashing detected ***",
    "*** buffer overflow detected ***",
    "double free or corruption",
    "corrupted size vs. prev_size",
    "corrupted double-linked list",
    "double linked list corrupted",
    *(
        f"{call}(): invalid {what}"
        for call in ("free", "alloc")
        for what in ("pointer", "size", "next size", "old size")
    ),
    "free(): corrupted",
    "free(): double free",
    "malloc(): corrupted",
    "malloc(): memory corruption",
    "malloc(): unaligned",
    "malloc(): mismatching",
    "malloc_consolidate():",
    "_chunk(): invalid pointer",
    "malloc: *** error for object",
    "ERROR: AddressSanitizer:",
    "exception: access violation",
    # Visual Studio's debugger says the rest in the user's language.
    ": 0xC0000005:",
)


def _by_signal(cause: str) -> tuple[str, ...]:
    return tuple(
        template
        for name, number in _SIGNALS[cause].items()
        for template in (
            f"Signals.{name}",
            f"signal {name}",
            f"({name})",
            f"*** {name}",
            f"signal {number}: {name}",
            f"failed (exitcode: -{number})",
            f"exited on signal {number} (",
            f"KILLED BY SIGNAL: {number} (",
            f"EXIT STRING: {{}}(signal {number})",
            f"] code -{number} log",
            f"exits with return code = -{number}",
            f"finished with exit code {128 + number}",
        )
    )


WORDINGS: Wordings = {
    "crash": (
        *_by_signal("crash"),
        *_FAULT_EXITS,
        *_CORRUPT_MEMORY,
        "*** Check failure stack trace",
        "F external/{}:{n}]",
        "Illegal instruction (core dumped)",
        "*** Process received signal ***",
        "*** Aborted at {n} (unix time)",
        "Segmentation fault",
        "segfault at {word} ip {word} sp",
        "(core dumped)",
        "Fatal Python error:",
        "Windows fatal exception:",
        "terminate called after throwing",
        "terminate called without an active exception",
        "Abort trap: 6",
        "段错误",
        "核心已转储",
    ),
    "bus_error": (
        *_by_signal("bus_error"),
        "Bus error (core dumped)",
        "Fatal Python error: Bus error",
        "srun: error: {}: Bus error",
    ),
    "killed": (*_by_signal("killed"), "signal 9 (Killed)"),
    "oom_killed": (
        "Detected {n} oom-kill event",
        "Detected {n} oom_kill event",
        "srun: error: {}: Out Of Memory",
        "Out of memory: Killed process {n}",
        "Out of memory: Kill process {n}",
    ),
}
