import json

import pytest
from originals import plain
from originals.trips import check_round_trip

import textshards
from batches import listed
from textshards import OptionError, tasks

BERT = "google-bert/bert-base-uncased"
VOCABULARY = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "who", "play", "##ed", "##s", "ann", "bo", "."]


@pytest.mark.parametrize("task", tasks.NAMES)
def test_export_a_plain_reader_and_import_agree(task, samples, imported, tmp_path):
    _, again = check_round_trip(task, samples(task), "train", tmp_path, imported)
    if task == "candidates":  # the one import whose batches are made in another way
        loader = textshards.load(again, "train", batch_size=4, training=True)
        assert listed(loader.as_tf_dataset()) == listed(loader)


def test_word_continuations_are_exported_and_survive_an_import(build_table, imported, tmp_path):
    (tmp_path / "vocab.txt").write_text("\n".join(VOCABULARY))
    rows = [("question", "context", "answers"), ("who plays", "Ann played . " * 6 + "Bo plays .", "Bo")]
    builder = build_table("spans", train=rows, tokenizer=tmp_path / "vocab.txt", block_length=16, overlap=4)
    records, again = check_round_trip("spans", builder, "train", tmp_path, imported)
    (record,) = records
    assert record["is_continuation"] == [[int(i in (7, 8)) for i in row] for row in record["token_ids"]]
    exported = textshards.export(again, tmp_path / "second")
    assert plain.read("spans", exported.splits["train"].files, **exported.shapes) == records


def test_passages_without_a_query_have_one_token_type(build_table, imported, tmp_path):
    rows = [("text", "label"), ("a b c d e", "x"), ("f", "y")]
    builder = build_table("segments", train=rows, passage_words=2, overlap=0, max_seq_length=8)
    records, _ = check_round_trip("segments", builder, "train", tmp_path, imported)
    assert [record["tokens_a_len"] for record in records[:2]] == [8, 8]


def test_only_evaluation_files_end_with_dummies(samples, tmp_path):
    exported = textshards.export(samples("segments"), tmp_path)
    for split, dummies in (("train", 0), ("test", 50)):
        records = plain.read("segments", exported.splits[split].files, **exported.shapes)
        examples = samples("segments").info.splits[split].num_examples
        assert [any(map(any, r["input_ids"])) for r in records] == [True] * examples + [False] * dummies


@pytest.mark.parametrize(
    ("task", "shapes"),
    [
        ("segments", {"max_segments": 9, "max_seq_length": 40}),
        ("spans", {"blocks_per_record": 1, "block_length": 64, "max_annotations": 11}),
        ("candidates", {"para_limit": 7, "ques_limit": 100, "char_limit": 3, "num_cans": 10}),
    ],
)
def test_shapes_are_options_in_both_directions(task, shapes, samples, imported, tmp_path):
    exported = textshards.export(samples(task), tmp_path, splits="train", **shapes)
    written = exported.splits["train"]
    assert exported.shapes == shapes
    assert len(plain.read(task, written.files, **shapes)) == written.records
    assert (task == "segments") == (not any(count.kind == "cut" for count in written.counts))
    assert (
        textshards.report(imported(task, written.files[0], **shapes)).parts["train"].read == written.records
    )


def test_classes_can_be_numbered_as_infersent_numbers_them(build_table, tmp_path):
    rows = [("sentence1", "sentence2", "label"), ("a", "x", "entailment"), ("b", "x", "contradiction")]
    builder = build_table("pairs", train=rows, test=[("sentence1", "sentence2"), ("c", "x")])
    exported = textshards.export(builder, tmp_path, labels="contradiction,neutral,entailment")
    records = plain.read("pairs", [file for split in exported.splits.values() for file in split.files])
    assert {chr(r["sentence1"][0] - 1): r["label"] for r in records} == {"a": 2, "b": 0, "c": -1}


def test_shards_hold_the_same_records_and_replace_an_earlier_export(samples, tmp_path):
    whole = plain.read("texts", textshards.export(samples("texts"), tmp_path).splits["train"].files)
    with pytest.raises(OptionError, match=r"ids-train\.jsonl exists"):
        textshards.export(samples("texts"), tmp_path, splits="train", shards=3)
    textshards.export(samples("texts"), tmp_path, splits="train", shards=3, overwrite=True)
    files = sorted(map(str, tmp_path.glob("train*")))
    assert [file[-15:] for file in files] == [f"-0000{n}-of-00003" for n in range(3)]
    assert plain.read("texts", files) == whole and (tmp_path / "test.tfrecord").exists()
    assert len(set(map(json.loads, (tmp_path / "ids-train.jsonl").read_text().splitlines()))) == len(whole)


def test_export_refuses_what_a_layout_cannot_hold(build_table, samples, tmp_path):
    rows, folder = [("text", "label"), ("a", 0.5), ("b", 2)], tmp_path / "out"
    for dataset, options, message in (
        (build_table("texts", train=rows), {}, "real numbers"),
        (build_table("texts", train=rows, tokenizer="none"), {}, "holds strings"),
        (samples("segments"), {"max_segments": 2}, "at least the dataset's 4; got 2"),
        (samples("spans"), {"block_length": 16}, "would lose answers"),
        (samples("pairs"), {"labels": ["yes", "no"]}, "in some order"),
        (samples("pairs"), {"max_length": 8}, "takes the options labels"),
        (samples("pairs"), {"splits": "train,dev"}, "got 'dev'"),
    ):
        with pytest.raises(OptionError, match=message):
            textshards.export(dataset, folder, **options)
    assert not folder.exists()


@pytest.mark.parametrize(
    ("task", "file", "tokenizer"),
    [
        ("pairs", "snli/1000_samples_snli_1.0_train.jsonl", BERT),
        ("spans", "hotpotqa/hotpot_dev_distractor_v1_100.json", "FacebookAI/roberta-base"),
        ("candidates", "qangaroo/wikihop/dev.json", None),
    ],
)
def test_real_corpora(task, file, tokenizer, real_data, imported, tmp_path):
    splits = {"train": real_data / file}
    builder = textshards.build(task, name="real", splits=splits, tokenizer=tokenizer, data_dir=tmp_path)
    check_round_trip(task, builder, "train", tmp_path, imported, tokenizer=tokenizer)


def test_parade_own_records_equal_a_build_from_the_same_text(real_data, imported, tmp_path):
    folder, shapes = real_data / "parade", {"max_segments": 8, "max_seq_length": 384}
    theirs = imported("segments", {"test": folder / "records.tfrecord"}, tokenizer=BERT, **shapes)
    part = textshards.report(theirs).parts["test"]
    assert (part.read, part.written, [(c.kind, c.count) for c in part.counts]) == (
        150,
        100,
        [("skipped", 50)],
    )
    ours = textshards.build(
        "segments",
        name="ours",
        splits={"test": folder / "run.txt"},
        data_dir=tmp_path,
        corpus=folder / "corpus.tsv",
        queries=folder / "topics.txt",
        qrels=folder / "qrels.txt",
        **shapes,
    )
    wanted = sorted(map(str, plain.read("segments", str(folder / "records.tfrecord"), **shapes)[:100]))
    for name, dataset in (("a", theirs), ("b", ours)):
        files = textshards.export(dataset, tmp_path / name).splits["test"].files
        assert sorted(map(str, plain.read("segments", files, **shapes)[:100])) == wanted
