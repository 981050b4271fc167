"""Corpora as declarations: the catalogue's dataset.toml files, and users' own."""

import functools
import tomllib
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from textshards import tasks
from textshards.errors import InputError

_PACKAGE = Path(__file__).parent
# A wheel has datasets/ and checksums/ inside the package; a checkout has them at its top.
ROOT = _PACKAGE if (_PACKAGE / "checksums").is_dir() else _PACKAGE.parent.parent


class Variant(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """One way to build a corpus: what a config declares, or what a caller of `build` asks for."""

    description: str = ""
    tokenizer: str | None = None  # None: the task's default
    tokenizer_sha256: str | None = None
    splits: dict[str, Any] = {}
    options: dict[str, Any] = {}

    def updated(self, other: "Variant") -> "Variant":
        """Options are merged; the rest is replaced where `other` has it."""
        renamed = self.tokenizer is not None and other.tokenizer not in (None, self.tokenizer)
        return Variant(
            description=other.description or self.description,
            tokenizer=other.tokenizer or self.tokenizer,
            tokenizer_sha256=other.tokenizer_sha256 or (None if renamed else self.tokenizer_sha256),
            splits=other.splits or self.splits,
            # A size belongs to the tokenizer that it was declared with.
            options={k: v for k, v in self.options.items() if not (renamed and k == "vocab_size")}
            | other.options,
        )


class _TaskTable(Variant, frozen=True, kw_only=True, forbid_unknown_fields=True):
    configs: dict[str, Variant] = {}


class Corpus(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    description: str = ""
    homepage: str = ""
    citation: str = ""
    licence: str = ""
    downloads: dict[str, str | list[str]] = {}
    manual: dict[str, str] = {}
    manual_instructions: str = ""


class Entry(NamedTuple):
    """One corpus for one task: a TFDS name."""

    name: str
    task: str
    corpus: Corpus
    configs: dict[str, Variant]  # the first is the default
    folder: Path  # what the paths in the declaration are relative to
    checksums: Path | None = None
    listed: bool = False  # in the catalogue, where a config's plain name always means the official data

    @property
    def default_config(self) -> str:
        return next(iter(self.configs))


@functools.cache
def entries() -> dict[str, Entry]:
    return {
        entry.name: entry._replace(checksums=ROOT / "checksums" / f"{path.parent.name}.tsv", listed=True)
        for path in sorted(ROOT.glob("datasets/*/dataset.toml"))
        for entry in read_declaration(path)
    }


def samples() -> dict[str, Path]:
    """The declarations that the demo builds, by task."""
    found = {task: ROOT / "datasets" / "samples" / task / "dataset.toml" for task in tasks.NAMES}
    return {task: path for task, path in found.items() if path.exists()}


def read_declaration(path: Path) -> list[Entry]:
    """The entries of a dataset.toml, named after its folder. Its checksums.tsv lies beside it."""
    try:
        content = tomllib.loads(path.read_text("utf-8-sig"))
        tables = msgspec.convert(
            {t: content.pop(t) for t in tasks.NAMES if t in content}, dict[str, _TaskTable]
        )
        corpus = msgspec.convert(content, Corpus)
    except (OSError, UnicodeError, tomllib.TOMLDecodeError, msgspec.ValidationError) as error:
        raise InputError(str(error), str(path)) from None
    if not tables:
        raise InputError(f"no table is named after a task ({', '.join(tasks.NAMES)})", str(path))
    folder = path.absolute().parent
    return [
        Entry(
            f"{folder.name}_{task}",
            task,
            corpus,
            {
                name: table.updated(config)
                for name, config in (table.configs or {"default": Variant()}).items()
            },
            folder,
            folder / "checksums.tsv",
        )
        for task, table in tables.items()
    ]
