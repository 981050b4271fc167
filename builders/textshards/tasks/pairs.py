"""Sentence pairs with a class or a real number, as in SNLI, GLUE and PAWS."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from textshards.arrays import Array, Ops
from textshards.errors import InputError
from textshards.formats import sources
from textshards.formats.base import Format, Source
from textshards.formats.table import PAIR_FIELDS, Table
from textshards.stored.manifest import Feature
from textshards.tasks import labelled, labels
from textshards.tasks.base import Chunk, Context, Examples, Survey
from textshards.tasks.layout import Layout, Rows, Spec
from textshards.text.base import Template, Texts, Tokenizer

if TYPE_CHECKING:
    from textshards.stored.prepared import Prepared

SIDES = ("sentence1", "sentence2")
NO_AGREEMENT = "-"  # the label of SNLI and MultiNLI where no three annotators agreed


class Pairs(labelled.Labelled, frozen=True, kw_only=True):
    name = "pairs"
    # only_ids and except_ids list example ids, one a line, for splits that share a file, as MRPC's do.
    file_options = ("vectors", "only_ids", "except_ids")

    def reader(self, split: str, source: Source) -> Format:
        return Table(PAIR_FIELDS, columns=self.columns, format=self.format)

    def prelude(self, context: Context) -> dict[str, list[str]]:
        return {name: _listed_ids(given) for name, given in context.files.items() if "_ids" in name}

    def inspect(self, records: pa.Table, role: str, context: Context) -> tuple[pa.Table, Any]:
        records = labelled.numbered(records)

        def skip(rows: pa.ChunkedArray, reason: str) -> pa.Table:
            found = np.flatnonzero(rows.to_numpy())
            context.tally(role).add("skipped", reason, labels.places(records, found), len(found))
            return records.filter(pc.invert(rows)) if len(found) else records

        for option in ("only_ids", "except_ids"):
            if (ids := context.prelude.get(f"{option}.{role}", context.prelude.get(option))) is not None:
                if "id" not in records.column_names and len(records):
                    raise InputError(f"{option} needs a column of ids", records["file"][0].as_py())
                listed = pc.is_in(records["id"], pa.array(ids, records["id"].type))
                records = skip(
                    listed if option == "except_ids" else pc.invert(listed), f"left out by {option}"
                )
        summary = labels.summarize(records)
        if NO_AGREEMENT in summary and NO_AGREEMENT not in (self.labels or ()):
            unagreed = pc.equal(pc.utf8_trim_whitespace(records["label"]), NO_AGREEMENT)
            records = skip(unagreed, 'the label "-": no agreement')
        return records, summary

    def survey(self, chunks: Sequence[Chunk], context: Context) -> Survey:
        if NO_AGREEMENT not in (self.labels or ()):
            skipped = sum(chunk.summary.pop(NO_AGREEMENT, 0) for chunk in chunks)
            if skipped and self.labels is None and any("+" in chunk.summary for chunk in chunks):
                raise InputError('"-" marks a pair without a label; if it is a class, set labels=["-", "+"]')
        return super().survey(chunks, context)

    def texts(self, records: pa.Table) -> Iterable[Texts]:
        return [records[side] for side in SIDES]

    def features(self, context: Context) -> dict[str, Feature]:
        return self.label_features(context) | dict.fromkeys(SIDES, labelled.text_feature(context.tokenizer))

    def supervised_keys(self, context: Context) -> tuple[Any, Any]:
        return SIDES, "label"

    def encode(self, chunk: Chunk, context: Context) -> Iterator[Examples]:
        records, columns = self.labelled_rows(chunk, context)
        tokenizer, tally, lengths = context.tokenizer, context.tally(chunk.role), []
        single = sentence_template(tokenizer) if tokenizer else Template()
        for side in SIDES:
            columns[side], own = labelled.encode_texts(records[side], tokenizer, single, columns["id"], tally)
            lengths.append(own)
        yield Examples(chunk.role, columns, pair_sizes(lengths, tokenizer))

    def layout(self, prepared: "Prepared", *, training: bool, joined: bool = False) -> Layout:
        return JoinedPairs(prepared) if joined else SeparatePairs(prepared)


class SeparatePairs(Layout):
    columns = (*SIDES, "label")

    def __init__(self, prepared: "Prepared") -> None:
        self.tokenizer: Tokenizer = prepared.require_tokenizer()
        self.single = sentence_template(self.tokenizer)
        self.label = labelled.label_spec(prepared.manifest.features["label"])
        self.longest = prepared.manifest.longest("length")
        self.min_length = self.single.size + 1

    def fields(self, length: int) -> dict[str, Spec]:
        return {side + end: Spec((length,)) for side in SIDES for end in ("", "_mask")} | {
            "label": self.label
        }

    def tokens(self, index: Any, length: int) -> tuple[np.ndarray, int]:
        if self.size != "length":
            return super().tokens(index, length)
        return np.sum([np.minimum(side, length) for side in index(SIDES).values()], axis=0), len(SIDES)

    def collate(self, ops: Ops, rows: Rows, length: int) -> dict[str, Array]:
        batch = {}
        for side in SIDES:
            batch[side], batch[f"{side}_mask"] = labelled.pad_text(
                ops, rows.columns[side], self.single, length, longest=self.longest, fill=self.tokenizer.pad_id
            )
        return batch | {"label": rows.columns["label"]}


class JoinedPairs(SeparatePairs):
    size = "joined_length"

    def __init__(self, prepared: "Prepared") -> None:
        super().__init__(prepared)
        self.tokenizer = self.tokenizer.with_pair_template()
        assert self.tokenizer.pair
        self.pair = self.tokenizer.pair
        self.min_length = self.pair.size + 2

    def fields(self, length: int) -> dict[str, Spec]:
        return dict.fromkeys(("input_ids", "input_mask", "segment_ids"), Spec((length,))) | {
            "label": self.label
        }

    def collate(self, ops: Ops, rows: Rows, length: int) -> dict[str, Array]:
        first, second = (labelled.inner(rows.columns[side], self.single) for side in SIDES)
        # The longer side is cut first. Where both must be cut, an odd token goes to the longer one, or to
        # the second of two equal ones, as in `tokenizers`.
        room = length - self.pair.size
        half = (room + ops.cast(first.lengths > second.lengths, "int32")) // 2
        first = first.first(ops.maximum(room - second.lengths, half))
        second = second.first(room - first.lengths)
        before, between, after = (ops.run(ids, first.dtype) for ids in self.pair[:3])
        ids, mask = ops.pad([before, first, between, second, after], length, self.tokenizer.pad_id)
        types = mask - ops.mask(first.lengths + len(self.pair.before) + len(self.pair.between), length)
        if self.pair.second_type != 1:
            types *= self.pair.second_type
        return {"input_ids": ids, "input_mask": mask, "segment_ids": types, "label": rows.columns["label"]}


def sentence_template(tokenizer: Tokenizer) -> Template:
    """With a word vocabulary, a sentence ends with id 0."""
    return Template(after=(0,)) if tokenizer.kind == "words" else tokenizer.single


def pair_sizes(lengths: Sequence[np.ndarray], tokenizer: Tokenizer | None) -> dict[str, np.ndarray]:
    """`lengths` has each side's tokens, without special ones."""
    single = sentence_template(tokenizer) if tokenizer else Template()
    pair = tokenizer.with_pair_template().pair if tokenizer else None
    return {
        "length": np.maximum(*lengths) + single.size,
        "joined_length": lengths[0] + lengths[1] + (pair or Template()).size,
    }


def _listed_ids(given: Sequence[Source]) -> list[str]:
    """An id of several columns is compared with one space between them, as tables join them."""
    lines = [
        line
        for source in given
        for member in sources.members(source)
        for line in member.open().read().splitlines()
    ]
    return [" ".join(line.decode("utf-8-sig", "replace").split()) for line in lines]
