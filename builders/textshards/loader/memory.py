"""How the loader deals with the allocator."""

import contextlib
import mmap

import numpy as np


def keep_freed(size: int) -> None:
    """Has glibc keep about twice so many freed bytes, as it does once it has seen such a block freed.

    Faulting each batch's pages in anew would take three times as long as filling them.
    """
    np.empty(min(size, 31 << 20), np.uint8)  # from 32 MiB on, glibc takes no notice


def pages(size: int) -> np.ndarray:
    """Memory that goes back to the system when it is dropped; malloc would keep old windows."""
    mapped = mmap.mmap(-1, size, access=mmap.ACCESS_COPY)
    with contextlib.suppress(AttributeError, OSError):  # huge pages speed up random access, where they exist
        mapped.madvise(mmap.MADV_HUGEPAGE)
    return np.frombuffer(mapped, np.uint8)
