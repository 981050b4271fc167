"""Files and folders, local or remote. Local paths bypass epath, which is slow to import and to call."""

import io
import os
import stat
from collections.abc import Iterator
from typing import IO, Any

from textshards.errors import InputError


def is_remote(path: str) -> bool:
    return "://" in path


def _remote(path: str) -> Any:
    from etils import epath

    return epath.Path(path)


def exists(path: str) -> bool:
    return _remote(path).exists() if is_remote(path) else os.path.exists(path)


def is_folder(path: str) -> bool:
    return _remote(path).is_dir() if is_remote(path) else os.path.isdir(path)


def size(path: str) -> int:
    return _remote(path).stat().length if is_remote(path) else os.path.getsize(path)


def open_file(path: str, name: str) -> IO[bytes]:
    """Opens a file for reading and seeking. `name` is for messages."""
    try:
        if not is_remote(path):
            if not stat.S_ISREG(os.stat(path).st_mode):
                raise InputError(
                    "it is a pipe or a device, but inputs are read twice; save it as a file", name
                )
            return open(path, "rb")
        if not exists(path):
            raise InputError("there is no such file", name)
        return io.BufferedReader(_RemoteFile(path), 1 << 20)
    except OSError as error:
        raise InputError(f"it cannot be read: {error.strerror or error}", name) from None


def walk(folder: str, depth: int | None = None, _above: tuple[str, ...] = ()) -> Iterator[tuple[str, bool]]:
    """Yields (relative path, whether it is a folder) for `depth` levels, in the order of sorted paths.

    Hidden folders are not entered. Links are followed, unless they lead back to a folder above.
    """
    real = folder if is_remote(folder) else os.path.realpath(folder)
    if real in _above:
        return
    for entry in sorted(_list(folder)):
        name = entry.removesuffix("/")
        yield name, name != entry
        if name != entry and depth != 1 and not name.startswith("."):
            below = walk(f"{folder.rstrip('/')}/{name}", depth and depth - 1, (*_above, real))
            yield from ((entry + path, inner) for path, inner in below)


def _list(folder: str) -> list[str]:
    """The names in a folder, with "/" after those of folders."""
    if is_remote(folder):
        _, folders, files = next(_remote(folder).walk(), ("", [], []))
        return [name.rstrip("/") + "/" for name in folders] + [name for name in files if name]
    try:
        with os.scandir(folder) as entries:
            return [entry.name + "/" * entry.is_dir() for entry in entries]
    except OSError as error:
        raise InputError(f"it cannot be listed: {error.strerror}", folder) from None


class _RemoteFile(io.RawIOBase):
    """Gives epath's file objects, which differ by backend, the whole interface that zipfile and Arrow use."""

    def __init__(self, path: str) -> None:
        self._size = size(path)
        self._file = _remote(path).open("rb")

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._file.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def seek(self, offset: int, whence: int = 0) -> int:
        position = max(0, offset + (0, self._file.tell(), self._size)[whence])
        self._file.seek(position)
        return position

    def close(self) -> None:
        if hasattr(self, "_file"):
            self._file.close()
        super().close()
