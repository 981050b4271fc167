"""Span prediction over long documents, in overlapping blocks that the loader packs by question."""

from textshards.tasks.spans.task import Spans

__all__ = ["Spans"]
