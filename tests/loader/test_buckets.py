import itertools

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import textshards
from textshards.loader.lengths import best_lengths, rounded


def test_lengths_are_rounded_to_tiles():
    assert rounded(np.array([0, 1, 8, 9, 128, 129, 256, 257])).tolist() == [8, 8, 8, 16, 128, 256, 256, 384]


@given(st.lists(st.integers(0, 400), min_size=1, max_size=12), st.integers(1, 3), st.sampled_from([1, 4]))
def test_auto_buckets_pad_no_more_than_any_other_choice(sizes, count, batch_size):
    needs = [min(int(rounded(np.array(size))), 300) for size in sizes]

    def cells(lengths):
        taken = [min(length for length in lengths if length >= need) for need in needs]
        return sum(-(-taken.count(length) // batch_size) * batch_size * length for length in lengths)

    others = sorted(set(needs))[:-1]
    choices = [(*some, max(needs)) for n in range(count) for some in itertools.combinations(others, n)]
    found = best_lengths(np.array(sizes), 300, 1, count, batch_size)
    assert len(found) <= count
    assert cells(found) == min(map(cells, choices))


def test_examples_beyond_the_given_buckets_get_another_rather_than_a_cut(numbered):
    assert list(textshards.load(numbered(64), "train", batch_size=2, buckets=[16, 32]).spec) == [16, 32, 64]
    cut = textshards.load(numbered(64), "train", batch_size=2, buckets=[16, 32], max_length=32)
    assert list(cut.spec) == [16, 32]
    assert cut.report[0].count == 32
