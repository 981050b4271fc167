"""TFDS's split strings, such as "train[:90%]", as a choice of examples."""

from typing import Any, NamedTuple

import numpy as np

from textshards.errors import OptionError
from textshards.stored.prepared import Prepared


class Slice(NamedTuple):
    split: str
    chosen: np.ndarray  # bool, one per example of the whole split

    def __str__(self) -> str:
        return self.split


def resolve_slice(prepared: Prepared, split: Any) -> Slice:
    """Takes a split's name, a slice of it, or several slices of one split joined by "+"."""
    if isinstance(split, Slice):
        return split
    if isinstance(split, str) and not set(split) & set("[+"):
        return Slice(str(split), np.ones(prepared.split(split).examples, bool))
    import tensorflow_datasets as tfds

    infos = {
        name: tfds.core.SplitInfo(name, [shard.examples for shard in stored.shards], num_bytes=0)
        for name, stored in prepared.manifest.splits.items()
    }
    try:
        ranges = tfds.core.splits.AbstractSplit.from_spec(split).to_absolute(infos)
    except (AssertionError, KeyError, ValueError) as error:
        raise OptionError(f"Cannot take {split!r} from the splits {', '.join(infos)}: {error}") from None
    if len({part.splitname for part in ranges}) > 1:
        raise OptionError(f"example_index is a position in one split, but {split!r} joins several.")
    chosen = np.zeros(infos[ranges[0].splitname].num_examples, bool)
    for part in ranges:
        if chosen[part.from_ : part.to].any():
            raise OptionError(f"An epoch holds each example once, but the slices of {split!r} overlap.")
        chosen[part.from_ : part.to] = True
    return Slice(ranges[0].splitname, chosen)
