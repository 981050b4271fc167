"""Makes the characters visible with which a user's text could steer a terminal or reorder a page."""

import re

# Control characters but tab and line feed, those that reorder text, and stray bytes of file names.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def visible(text: str) -> str:
    return _UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)
