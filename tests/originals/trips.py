"""Checks that a dataset, its export under a plain reader, and the import of that export all agree."""

import json
from pathlib import Path

from originals import plain

import textshards
from batches import listed


def rows_of(dataset, split, **options):
    """Each example's batch rows: one, or one per block."""
    loader, rows = textshards.load(dataset, split, batch_size=64, **options), {}
    for batch in listed(loader):
        for at, index in enumerate(batch["example_index"]):
            if index >= 0:
                rows.setdefault(loader.example_ids[index], []).append({n: v[at] for n, v in batch.items()})
    return rows


def as_batch_rows(task, record, names):
    """A plainly parsed record as {key within the record: (example id, rows)}."""
    if task != "spans":
        return {"": (names, [record])} if names is not None else {}
    found = {}
    for at, name in enumerate(names):
        block = {field: values[at] for field, values in record.items()}
        assert (name is None) == (block["block_ids"] == 0) == (not any(block["token_ids"]))
        if name is not None:
            found.setdefault(f"-{block.pop('block_ids')}", (name, []))[1].append(block)
    return found


def assert_same(task, original, row):
    if task == "segments":
        count = original["num_segments"]
        assert row["input_ids"][:count] == original["input_ids"]
        assert row["input_mask"][:count] == original["input_mask"][:count]
        assert all(map(all, original["input_mask"][count:]))
        assert row["segment_ids"][:count] == [original["segment_ids"]] * count
        assert (row["num_segments"], row["label"]) == (count, original["label"])
        return
    for name, values in original.items():
        if task in ("pairs", "texts") and name != "label":
            assert row[name][: sum(row[f"{name}_mask"])] == values
        elif name != "is_continuation":
            assert row[name] == values, name


def check_round_trip(task, builder, split, folder, imported, **options):
    """Returns the plainly read records, and the imported dataset."""
    exported = textshards.export(builder, folder / "first", splits=[split], training_splits=())
    written, uncut = exported.splits[split], {"max_length": 4096} if task in ("pairs", "texts") else {}
    ours = rows_of(builder, split, **uncut)
    summaries = {"summaries": True} if "summary_token_ids" in next(iter(ours.values()))[0] else {}
    records = plain.read(task, written.files, **exported.shapes, **summaries)
    again = imported(task, {split: written.files[0]}, **options)
    theirs, seen = rows_of(again, split, **uncut), []
    names = map(json.loads, Path(written.ids_file).read_text().splitlines())
    for number, (record, its_names) in enumerate(zip(records, names, strict=True)):
        for key, (name, rows) in as_batch_rows(task, record, its_names).items():
            for original, first, second in zip(rows, ours[name], theirs[f"{number}{key}"], strict=True):
                assert_same(task, original, first)
                assert_same(task, original, second)
            seen.append(name)
    assert sorted(seen) == sorted(ours) and len(theirs) == len(ours)
    return records, again
