from collections import Counter, defaultdict

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from spans.oracle import ROBERTA, blocks_by_id, build_in, row

import textshards
from batches import joined, listed
from textshards.loader.packing import pack

COUNT = 60


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    """Question n has 1 to 11 blocks of up to 24 tokens; RoBERTa pads with 1."""
    rows = [
        row(str(n), "Oslo" + " and" * (n * n % 160), ("Oslo", 0), summary="so " * (n % 5))
        for n in range(COUNT)
    ]
    folder = tmp_path_factory.mktemp("spans")
    return build_in(
        folder, rows, tokenizer=ROBERTA, block_length=24, overlap=3, max_annotations=2, shard_bytes=8000
    )


@pytest.mark.parametrize(
    "options",
    [
        {"batch_size": 16},
        {"batch_size": 4, "training": True},
        {"batch_size": 24, "blocks_per_group": 6, "training": True},
        {"batch_size": 12, "buckets": [16, 24], "training": True},
        {"batch_size": 8, "memory_budget": 40_000, "training": True},
    ],
)
def test_whole_questions_are_packed_alike_on_all_hosts_and_in_both_views(dataset, options):
    loader = textshards.load(dataset, "train", **options)
    batches, group = listed(loader), options.get("blocks_per_group", options["batch_size"])
    assert listed(loader.as_tf_dataset()) == batches
    assert joined([listed(loader.for_host(host, 4)) for host in range(4)]) == batches
    assert listed(textshards.load(dataset, "train", start_step=3, **options)) == batches[3:]

    expected, positions, groups = blocks_by_id(dataset), defaultdict(list), defaultdict(set)
    for step, batch in enumerate(batches):
        pairs = {
            pair for pair in zip(batch["block_ids"], batch["example_index"], strict=True) if pair[1] >= 0
        }
        assert sorted(number for number, _ in pairs) == list(range(1, len({index for _, index in pairs}) + 1))
        for at, index in enumerate(batch["example_index"]):
            if index < 0:
                assert not any(
                    np.any(values[at]) for name, values in batch.items() if name != "example_index"
                )
                continue
            name = loader.example_ids[index]
            positions[name].append(batch["block_pos"][at])
            groups[name].add((step, at // group))
            for field, values in expected[name][batch["block_pos"][at] - 1].items():
                own = np.ravel(batch[field][at])
                assert field == "block_ids" or own.tolist() == np.ravel(values)[: len(own)].tolist()
    assert len(positions) == COUNT
    for name, blocks in expected.items():
        assert sorted(positions[name]) == list(range(1, len(blocks) + 1))
        assert len(groups[name]) == -(-len(blocks) // group)


def test_a_length_that_would_cut_blocks_is_refused(dataset):
    with pytest.raises(textshards.OptionError, match="at least 24"):
        textshards.load(dataset, "train", batch_size=8, max_length=16)
    with pytest.raises(textshards.OptionError, match="blocks_per_group"):
        textshards.load(dataset, "train", batch_size=8, blocks_per_group=0)
    loader = textshards.load(dataset, "train", batch_size=8, max_length=32)
    assert loader.padding_share == pytest.approx(1 - np.mean([batch["input_mask"] for batch in loader]))


def groups_used(blocks, rows):
    return int((pack(blocks, rows) + blocks - 1).max()) // rows + 1


@given(st.lists(st.integers(1, 40), min_size=1, max_size=60), st.integers(1, 32))
@settings(max_examples=150)
def test_a_packing_is_valid_and_no_worse_than_first_fit(sizes, rows):
    blocks = np.array(sizes)
    firsts = pack(blocks, rows)
    used = [row for first, size in zip(firsts, sizes, strict=True) for row in range(first, first + size)]
    assert len(set(used)) == len(used) and min(used) == 0
    assert ((firsts + blocks - 1) // rows - firsts // rows == (blocks - 1) // rows).all()
    loads = []
    for size in sorted((blocks - 1) % rows + 1, reverse=True):
        place = next((at for at, load in enumerate(loads) if load + size <= rows), len(loads))
        loads[place : place + 1] = [sum(loads[place : place + 1]) + size]
    assert groups_used(blocks, rows) <= (len(loads) + ((blocks - 1) // rows).sum()) * 1.005


@pytest.mark.parametrize(("low", "high", "rows"), [(1, 9, 32), (10, 30, 128), (1, 400, 128)])
def test_packing_wastes_next_to_nothing(low, high, rows):
    blocks = np.random.default_rng(0).integers(low, high, 50_000)
    assert groups_used(blocks, rows) * rows < 1.01 * blocks.sum()


def test_groups_mix_short_and_long_questions():
    blocks = np.random.default_rng(0).choice([1, 2, 8], 20_000, p=[0.7, 0.2, 0.1])
    groups = pack(blocks, 128) // 128
    longs = Counter(groups[blocks == 8].tolist())
    counts = np.array([longs[group] for group in range(groups.max())])
    # Each group would hold 6.7 long questions on average, and batches drawn at random vary by 1.7.
    assert counts.std() < 1.7 and counts.max() <= 10


def test_a_perfect_packing_of_triples_is_nearly_found():
    first, second = np.random.default_rng(0).integers(33, 48, (2, 5000))
    assert groups_used(np.concatenate([first, second, 128 - first - second]), 128) < 5000 * 1.015
