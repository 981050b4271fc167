"""Chooses some examples of a split, and describes them as the loader serves them."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from textshards.errors import OptionError
from textshards.loader import Loader
from textshards.loader.quiet import quiet_loader
from textshards.showing import parts
from textshards.showing.marked import Decoder, Example, Inspection, Part
from textshards.stored.prepared import Prepared
from textshards.stored.slices import Slice, resolve_slice

_TEXT_COLUMNS = ("id", "label", "gold", "candidates", "sentence1", "sentence2", "text")


def inspect(
    prepared: Prepared,
    split: str | None = None,
    *,
    count: int = 5,
    indices: Sequence[int] = (),
    ids: Sequence[str] = (),
    max_length: int | None = None,
    as_tokens: bool = False,
) -> Inspection:
    """The examples with these `indices` or `ids`, or else the first `count`: whole, with cuts marked."""
    manifest = prepared.manifest
    split = split or next(iter(manifest.splits))
    part = resolve_slice(prepared, split)
    positions = _positions(prepared, part, indices, ids) or np.flatnonzero(part.chosen)[:count].tolist()
    if not positions:
        raise OptionError(f"{split} has no examples.")
    readable = [n for n in _TEXT_COLUMNS if n in manifest.features and manifest.features[n].kind != "ids"]
    records = prepared.take(part.split, positions, readable).to_pylist()
    examples = [
        Example(position, record["id"], {}, []) for position, record in zip(positions, records, strict=True)
    ]
    for example, record in zip(examples, records, strict=True):
        if "label" in record and manifest.task != "candidates":
            example.facts["label"] = parts.label_name(prepared, part.split, record["label"])
        example.parts = [Part(name, record[name]) for name in _TEXT_COLUMNS[-3:] if name in record]

    if prepared.tokenizer:
        wanted = Slice(part.split, np.isin(np.arange(len(part.chosen)), positions))
        loader = quiet_loader(prepared, wanted, batch_size=1, max_length=max_length)
        assert loader.tokenizer
        rows, decoder = _whole_rows(loader, wanted), Decoder(loader.tokenizer, as_tokens)
        for example, record in zip(examples, records, strict=True):
            seen = parts.Seen(rows[example.example_index], record, decoder, loader)
            example.parts = list(parts.BY_TASK[manifest.task](seen, example.facts))
    return Inspection(prepared.name, manifest.task, split, int(part.chosen.sum()), examples)


def _positions(prepared: Prepared, part: Slice, indices: Sequence[int], ids: Sequence[str]) -> list[int]:
    positions = list(indices)
    for index in indices:
        if not 0 <= index < len(part.chosen):
            raise OptionError(f"An index of {part} must be from 0 to {len(part.chosen) - 1}; got {index}.")
    if ids:
        stored = prepared.table(part.split, ["id"])["id"].to_pylist()
        for wanted in ids:
            if wanted not in stored:
                raise OptionError(f"{part} has no example {wanted!r}. Its ids are such as {stored[0]!r}.")
            positions += [position for position, name in enumerate(stored) if name == wanted]
    return list(dict.fromkeys(positions))


def _whole_rows(loader: Loader, wanted: Slice) -> dict[int, list[parts.Row]]:
    """The uncut batch rows of each wanted example."""
    prepared = loader.prepared
    task, longest = prepared.manifest.task, prepared.manifest.longest
    options: dict[str, Any] = {"max_length": max(longest("length"), loader.layout.min_length)}
    if task == "spans":
        options["sentences"] = True
    if task == "candidates":
        options["ques_limit"] = max(longest("ques_length"), 1)
    # Token types do not tell the query from the passage under every tokenizer.
    stored = prepared.index(wanted.split, ["query_length"] * (task == "segments"))
    rows = defaultdict[int, list[parts.Row]](list)
    for batch in quiet_loader(prepared, wanted, batch_size=1, **options):
        if (position := int(batch["example_index"][0])) >= 0:
            row = {name: values[0] for name, values in batch.items()}
            rows[position].append(row | {name: values[position] for name, values in stored.items()})
    return rows
