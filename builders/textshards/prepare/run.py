"""Runs a job from the user's machine: sets up its work folder, chooses the runner, and cleans up."""

import contextlib
import os
import uuid
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from textshards import files
from textshards.errors import DataError, OptionError
from textshards.prepare import pool
from textshards.prepare.job import Job
from textshards.prepare.work import Work

BeamOptions = Sequence[str] | Any  # flags, or PipelineOptions

BYTES_PER_WORKER = 2 << 20  # less input than this is done before another process has started
MAX_DEFAULT_WORKERS = 32


def run(
    job: Job,
    *,
    input_bytes: int,
    workers: int | None = None,
    beam_options: BeamOptions | None = None,
    beam_runner: Any = None,
) -> None:
    """Prepares and installs the job's dataset: locally, unless Beam's options name a runner."""
    if workers is not None and workers < 1:
        raise OptionError(f"workers must be at least 1; got {workers}.")
    options = _options(beam_options) if beam_options else None
    with work_folder(job) as folder:
        if beam_runner or (options and options.get_all_options()["runner"]):
            _run_on_runner(folder, beam_runner, options or _options([]))
            return
        cores = os.process_cpu_count() if hasattr(os, "process_cpu_count") else os.cpu_count()
        if workers is None and options and (asked := options.get_all_options()["direct_num_workers"]) != 1:
            workers = asked or cores
        workers = workers or min(cores or 1, input_bytes // BYTES_PER_WORKER + 1, MAX_DEFAULT_WORKERS)
        with pool.local_pool(folder, workers):
            _run_locally(folder)


@contextlib.contextmanager
def work_folder(job: Job) -> Iterator[str]:
    parent = f"{job.dataset_folder}/.incomplete"
    folder = f"{parent}/{uuid.uuid4().hex}"
    try:
        try:
            Work(folder).save("job", job)
        except OSError as error:
            raise DataError(f"Cannot write to {job.data_dir}: {error}") from None
        yield folder
    finally:
        Work.release()
        files.remove(folder)
        with contextlib.suppress(OSError):
            os.rmdir(parent)
            os.rmdir(job.dataset_folder)  # if a first build failed


def _run_locally(folder: str) -> None:
    # Not DirectRunner, which first tries to download Prism.
    from apache_beam.runners.portability.fn_api_runner import FnApiRunner

    _pipeline(folder, FnApiRunner(), _options([]), local=True)()
    if error := pool.outcomes.pop(folder):
        raise error


def _run_on_runner(folder: str, runner: Any, options: Any) -> None:
    from textshards.prepare.pipeline import OUTCOME

    try:
        _pipeline(folder, runner, options, local=False)()
    finally:
        if files.exists(f"{folder}/{OUTCOME}") and (error := Work(folder).load(OUTCOME)):
            raise error from None
    if not files.exists(f"{folder}/{OUTCOME}"):
        raise DataError("The Beam job ended without preparing the dataset.")


def _pipeline(folder: str, runner: Any, options: Any, *, local: bool) -> Callable[[], Any]:
    import apache_beam as beam

    from textshards.prepare.pipeline import RunStages

    pipeline = beam.Pipeline(runner, options)
    _ = pipeline | "Prepare" >> RunStages(folder, local=local)
    return lambda: pipeline.run().wait_until_finish()


def _options(given: BeamOptions) -> Any:
    from apache_beam.options.pipeline_options import PipelineOptions

    return given if isinstance(given, PipelineOptions) else PipelineOptions(list(given))
