"""The file operations that prepared data needs, alike on disk and in buckets. Paths are strings."""

import contextlib
import os
import uuid
from collections.abc import Iterator
from typing import IO

from etils import epath

PathLike = str | os.PathLike[str]


def is_remote(path: str) -> bool:
    return "://" in path


def absolute(path: PathLike) -> str:
    text = os.fspath(path)
    return text.rstrip("/") if is_remote(text) else os.path.abspath(os.path.expanduser(text))


def exists(path: str) -> bool:
    return epath.Path(path).exists()


def is_folder(path: str) -> bool:
    return epath.Path(path).is_dir()


def size(path: str) -> int:
    return epath.Path(path).stat().length


def names_in(folder: str) -> list[str]:
    return sorted(child.name for child in epath.Path(folder).iterdir()) if is_folder(folder) else []


def open_to_read(path: str) -> IO[bytes]:
    return epath.Path(path).open("rb")


def read(path: str) -> bytes:
    return epath.Path(path).read_bytes()


def read_into(path: str, buffer: memoryview) -> None:
    """Fills `buffer` from a file of the same size."""
    if is_remote(path):
        buffer[:] = read(path)
    else:
        with open(path, "rb") as file:
            file.readinto(buffer)


def write(path: str, data: bytes | memoryview) -> None:
    """Writes a file whole or not at all, and creates its folder."""
    with _creating(path) as target, epath.Path(target).open("wb") as file:
        file.write(bytes(data) if is_remote(path) else data)


def move(source: str, target: str) -> None:
    """Replaces `target` in one step. Both paths are on the same file system."""
    epath.Path(target).parent.mkdir(parents=True, exist_ok=True)
    epath.Path(source).replace(target)


def remove(path: str) -> None:
    """Removes a file or a folder, if it is there."""
    with contextlib.suppress(FileNotFoundError):
        if is_folder(path):
            epath.Path(path).rmtree()
        else:
            epath.Path(path).unlink()


@contextlib.contextmanager
def _creating(path: str) -> Iterator[str]:
    if is_remote(path):  # an object appears only when its upload is complete
        yield path
        return
    folder, name = os.path.split(path)
    os.makedirs(folder, exist_ok=True)
    temporary = f"{folder}/.{uuid.uuid4().hex}.{name}"
    try:
        yield temporary
        os.replace(temporary, path)
    finally:
        remove(temporary)
