"""What a prepared dataset says about itself, beside TFDS's own metadata."""

from typing import Any, Literal

import farmhash
import msgspec

from textshards.tally import Count

FORMAT_VERSION = 1


class Feature(msgspec.Struct, frozen=True, omit_defaults=True):
    """One column of a record: a string, a run of integers, or one number."""

    kind: Literal["text", "ids", "int", "float", "class"]
    dtype: str = "int32"  # of "ids": "uint8", "uint16" or "int32"
    names: tuple[str, ...] = ()  # of "class"

    @property
    def is_run(self) -> bool:
        return self.kind in ("text", "ids")


class Checksum(msgspec.Struct, frozen=True):
    size: int
    farmhash: int  # Fingerprint64, signed: what tf.fingerprint computes

    @classmethod
    def of(cls, data: bytes | memoryview) -> "Checksum":
        value = farmhash.Fingerprint64(data)
        return cls(len(data), value - (value >> 63 << 64))


class Shard(msgspec.Struct, frozen=True):
    examples: int
    records: Checksum
    index: Checksum


class Histogram(msgspec.Struct, frozen=True):
    values: list[int]  # ascending
    counts: list[int]


class Split(msgspec.Struct, frozen=True):
    shards: list[Shard]
    labelled: bool
    sizes: dict[str, Histogram]

    @property
    def examples(self) -> int:
        return sum(shard.examples for shard in self.shards)


class Account(msgspec.Struct):
    """What became of the rows of one split, or of another input such as a corpus."""

    read: int = 0
    counts: list[Count] = []


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    identity: str
    task: str
    options: dict[str, Any]
    limit: int | None
    inputs: dict[str, list[str]]  # the SHA-256 of each source, by split or option
    facts: dict[str, Any]  # what the task learnt from the data and needs to load or score it
    features: dict[str, Feature]
    supervised_keys: tuple[Any, Any] | None
    file_format: str
    index_entries: list[str]
    splits: dict[str, Split]
    attachments: dict[str, Checksum]
    report: dict[str, Account]
    tfds_files: dict[str, Checksum] = {}  # beside dataset_info.json: features, labels, the licence

    def longest(self, size: str) -> int:
        """The largest value of one of the sizes, over all splits."""
        return max(split.sizes[size].values[-1] for split in self.splits.values())


def start_entry(feature: str) -> str:
    """The index entry that says where in the shard a feature's bytes begin."""
    return f"{feature}@"
