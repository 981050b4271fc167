"""The text inside TREC's SGML and the HTML that it wraps. Neither is well-formed enough for a parser."""

import html
import re

# No part may hold "<", so that the time is linear even where a tag is never closed.
TAG = r"<(/?)([A-Za-z][\w:.-]*+)((?:[\s/][^<>]*+)?)>"

_TAGS = re.compile(r"<[/!?]?[A-Za-z][^<>]*+>")
_HIDDEN = re.compile(r"<(?:!--|(script|style|dochdr|docno|docoldno|docid)\b[^<>]*+>)", re.IGNORECASE)
_ENTITY = re.compile(r"&#?\w{1,32};")
# The Federal Register's own. HTML has no "hyph", and means a visible sign by "blank".
_TREC_ENTITIES = {"&hyph;": "-", "&blank;": " "}


def unescape(text: str) -> str:
    """Only entities with their semicolon are replaced: `R&D` and `a&copy` stay."""
    return _ENTITY.sub(lambda found: _TREC_ENTITIES.get(found[0]) or html.unescape(found[0]), text)


def plain(markup: str) -> str:
    """Text without tags, comments, scripts, styles, a document's numbers, and the headers of a crawl."""
    parts, position, unclosed = [], 0, set()
    while opening := _HIDDEN.search(markup, position):
        parts.append(markup[position : opening.start()])
        closer = rf"</{opening[1].lower()}\s*>" if opening[1] else "-->"
        closing = closer not in unclosed and re.compile(closer, re.IGNORECASE).search(markup, opening.end())
        if not closing:
            unclosed.add(closer)
        position = (closing or opening).end()
    return unescape(_TAGS.sub(" ", " ".join([*parts, markup[position:]])))
