"""Prints text that may come from users' files, so that it cannot steer the terminal."""

import sys
from typing import TextIO

from textshards.showing.escapes import visible


def show(value: object = "", file: TextIO | None = None) -> None:
    file = file or sys.stdout
    encoding = file.encoding or "utf-8"
    print(visible(str(value)).encode(encoding, "backslashreplace").decode(encoding), file=file)
