"""Glob patterns over paths with "/": `*`, `?` and `[a-z]` within a name, `**` across names, and `{a,b}`."""

import re
from collections.abc import Callable

_WILDCARD = re.compile(r"[*?\[]")
_BRACES = re.compile(r"\{([^{}]*,[^{}]*)\}")
_TOKEN = re.compile(r"(?<![^/])\*\*/|\*+|\?|\[!?+.[^\]]*\]|.", re.DOTALL)


def has_wildcard(pattern: str) -> bool:
    return bool(_WILDCARD.search(pattern))


def split_commas(text: str) -> list[str]:
    """Splits at the commas that are outside braces."""
    parts, depth = [""], 0
    for char in text:
        depth = max(0, depth + (char == "{") - (char == "}"))
        if char == "," and not depth:
            parts.append("")
        else:
            parts[-1] += char
    return parts


def alternatives(pattern: str) -> list[str]:
    """The patterns without braces that `pattern` stands for."""
    group = _BRACES.search(pattern)
    if not group:
        return [pattern]
    before, after = pattern[: group.start()], pattern[group.end() :]
    found = (alternatives(before + choice + after) for choice in group[1].split(","))
    return list(dict.fromkeys(each for some in found for each in some))


def matcher(pattern: str) -> Callable[[str], object]:
    """A test of whole paths. "" matches all; a last name without `*` also matches what lies below it."""
    choices = [re.escape(pattern)]
    for choice in alternatives(pattern):
        choice = choice.removeprefix("./").rstrip("/")
        below = "" if "*" in choice.rpartition("/")[2] else "(?:/.*)?"
        choices.append("".join(map(_translate, _TOKEN.findall(choice))) + below if choice else ".*")
    return re.compile("|".join(choices), re.DOTALL).fullmatch


def _translate(token: str) -> str:
    if token == "**/":
        return "(?:.*/)?"
    if token[0] == "*":
        return "[^/]*" if token == "*" else ".*"
    if token == "?":
        return "[^/]"
    if len(token) == 1:
        return re.escape(token)
    inside = token[1:-1].removeprefix("!")
    spans = re.findall(r"(.)(?:-(.))?", inside, re.DOTALL)
    members = "".join(f"{re.escape(a)}-{re.escape(max(a, b))}" for a, b in spans)
    return f"[^/{members}]" if token[1] == "!" else f"[{members}]"
