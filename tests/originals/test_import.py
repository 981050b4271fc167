import numpy as np
import pytest
from originals.plain import write_records
from originals.trips import rows_of

import textshards
from batches import listed
from textshards import InputError, OptionError

PAIR = {"sentence1": [5, 6, 0], "sentence2": [7, 0], "label": 2}
DOCUMENT = {
    "input_ids": [[9, 4, 8, 5, 8, 0], [9, 4, 8, 6, 7, 8]],
    "tokens_a_len": 3,
    "tokens_ids_lens": [5, 6, 6],
    "num_segments": 2,
    "label": 1,
}
BLOCKS = {
    "token_ids": list(range(1, 15)),
    "summary_token_ids": list(range(1, 15)),
    "block_ids": [1, 2],
    "prefix_length": [0, 1],
    "answer_annotation_begins": [0, 2, 2, 0],
    "answer_annotation_ends": [0, 4, 6, 0],
    "answer_annotation_labels": [1, 2, 3, 0],
}


def question(words=6, **changes):
    cans = np.zeros((4, words), int)
    cans[0, [0, 1, 4]], cans[2, [2, 3]] = 1, 1
    context = np.array([4, 4, 5, 6, 4] + [0] * (words - 5))
    return {
        "context_idxs": context,
        "ques_idxs": np.array([1, 0]),
        "context_char_idxs": np.stack([context * 100, context], axis=1),
        "ques_char_idxs": np.array([[3, 2], [0, 0]]),
        "cans": cans,
        "ans": cans[2],
        "y_true": np.array([0, 0, 1, 0]),
    } | changes


def counts(builder, split="train"):
    return [(count.kind, count.count) for count in textshards.report(builder).parts[split].counts]


@pytest.mark.parametrize("shapes", [{}, {"blocks_per_record": 2, "block_length": 7, "max_annotations": 2}])
def test_the_record_of_readtwice_own_test(imported, shapes):
    loader = textshards.load(imported("spans", [BLOCKS], **shapes), "train", batch_size=2)
    (batch,) = listed(loader)
    assert batch["token_ids"] == batch["summary_token_ids"] == [list(range(1, 8)), list(range(8, 15))]
    assert (batch["block_ids"], batch["block_pos"], batch["prefix_length"]) == ([1, 2], [1, 1], [0, 1])
    assert batch["answer_annotation_begins"] == [[0, 2], [2, 0]]
    assert batch["answer_annotation_ends"] == [[0, 4], [6, 0]]
    assert batch["answer_annotation_labels"] == [[1, 2], [3, 0]]
    assert batch["entity_annotation_labels"] == [[0, 0], [0, 0]]


def test_blocks_of_one_id_are_one_question(imported):
    record = {"token_ids": [[3, 4, 0], [5, 0, 0], [6, 7, 8], [0, 0, 0]], "block_ids": [7, 2, 7, 0]}
    record |= {"prefix_length": [1, 1, 1, 0], "answer_type": [1, 2, 2, 0]}
    filler = record | {"block_ids": [0] * 4}
    untyped = {name: values for name, values in record.items() if name != "answer_type"}
    builder = imported("spans", {"train": [filler, record], "test": [untyped]})
    seen = {
        name: [(row["input_mask"], row["block_pos"], row["answer_type"]) for row in rows]
        for name, rows in rows_of(builder, "train").items()
    }
    assert seen == {"1-7": [([1, 1, 0], 1, 1), ([1, 1, 1], 2, 1)], "1-2": [([1, 0, 0], 1, 2)]}
    assert counts(builder) == [("repaired", 1), ("skipped", 1)]
    assert rows_of(builder, "test")["0-2"][0]["answer_type"] == -1
    with pytest.raises(OptionError, match="ids alone"):
        textshards.score(builder, "train", oracle=True)


def test_patterns_gzip_and_an_absent_label(imported, tmp_path):
    write_records(tmp_path / "a-00000-of-00002", [PAIR])
    write_records(tmp_path / "a-00001-of-00002", [{"sentence1": [0], "sentence2": []}])
    write_records(tmp_path / "b.gz", [PAIR | {"label": 0, "other": 1.5}], "GZIP")
    builder = imported("pairs", f"{tmp_path}/a-?????-of-00002,{tmp_path}/b*", labels=["c", "n", "e"])
    rows = rows_of(builder, "train", max_length=4)
    assert [[rows[n][0][f] for f in ("sentence1_mask", "sentence2_mask", "label")] for n in "012"] == [
        [[1, 1, 1, 0], [1, 1, 0, 0], 2],
        [[1, 0, 0, 0], [0, 0, 0, 0], 1],
        [[1, 1, 1, 0], [1, 1, 0, 0], 0],
    ]
    assert counts(builder) == [("repaired", 1)] and builder.info.features["label"].names == ["c", "n", "e"]


def test_word_vectors_give_the_vocabulary(imported, tmp_path):
    (tmp_path / "vectors.txt").write_text("".join(f"{w} {n} 1\n" for n, w in enumerate("abcdef")))
    builder = imported("pairs", [PAIR], vectors=tmp_path / "vectors.txt")
    assert textshards.load(builder, "train", batch_size=1).tokenizer.decode([5, 6, 0]) == "d e"
    assert textshards.embeddings(builder)[7].tolist() == [5, 1]
    with pytest.raises(InputError, match=r"record 2: sentence2 lacks the special ids .*\(\.\.\. 0\)"):
        imported("pairs", [PAIR, PAIR | {"sentence2": [7]}], vectors=tmp_path / "vectors.txt")


def test_texts_lose_their_padding_and_make_bags(imported):
    builder = imported("texts", [{"text": t, "label": 0} for t in ([3, 3, 1, 0, 0], [0], [2])], vocab_size=5)
    rows = rows_of(builder, "train", bag_of_words=True)
    assert [rows[n][0]["counts"] for n in "012"] == [[0, 1, 0, 2, 0], [0] * 5, [0, 0, 1, 0, 0]]
    assert counts(builder) == [("repaired", 2)]


def test_dummies_are_counted_and_absent_passages_masked(imported):
    dummy = DOCUMENT | {"input_ids": [0] * 12}
    builder = imported("segments", [dummy, DOCUMENT, dummy])
    ((name, (row,)),) = rows_of(builder, "train").items()
    assert (name, row["input_ids"]) == ("1", [*DOCUMENT["input_ids"], [0] * 6])
    assert list(map(sum, row["input_mask"])) == [5, 6, 0] and row["segment_ids"][0] == [0, 0, 0, 1, 1, 1]
    assert counts(builder) == [("skipped", 2)]


def test_candidates_come_from_their_mentions_and_splits_may_have_other_limits(imported):
    builder = imported("candidates", {"train": [question()], "test": [question(words=9)]})
    (row,) = rows_of(builder, "train")["0"]
    assert row["context_mask"] == [1] * 5 + [0] * 4 and row["context_char_idxs"][2] == [500, 5]
    assert (row["cans_idxs"], row["cans_mask"]) == ([[4, 0], [1, 0], [5, 6], [0, 0]], [1, 1, 1, 0])
    assert rows_of(builder, "train", char_limit=1)["0"][0]["ques_char_idxs"] == [[3], [0]]
    outputs = {"example_index": [0], "position_scores": [[0.1, 0.1, 0.3, 0.3, 0.2]]}
    assert textshards.score(builder, "test", outputs).metrics == {"accuracy": 1.0}


@pytest.mark.parametrize(
    ("task", "good", "bad", "message"),
    [
        ("pairs", PAIR, {"text": [1]}, "sentence1 is missing; the record has text"),
        ("pairs", PAIR, PAIR | {"label": 0.5}, "label must be an int64_list"),
        ("pairs", PAIR, PAIR | {"label": [1, 2]}, "label has 2 values"),
        ("pairs", PAIR, PAIR | {"label": -1}, "must be from 0 to 2; got -1"),
        ("pairs", PAIR, PAIR | {"sentence1": [1 << 32]}, "sentence1 must be from 0 to"),
        ("pairs", PAIR, b"\xff\xff", "no tf.Example"),
        ("segments", DOCUMENT, DOCUMENT | {"num_segments": 3}, "num_segments x max_seq_length is 3 x 6"),
        ("segments", DOCUMENT, DOCUMENT | {"tokens_ids_lens": [7, 6, 6]}, "do not fit 3 rows of 6"),
        ("segments", DOCUMENT, DOCUMENT | {"tokens_ids_lens": [4, 6, 6]}, "not padded with 0"),
        ("spans", BLOCKS, BLOCKS | {"answer_annotation_ends": [0, 7, 6, 0]}, "within its block"),
        ("candidates", question(), question(ans=np.zeros(6)), "ans is not the mentions"),
        ("candidates", question(), question(y_true=[0, 0, 1, 0]), "one string of int32"),
    ],
)
def test_a_bad_record_is_named_or_counted(task, good, bad, message, imported):
    with pytest.raises(InputError, match=rf"0\.tfrecord, record 2: .*{message}"):
        imported(task, [good, bad, good])
    builder = imported(task, [good, bad, good], on_error="skip")
    assert counts(builder) == [("skipped", 1)]
    assert {name[0] for name in rows_of(builder, "train")} == {"0", "2"}


@pytest.mark.parametrize(
    ("task", "record", "options", "message"),
    [
        ("segments", DOCUMENT, {"max_segments": 16}, "tokens_ids_lens has 3 values, but max_segments is 16"),
        ("segments", DOCUMENT | {"input_ids": [0] * 12}, {}, "no examples .*dummy"),
        ("spans", BLOCKS | {"block_ids": [0, 0]}, {}, "no examples .*filler"),
        ("candidates", question(ans=np.zeros(6)), {"on_error": "skip"}, "no examples .*disagree"),
        ("segments", DOCUMENT, {"corpus": __file__}, "got corpus"),
        ("texts", {"text": [300], "label": 0}, {"tokenizer": "bytes"}, "id 300, but the vocabulary has 257"),
        ("texts", {"text": [3], "label": 0}, {"tokenizer": "words"}, "no vocabulary can be learnt"),
    ],
)
def test_options_that_do_not_go_with_the_records(task, record, options, message, imported):
    with pytest.raises((InputError, OptionError), match=message):
        imported(task, [record], **options)
