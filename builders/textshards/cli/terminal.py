"""Prints text that may come from users' files, so that it cannot steer the terminal."""

import re
import sys
from typing import TextIO

# Control characters but tab and line feed, and those that reorder text.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def visible(text: str) -> str:
    return _UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def show(value: object = "", file: TextIO | None = None) -> None:
    file = file or sys.stdout
    encoding = file.encoding or "utf-8"
    print(visible(str(value)).encode(encoding, "backslashreplace").decode(encoding), file=file)
