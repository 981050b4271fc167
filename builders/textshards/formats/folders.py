"""Texts as `<label>/<file>.txt`, in a folder or an archive."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, groupby, islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from textshards.errors import InputError, OptionError
from textshards.formats import columns, lines, sources, streams
from textshards.formats.base import PIECE_BYTES, Format, Member, Source
from textshards.formats.fields import TEXT_FIELDS, Columns
from textshards.formats.table import FORMATS, Table
from textshards.tally import Tally

FOLDER_FORMATS = ("folders", "unlabelled_folders")

_TEXT = re.compile(r"(?!\.|(?:readme|licen[sc]e)\.txt\Z).*\.txt(?:\.gz)?\Z", re.IGNORECASE | re.DOTALL)
_TABLE = re.compile(r"\.(?:csv|tsv|jsonl?|ndjson|parquet)(?:\.gz)?\Z", re.IGNORECASE)
_SPLIT = re.compile("train(ing)?|dev|val(id(ation)?)?|test(ing)?", re.IGNORECASE)
# How many members `text_format` looks at.
_SAMPLED_MEMBERS = 2000


class Piece(NamedTuple):
    names: list[str]
    paths: list[str]
    texts: list[bytes]
    strays: list[str]  # the names of files that are no texts


class LabelFolders:
    """Reads each .txt file as one example: `id` is its path, `label` its folder's name, `text` its content.

    `depth` is the number of folders above a text; files higher up are strays. If None, any depth will do.
    `parse` returns a table like that of `Table`, with `line` 0.
    """

    def __init__(self, labelled: bool = True, *, depth: int | None = None) -> None:
        self.labelled = labelled
        self.depth = depth

    def cut(self, members: Iterator[Member]) -> Iterator[Piece]:
        least_depth = max(self.depth or 0, self.labelled)
        piece, size = Piece([], [], [], []), 0
        for name, path, open_member in members:
            if _is_text(path) and path.count("/") >= least_depth:
                text = streams.read_whole(open_member(), name)
                piece.names.append(name)
                piece.paths.append(path)
                piece.texts.append(text)
                size += len(text)
            else:
                piece.strays.append(name)
            size += len(name)
            if size >= PIECE_BYTES:
                yield piece
                piece, size = Piece([], [], [], []), 0
        if size:
            yield piece

    def parse(self, piece: Piece, tally: Tally) -> pa.Table:
        tally.add("noted", "files passed over, as they are no .txt files in a label's folder", piece.strays)
        names, paths, texts = [], [], []
        for name, path, text in zip(piece.names, piece.paths, piece.texts, strict=True):
            if self.labelled and self.depth is not None and path.count("/") > self.depth:
                cause = "it lies deeper than the other texts, so its label is unclear"
                tally.reject("a text below its label's folder", InputError(cause, name))
                continue
            if self.labelled and path.rsplit("/", 2)[-2] == "unsup":
                tally.add("skipped", "texts in the folder 'unsup', which have no label", [name])
                continue
            try:
                if not text.isascii() or b"\0" in text:
                    text = lines.check_start(text, name)
                    lines.decode(text, name)
            except InputError as error:
                tally.reject("not UTF-8", error)
                continue
            names.append(name)
            paths.append(path if path.isascii() else path.encode(errors="backslashreplace").decode())
            texts.append(text)
        values = {"id": columns.strings(paths), "text": columns.utf8_strings(texts)}
        if self.labelled:
            values["label"] = columns.strings([path.rsplit("/", 2)[-2] for path in paths])
        return columns.placed(values, names, np.zeros(len(names), np.int64))


def _is_text(path: str) -> bool:
    return bool(_TEXT.match(path, path.rfind("/") + 1))


def text_format(source: Source, *, columns: Columns | None = None, format: str | None = None) -> Format:
    """The reader of a source of single texts: a table, or label folders. Looks at the source if need be."""
    if format is not None and format not in (*FORMATS, *FOLDER_FORMATS):
        raise OptionError(f"format must be one of {', '.join((*FORMATS, *FOLDER_FORMATS))}; got {format!r}")
    if columns and format in FOLDER_FORMATS:
        raise OptionError(f"columns are for tables, not for format={format!r}")
    if columns or format in FORMATS:
        return Table(TEXT_FIELDS, columns=columns, format=format)
    name = source.name or source.path
    unseen = (member.path for member in sources.members(source))
    paths = list(islice(unseen, _SAMPLED_MEMBERS))
    depths = Counter(path.count("/") for path in paths if _is_text(path))
    tables = sum(bool(_TABLE.search(path)) for path in paths)
    if format is None and (len(paths) == 1 or tables >= max(1, depths.total())):
        return Table(TEXT_FIELDS)
    if not depths:
        raise InputError(f"it holds no .txt files, but such as {paths[0]!r}; for tables, pass format=", name)
    if format == "unlabelled_folders":
        return LabelFolders(labelled=False)
    depth = max(depths, key=lambda depth: (depths[depth], depth))
    folders: Iterator[list[str]] = (
        path.split("/")[:-1] for path in chain(paths, unseen) if path.count("/") == depth and _is_text(path)
    )
    first = next(folders)
    # The other members are listed only as far as the question needs.
    if format is None and not source.member and depth > 1 and _SPLIT.fullmatch(first[-2]):
        seen = [first, *(key for key, _ in groupby(folders))]
        if other := next(
            (each for each in seen if each[-2] != first[-2] and _SPLIT.fullmatch(each[-2])), None
        ):
            raise InputError(
                f"it holds the splits {first[-2]!r} and {other[-2]!r}, which would be mixed; "
                f"name one, as in '{name}::{'/'.join(first[:-1])}'",
                name,
            )
        folders = iter(seen)
    if not depth or (format is None and all(each[-1] == first[-1] for each in folders)):
        raise InputError(
            "its .txt files are not in two or more label folders. Name the folder above those, or pass "
            "format='unlabelled_folders' for texts without labels, or format='tsv' if they are tables",
            name,
        )
    return LabelFolders(depth=depth)
