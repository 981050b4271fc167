import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import textshards
from batches import run_python
from textshards import tasks
from textshards.showing.statistics import histogram

LENGTHS = [1, 2, 3, 4, 5, 9, 20]


def bars(chart):
    return {bar["name"]: bar["count"] for bar in chart["bars"]}


def test_labels_lengths_padding_and_cuts(build_table, command):
    rows = [("text", "label"), *(("x" * n, "long" if n > 4 else "short") for n in LENGTHS), ("y", "lng")]
    builder = build_table("texts", train=rows, labels=["short", "long", "rare"], on_error="skip")
    flags = ["--batch-size", 2, "--buckets", "4,8", "--max-length", 8]
    (split,) = command("stats", builder, *flags, "--json")["splits"]
    assert (split["read"], split["examples"], split["counts"][0]["reason"]) == (8, 7, "an unknown label")
    assert bars(split["labels"]) == {"short (0)": 4, "long (1)": 3, "rare (2)": 0}
    assert split["lengths"]["summary"] == {"median": 4, "95%": 20, "99%": 20, "most": 20}
    batches = split["batches"]
    assert batches["steps_by_length"] == {"4": 2, "8": 2}
    assert batches["padding_share"] == pytest.approx(1 - (10 + 5 + 8 + 8) / (4 * 4 + 4 * 8))
    assert [(count["kind"], count["count"]) for count in batches["counts"]] == [("cut", 2)]
    assert "35.4% padding" in command("stats", builder, *flags)


def test_real_labels_and_a_split_without_any(build_table, command):
    rows = [("text", "label"), ("a", 0.0), ("b", 0.25), ("c", 5.0)]
    train, test = command("stats", build_table("texts", train=rows, test=[("text",), ("d",)]), "--json")[
        "splits"
    ]
    assert [(n, c) for n, c in bars(train["labels"]).items() if c] == [("0 to 0.5", 2), ("4.5 to 5", 1)]
    assert (test["labelled"], test["labels"]) == (False, None)


@pytest.mark.parametrize("task", tasks.NAMES)
def test_every_chart_holds_every_example(task, samples, command, tmp_path):
    shown = command("stats", samples(task), "--split", "train[1:]", "--json", "--html", tmp_path / "a.html")
    (split,) = shown["splits"]
    for chart in (split["labels"], split["lengths"], *split["sizes"]):
        assert sum(bars(chart).values()) == samples(task).info.splits["train"].num_examples - 1
        assert chart["title"] in (tmp_path / "a.html").read_text("utf-8")


@pytest.mark.parametrize("task", tasks.NAMES)
def test_the_padding_is_what_the_masks_show(task, samples, command):
    (split,) = command("stats", samples(task), "--split", "train", "--batch-size", 5, "--json")["splits"]
    names = ("sentence1_mask", "sentence2_mask", "text_mask", "input_mask", "context_mask")
    masks = [
        (batch[name].T * batch["example_mask"]).ravel()
        for batch in textshards.load(samples(task), "train", batch_size=5, training=True)
        for name in batch.keys() & names
    ]
    assert split["batches"]["padding_share"] == pytest.approx(1 - np.concatenate(masks).mean())


@given(st.lists(st.integers(0, 70) | st.integers(0, 100_000), min_size=1, max_size=300))
def test_a_bar_counts_the_values_that_it_names(values):
    chart = histogram("", np.array(values, np.int32))
    assert chart.total == len(values) and len(chart.bars) <= 18
    for bar in chart.bars:
        edges = [int(edge) for edge in bar.name.replace(",", "").split("-")]
        assert bar.count == sum(edges[0] <= value <= edges[-1] for value in values)


def test_list_shows_each_build_even_beside_a_damaged_one(build_table, command, tmp_path):
    old = build_table("texts", train=[("text", "label"), ("a", 0)])
    new = build_table("texts", train=[("text", "label"), ("a", 0), ("b", 1)])
    next(old.data_path.glob("textshards-*/manifest.json")).write_text("{")
    listed = command("list", "--data-dir", tmp_path / "data", "--json")["prepared"]
    damaged, whole = sorted(listed, key=lambda build: "error" not in build)
    assert "damaged" in damaged["error"]
    assert (whole["name"], whole["default"]) == (f"mine/{new.builder_config.name}", True)
    on_disk = sum(
        path.stat().st_size for path in tmp_path.glob(f"data/{whole['name']}/**/*") if path.is_file()
    )
    assert new.info.dataset_size < whole["bytes"] < on_disk
    assert "train 2" in command("list", "--data-dir", tmp_path / "data")


def test_looking_at_data_imports_neither_beam_nor_tensorflow(samples, tmp_path):
    code = """
import sys
from textshards.cli import make_app
folder, data_dir, out = sys.argv[1:]
for words in (["--help"], ["list", "--data-dir", data_dir], ["inspect", folder], ["stats", folder],
              ["export", folder, out]):
    make_app()(words, standalone_mode=False)
print("imported:", {"apache_beam", "tensorflow", "tensorflow_datasets"} & set(sys.modules))
"""
    builder = samples("spans")
    printed = run_python(code, builder.data_dir, builder.data_dir_root, tmp_path)
    assert textshards.report(builder).name.split(":")[0] in printed and printed.endswith("imported: set()\n")
