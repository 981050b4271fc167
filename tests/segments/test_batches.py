import json
import random

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from segments.plain import counts, examples, passages_of, run_of

import textshards
from batches import listed
from textshards import OptionError
from textshards.tasks.segments import passages

CLS, SEP = 257, 258  # appended to the ids of "bytes"


def ids_of(text):
    return [byte + 1 for byte in text.encode()]


def cut(texts, **options):
    found = passages.cut_passages(pa.array(list(texts)), pa.chunked_array([list(texts.values())]), **options)
    strings = found.texts.arrow().to_pylist()
    return {name: strings[a:b] for name, a, b in zip(texts, found.bounds, found.bounds[1:], strict=False)}


@given(
    st.lists(st.text("aé \n\xa0\u2028\x1f\u200b", max_size=40), min_size=1),
    st.integers(1, 6),
    st.integers(0, 5),
)
def test_passages_follow_the_formula(texts, words, overlap):
    overlap %= words
    found = cut({str(n): text for n, text in enumerate(texts)}, words=words, overlap=overlap, most=99)
    assert list(found.values()) == [passages_of(text, words, overlap) for text in texts]


def test_a_long_document_keeps_its_ends_and_a_sample_that_depends_on_its_id_alone():
    text = " ".join(map(str, range(100)))
    found = cut({"a": text, "b": text}, words=1, overlap=0, most=8)
    for kept in found.values():
        numbers = list(map(int, kept))
        assert (len(set(numbers)), numbers[0], numbers[-1]) == (8, 0, 99) and numbers == sorted(numbers)
    assert found["a"] != found["b"]
    assert cut({"c": "x", "b": text}, words=1, overlap=0, most=8)["b"] == found["b"]
    assert [cut({"a": text}, words=1, overlap=0, most=most)["a"] for most in (1, 2)] == [["0"], ["0", "99"]]


@pytest.fixture
def mixed(rank):
    draw = random.Random(0)
    words = ["a", "kelp", "[SEP]", "naïve", "seventeen"]
    corpus = {f"d{n}": " ".join(draw.choices(words, k=draw.choice([0, 1, 2, 5, 9, 13]))) for n in range(20)}
    queries = {"1": "ab", "2": "kelp [CLS]"}
    builder = rank(
        run_of(**{f"q{query}": dict.fromkeys(corpus, 1) for query in queries}),
        queries="".join(f"{name}\t{text}\n" for name, text in queries.items()),
        corpus="".join(f"{name}\t{text}\n" for name, text in corpus.items()),
        passage_words=4,
        overlap=1,
        max_segments=4,
        max_seq_length=40,
    )
    return builder, queries, corpus


def test_every_field_at_every_length_and_in_both_views(mixed):
    builder, queries, corpus = mixed
    for options in (
        {},
        {"max_length": 20},
        {"max_length": 48},
        {"buckets": [8, 16, 32]},
        {"buckets": "auto"},
    ):
        found = examples(builder, **options)
        assert len(found) == 40
        for name, example in found.items():
            query, document = name.split()
            prefix, width = [CLS, *ids_of(queries[query]), SEP], example["input_ids"].shape[1]
            most = min(options.get("max_length", 40), 40)
            rows = [
                [*[*prefix, *ids_of(text)][: most - 1], SEP] for text in passages_of(corpus[document], 4, 1)
            ]
            padded = [row + [0] * (width - len(row)) for row in rows] + [[0] * width] * (4 - len(rows))
            assert example["input_ids"].tolist() == padded
            assert example["input_mask"].tolist() == (np.array(padded) > 0).tolist()
            assert example["segment_ids"].tolist() == [[0] * len(prefix) + [1] * (width - len(prefix))] * 4
            assert (example["num_segments"], example["label"]) == (len(rows), -1)
    for options in ({}, {"max_length": 20}, {"buckets": [8, 32]}):
        loader = textshards.load(builder, "test", batch_size=6, **options)
        assert listed(loader.as_tf_dataset()) == listed(loader)
    too_long = sum(
        any(len(ids_of(query + text)) + 3 > 40 for text in passages_of(document, 4, 1))
        for query in queries.values()
        for document in corpus.values()
    )
    assert 0 < too_long == counts(builder, "test")["documents with a passage too long for max_seq_length"][0]
    with pytest.raises(OptionError, match="at least 14"):
        examples(builder, max_length=13)


def test_rows_do_not_depend_on_how_many_are_made_at_once(mixed, rank, monkeypatch, tmp_path):
    before = listed(textshards.load(mixed[0], "test", batch_size=64))
    monkeypatch.setattr(passages, "BATCH_IDS", 100)
    again = rank(
        {"test": tmp_path / "test.run"},
        queries=tmp_path / "queries.txt",
        corpus=tmp_path / "corpus.txt",
        passage_words=4,
        overlap=1,
        max_segments=4,
        max_seq_length=40,
        overwrite=True,
    )
    assert listed(textshards.load(again, "test", batch_size=64)) == before


def test_the_query_part_has_at_most_64_tokens(rank):
    builder = rank(run_of(q1={"c": 1}), queries="1\t" + "x" * 100)
    assert examples(builder)["1 c"]["rows"] == [[CLS, *ids_of("x" * 62), SEP, *ids_of("green frogs"), SEP]]
    assert counts(builder, "test")["queries of more than 64 tokens"] == (1, ["1 c"])


def test_a_roberta_template_and_pad_id(rank, tmp_path):
    from tokenizers import Tokenizer, models, pre_tokenizers, processors

    vocabulary = ["<s>", "<pad>", "</s>", "<unk>", "red", "Ġred", "fox", "Ġfox", "the", "runs", "Ġruns"]
    library = Tokenizer(models.WordLevel({token: n for n, token in enumerate(vocabulary)}, "<unk>"))
    library.add_special_tokens(vocabulary[:4])
    library.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    library.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0), add_prefix_space=False)
    library.save(str(tmp_path / "tokenizer.json"))
    options = {"passage_words": 2, "overlap": 0, "max_segments": 3, "max_seq_length": 16}
    example = examples(rank(run_of(q1={"a": 1}), tokenizer=tmp_path / "tokenizer.json", **options))["1 a"]
    assert example["rows"] == [library.encode("red fox", text).ids for text in ("the red", "fox runs")]
    assert set(example["input_ids"][example["input_mask"] == 0]) == {1}
    assert not example["segment_ids"].any()


def test_classification_has_no_query_part(build_table):
    rows = [("id", "text", "label"), ("x", "one two<br />three", "pos"), ("y", "four", "neg")]
    builder = build_table("segments", train=rows, passage_words=2, overlap=1, keep_breaks=False)
    found = examples(builder, "train")
    assert found["x"]["rows"] == [[CLS, *ids_of(text), SEP] for text in ("one two", "two three")]
    assert [found[name]["label"] for name in "xy"] == [1, 0]
    assert not found["x"]["segment_ids"].any()
    outputs = {"example_index": [0, 1], "logits": [[0, 1], [0, 1]]}
    assert textshards.score(builder, "train", outputs).metrics["accuracy"] == 0.5


def test_real_valued_labels(build_table):
    content = json.dumps({"text": "one", "label": 0.5})
    label = examples(build_table("segments", train=content, suffix=".jsonl"), "train")["0"]["label"]
    assert (label, label.dtype) == (0.5, np.float32)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"overlap": 150}, "overlap must be below passage_words"),
        ({"query_field": "body"}, "query_field must be one of"),
        ({"depth": {"dev": 3}}, "is given for dev"),
        ({"validation": True}, "need fold"),
        ({"corpus": None}, "needs the option corpus"),
        ({"queries": None}, "option queries"),
        ({"tokenizer": "none"}, "needs a tokenizer"),
    ],
)
def test_options_that_do_not_fit(rank, options, message):
    with pytest.raises(OptionError, match=message):
        rank(run_of(q1={"a": 1}), **options)
