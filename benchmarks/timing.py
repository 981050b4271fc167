"""Times whole processes, with the peak memory of all their descendants."""

import contextlib
import os
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import psutil


class Run(NamedTuple):
    seconds: float
    memory: int  # bytes
    stopped: bool  # at the limit, so that both figures are lower bounds
    output: str


def run(command: Sequence[Any], *, limit: float | None = None, env: Mapping[str, str] | None = None) -> Run:
    """Raises RuntimeError if the command fails."""
    words, peak, ended = list(map(str, command)), 0, threading.Event()
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        began = time.perf_counter()
        process = subprocess.Popen(
            words, stdout=output, stderr=errors, env={**os.environ, **(env or {})}, start_new_session=True
        )

        def stop() -> None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)

        def watch() -> None:
            nonlocal peak
            pause = 0.2
            while not ended.wait(pause):
                before = time.thread_time()
                peak = max(peak, tree_memory(process.pid))
                pause = max(0.2, 40 * (time.thread_time() - before))  # at most a fortieth of a core
                if limit and time.perf_counter() - began > limit:
                    stop()

        threading.Thread(target=watch, daemon=True).start()
        try:
            status = process.wait()
            seconds = time.perf_counter() - began
        finally:
            ended.set()
            stop()
        output.seek(0)
        errors.seek(0)
        stopped = bool(status and limit and seconds > limit)
        if status and not stopped:
            raise RuntimeError(f"{' '.join(words)} ended with status {status}:\n{errors.read()[-2500:]}")
        return Run(seconds, peak, stopped, output.read())


def tree_memory(pid: int) -> int:
    """Proportional set sizes where the system has them, so that pages shared after a fork count once."""
    total = 0
    with contextlib.suppress(psutil.Error):
        root = psutil.Process(pid)
        for process in (root, *root.children(recursive=True)):
            with contextlib.suppress(psutil.Error):
                memory = process.memory_full_info()
                total += getattr(memory, "pss", memory.rss)
    return total
