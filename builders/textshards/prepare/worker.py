"""A process of the local pool: answers pickled calls until its driver is done or dead."""

import contextlib
import gc
import os
import pickle
import sys
import threading
import time
import traceback

from textshards import startup


def main(driver: int, replies_to: int, folder: str) -> None:
    threading.Thread(target=_end_with, args=(driver,), daemon=True).start()
    startup.own_process()
    with contextlib.suppress(Exception):  # the first call meets the same fault, and reports it
        _warm_up(folder)
    gc.freeze()
    gc.set_threshold(50_000)  # parsing makes many objects and few cycles
    with contextlib.suppress(EOFError, OSError, pickle.UnpicklingError), open(replies_to, "wb") as replies:
        while True:
            function, item = pickle.load(sys.stdin.buffer)
            try:
                reply: tuple[object, Exception | None] = function(item), None
            except Exception as error:
                error.add_note(f"In a worker:\n{traceback.format_exc()}")
                reply = None, error
            pickle.dump(reply, replies, protocol=5)
            replies.flush()


def _warm_up(folder: str) -> None:
    from textshards.prepare.stages import Work

    work = Work.at(folder)
    if isinstance(work.job.recipe.tokenizer, dict) and work.tokenizer:
        work.tokenizer.encode("")


def _end_with(driver: int) -> None:
    while os.getppid() == driver:
        time.sleep(0.1)
    os._exit(1)


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3])
