"""What every task's scorer takes and returns."""

from typing import NamedTuple

import numpy as np

from textshards.stored.prepared import Prepared

# The model's outputs by name, with "example_index". All have one row per real batch row, in the order given.
Outputs = dict[str, np.ndarray]


class Scored(NamedTuple):
    """The examples that a score is about."""

    prepared: Prepared
    split: str
    positions: np.ndarray  # their `example_index`, ascending: the whole split, or a slice of it


class Scores(NamedTuple):
    metrics: dict[str, float]  # empty for a split without labels
    predictions: str  # the content of the corpus's official prediction file
    missing: int = 0  # examples without an output; each scores 0
