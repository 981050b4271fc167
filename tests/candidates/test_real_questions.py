"""Every field of every real record, against the plain oracle."""

import pytest
from candidates import oracle

import textshards

CBT = "cbt/CBTest/data/cbtest_{}_{}.txt"
CBT_FILES = {"train": "train", "validation": "valid_2000ex", "test": "test_2500ex"}
CORPORA = {
    **{
        kind: (oracle.read_cbt, {split: CBT.format(kind, name) for split, name in CBT_FILES.items()})
        for kind in ("NE", "CN")
    },
    **{
        f"wikihop{masked}": (
            oracle.read_qangaroo,
            {split: f"qangaroo/wikihop/{split}{masked}.json" for split in ("train", "dev")},
        )
        for masked in ("", ".masked")
    },
    "record": (
        oracle.read_record,
        {split: f"record/superglue_sample/{split}.jsonl" for split in ("train", "val", "test")},
    ),
    "cosmosqa": (oracle.read_cosmosqa, {"train": "cosmosqa/valid.csv"}),
}


@pytest.mark.parametrize("corpus", CORPORA)
def test_all_fields_equal_the_oracles(build, real_data, corpus):
    read, names = CORPORA[corpus]
    builder = build({split: real_data / name for split, name in names.items()})
    examples = {split: read(real_data / name) for split, name in names.items()}
    for split, wanted in examples.items():
        loader = textshards.load(builder, split, batch_size=64 if corpus == "cosmosqa" else 2)
        assert {count.reason for count in loader.report} <= {"a word longer than 16 characters"}
        oracle.check(loader, wanted, examples["train"])
        if any(each.right for each in wanted.values()):
            assert set(textshards.score(builder, split, oracle=True).metrics.values()) == {1.0}


@pytest.mark.parametrize("corpus", ["NE", "wikihop", "record"])
def test_with_glove_and_cuts(build, real_data, corpus):
    read, names = CORPORA[corpus]
    vectors = real_data / "vectors/glove.500.50d.txt"
    builder = build({split: real_data / name for split, name in names.items()}, vectors=vectors)
    vocabulary = [line.split(" ")[0] for line in vectors.read_text("utf-8").splitlines()]
    assert textshards.embeddings(builder).shape == (len(vocabulary) + 2, 50)
    limits = {"para_limit": 150, "ques_limit": 5, "char_limit": 4, "candidate_limit": 1}
    for split, name in names.items():
        loader = textshards.load(builder, split, batch_size=2, **limits)
        oracle.check(loader, read(real_data / name), read(real_data / names["train"]), vocabulary)
