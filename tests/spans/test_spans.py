import json
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from spans.oracle import (
    BERT,
    ROBERTA,
    TOKENIZERS,
    blocks_by_id,
    check_spans,
    counted,
    library,
    marked,
    oracle_answers,
    row,
    spelt,
)

import textshards
from textshards.tasks.spans.blocks import cut_blocks
from textshards.tasks.spans.columns import Offsets, pack_offsets, unpack_offsets

PARTS = [
    *(
        "Oslo",
        "unbelievably",
        "1920s",
        "naïve",
        "cafe\u0301",
        "İstanbul",
        "straße",
        "ΟΔΟΣ",
        "ﬁn",
        "½",
        "x" * 120,
    ),
    *("北京", "大学", "こんにちは", "한국어", "สวัสดี", "नमस्ते", "مرحبا", "🙂", "👩\u200d🔬", "\U0001d518"),
    *(" ", " ", " ", " ", "  ", "\n", "\r\n", "\t", "\u00a0", "\u3000", "\u200b", "\u00ad", "\x00", " " * 40),
    *(".", ",", "-", "'s", "“", "…", "\ufffd"),
]


@pytest.mark.parametrize("tokenizer", TOKENIZERS)
def test_spans_map_back_to_their_characters(build, tokenizer):
    rows = [
        row("spaces", "  Ada\r\nwent  to Oslo.", ("Oslo", 16)),
        row("wide", "\u0130stanbul \U0001f642 cafe\u0301 Paris", ("Paris", 17)),
        row("accent", "\u0130stanbul \U0001f642 cafe\u0301 Paris", ("cafe\u0301", 11)),
        row("padded", "It is in Oslo today.", (" Oslo ", 8)),
        row("inside", "It ran 1920s-1931.", ("1920", 7)),
    ]
    dataset = build(rows, tokenizer=tokenizer)
    answers = oracle_answers(dataset)
    assert answers.pop("inside") in ("1920", "1920s")
    assert answers == {"spaces": "Oslo", "wide": "Paris", "accent": "cafe\u0301", "padded": "Oslo"}
    given = [(r["id"], r["context"], [tuple(r["answers"][0].values())]) for r in rows]
    assert check_spans(dataset, "train", tokenizer, given, 128) == counted(dataset, "wrong offset") == 0


@pytest.mark.parametrize(
    ("tokenizer", "seed"), [*zip(TOKENIZERS, range(3), strict=True), (BERT, 3), (ROBERTA, 4)]
)
def test_random_unicode_contexts_answers_and_block_sizes(build, tokenizer, seed):
    rng, rows, given = random.Random(seed), [], []
    for number in range(300):
        parts = [rng.choice(PARTS) if rng.random() < 0.9 else chr(rng.randrange(0xD800)) for _ in range(60)]
        context = "".join(parts[: rng.randrange(60)]) + "end"
        starts = [rng.randrange(len(context)) for _ in range(rng.randrange(3))]
        answers = [(context[start : start + rng.randrange(1, 25)], start) for start in starts]
        answers = [answer for answer in answers if answer[0].strip()] or [("end", len(context) - 3)]
        rows.append(row(str(number), context, *answers, question="why " * rng.randrange(30)))
        given.append((str(number), context, answers))
    length, overlap = rng.randrange(12, 60), rng.randrange(20)
    dataset = build(rows, tokenizer=tokenizer, block_length=length, overlap=overlap)
    assert 0 < check_spans(dataset, "train", tokenizer, given, overlap) < 250


def test_a_sentencepiece_model_with_byte_fallback(build, tmp_path):
    import sentencepiece

    options = {"vocab_size": 280, "byte_fallback": True, "hard_vocab_limit": False, "minloglevel": 2}
    with (tmp_path / "s.model").open("wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(["a fox ran"] * 9), model_writer=file, **options
        )
    context = "a 🙂 fox 北京 ran"
    rows = [row(text, context, (text, context.index(text))) for text in ("🙂", "北", "京", "fox 北京")]
    dataset = build(rows, tokenizer=tmp_path / "s.model")
    decode = sentencepiece.SentencePieceProcessor(str(tmp_path / "s.model")).decode
    for text, (block,) in blocks_by_id(dataset).items():
        ((begin, end, _),) = marked(block)
        assert decode(block["token_ids"][begin : end + 1].tolist()) == oracle_answers(dataset)[text] == text


def test_the_overlap_starts_at_a_word():
    tokens = np.array([1, 2, 3, 10, 11, 20, 21, 22, 23, 31])
    blocks = cut_blocks(*np.array([[0], [10], [5], [3]]), np.isin(tokens, [2, 3, 22]))
    assert [tokens[start:end].tolist() for start, end in zip(blocks.starts, blocks.ends, strict=True)] == [
        [1, 2, 3, 10, 11],
        [10, 11, 20, 21, 22],
        [20, 21, 22, 23, 31],
    ]


@given(
    st.lists(
        st.tuples(st.lists(st.booleans(), max_size=30), st.integers(1, 9), st.integers(0, 8)), min_size=1
    )
)
@settings(max_examples=60)
def test_blocks_equal_those_of_a_queue(stretches):
    expected, continues, rows = [], [], []
    for number, (flags, room, overlap) in enumerate(stretches):
        origin, overlap = len(continues), overlap % room
        continues += flags
        rows.append((origin, len(continues), room, overlap))
        block, waiting = [], list(range(origin, len(continues)))
        while True:
            block = block[max(0, len(block) - overlap) :]
            while block and continues[block[0]]:
                del block[0]
            while waiting and len(block) < room:
                block.append(waiting.pop(0))
            expected.append((number, list(block)))
            if not waiting:
                break
    blocks = cut_blocks(*np.array(rows).T, np.array(continues, bool))
    assert [(number, list(range(start, end))) for number, start, end in zip(*blocks, strict=True)] == expected


@given(st.lists(st.lists(st.tuples(st.integers(-2, 300), st.integers(0, 300), st.booleans())), min_size=1))
@settings(max_examples=40)
def test_offsets_survive_storage(documents):
    expected = []
    for tokens in documents:
        gaps, sizes, continues = np.array(tokens, np.int64).reshape(-1, 3).T
        expected.append(Offsets(np.cumsum(gaps + sizes) - sizes, np.cumsum(gaps + sizes), continues > 0))
    counts, origins = list(map(len, documents)), 10**6 * np.arange(len(documents))
    begins, ends, continues = map(np.concatenate, zip(*expected, strict=True))
    shift = np.repeat(origins, counts)
    packed = pack_offsets(Offsets(begins + shift, ends + shift, continues), np.cumsum([0, *counts]), origins)
    for number, offsets in enumerate(expected):
        np.testing.assert_array_equal(
            unpack_offsets(*(c.take(np.array([number])).values for c in packed)), offsets
        )


def test_a_wrong_offset_is_repaired_or_counted(build):
    rows = [
        row("fox", "red fox, blue fox", ("blue", 0), ("green", 0)),
        row("nearest", "fox, red fox, blue fox", ("fox", 11)),
        row("past", "red Fox", ("fox", 900)),
    ]
    dataset = build(rows[:1], tokenizer="bytes")
    assert spelt(blocks_by_id(dataset)["fox"]) == ["blue"]
    assert (counted(dataset, "wrong offset"), counted(dataset, "do not occur")) == (1, 1)
    found = blocks_by_id(build(rows, tokenizer="bytes"))
    assert marked(found["nearest"][0])[0][0] - found["nearest"][0]["prefix_length"] == 9
    assert spelt(found["past"]) == ["Fox"]


def test_an_answer_across_an_edge_is_only_in_blocks_that_hold_all_of_it(build):
    context = "a b c d e f g h i j k l"  # blocks of six words: a-f, e-j, i-l
    rows = [
        row(text, context, (text, context.index(text)), question="q") for text in ("f g", "e f", "d e f g")
    ]
    dataset = build(rows, block_length=10, overlap=2)
    assert {name: list(map(marked, blocks)) for name, blocks in blocks_by_id(dataset).items()} == {
        "f g": [[], [(4, 5, 1)], []],
        "e f": [[(7, 8, 1)], [(3, 4, 1)], []],
        "d e f g": [[], [], []],
    }
    assert counted(dataset, "no block holds") == 1
    loader = textshards.load(dataset, "train", batch_size=8, training=True)
    assert [(count.kind, count.count) for count in loader.report] == [("skipped", 1)]
    assert {name: len(b) for name, b in blocks_by_id(dataset, training=True).items()} == {"f g": 3, "e f": 3}


def test_a_question_that_leaves_less_room_than_the_overlap(build):
    context = "".join(map(chr, range(48, 123)))
    dataset = build([row("long", context, ("A", 17), question="q" * 99)], tokenizer="bytes", block_length=16)
    blocks = blocks_by_id(dataset)["long"]
    assert {int(block["prefix_length"]) for block in blocks} == {10}
    assert {chr(i - 1) for b in blocks for i in b["token_ids"][10 : b["input_mask"].sum() - 1]} == set(
        context
    )
    assert len(blocks) <= 25  # five tokens each, of which at most two overlap
    assert (counted(dataset, "longer than 8 tokens"), counted(dataset, "overlap was shrunk")) == (1, 1)


def test_a_block_is_the_tokenizers_own_pair(build):
    question, context = "Press [SEP] or <s>?", "Type </s> or [CLS] here."
    for name, closing in ((BERT, True), (ROBERTA, True), (ROBERTA, False)):
        dataset = build(
            [row("0", context, "here", question=question)], tokenizer=name, closing_separator=closing
        )
        (block,), pad_id = blocks_by_id(dataset)["0"], int(name == ROBERTA)
        ids = library(name).encode(question, context).ids[: None if closing else -1]
        assert block["token_ids"].tolist() == ids + [pad_id] * (512 - len(ids))
        assert block["input_mask"].tolist() == [1] * len(ids) + [0] * (512 - len(ids))


def test_chinese_blocks_overlap_under_byte_level_bpe(build):
    dataset = build([row("0", "北京大学" * 20, ("大学", 2))], tokenizer=ROBERTA, block_length=64, overlap=20)
    first, second, *_ = blocks_by_id(dataset)["0"]
    decode = library(ROBERTA).decode
    assert decode(second["token_ids"][second["prefix_length"] :].tolist())[0] in "北京大学"
    assert (
        marked(first)
        and check_spans(dataset, "train", ROBERTA, [("0", "北京大学" * 20, [("大学", 2)])], 20) == 0
    )
    table = (
        textshards.load(dataset, "train", batch_size=1)
        .prepared.table("train", ["blocks"])["blocks"][0]
        .as_py()
    )
    assert table[4] - table[11 + 3] >= 18


ALIASES = [
    ("Ann met Anna; ANN left.", ["ann"], ["Ann", "ANN"]),
    (
        "Campbell-Bannerman, or Campbell\nBannerman",
        ["Campbell Bannerman"],
        ["Campbell-Bannerman", "Campbell\nBannerman"],
    ),
    ("the U.S. and the US, thus", ["U.S."], ["U.S.", "US"]),
    ("O’Neil or ONeil", ["O'Neil"], ["O’Neil", "ONeil"]),
    ("1,000 or 1000 or 10.00 or 1-000 or 1,000,000", ["1000"], ["1,000", "1000"]),
    ("3.5 and 35 and 3", ["3"], ["3"]),
    ("a note, not e", ["note"], ["note"]),
    ("İzmir and ΟΔΟΣ, cafe\u0301", ["izmir", "οδος", "café"], ["İzmir", "ΟΔΟΣ", "cafe\u0301"]),
    ("他在北京大学读书", ["北京"], ["北京"]),
    ("Press ? now", ["?"], ["?"]),
    ("New York City", ["New York", "york city", "new york"], ["New York", "York City"]),
]


def test_answers_without_offsets_are_every_occurrence_of_any_alias(build):
    rows = [row(context, context, *aliases) for context, aliases, _ in ALIASES]
    found = blocks_by_id(build(rows, tokenizer="bytes"))
    assert {name: spelt(blocks) for name, blocks in found.items()} == {c: spans for c, _, spans in ALIASES}


def test_overflowing_annotations_are_counted(build):
    dataset = build([row("0", "Bo, Bo, Bo, Bo, Bo", "bo")], tokenizer="bytes", max_annotations=3)
    blocks = blocks_by_id(dataset)["0"]
    assert spelt(blocks) == spelt(blocks, "entity") == ["Bo"] * 3
    assert counted(dataset, "answer annotations past") == counted(dataset, "entity annotations past") == 2


def test_entities_by_rule(build):
    context = "The mill of J. R. Pike stood in New York. In May I saw the lord of the flies."
    context += " Émile O'Neil-Smith left."
    dataset = build([row("0", context, "mill", title="lord_of_the_flies (film)")], tokenizer="bytes")
    expected = ["J. R. Pike", "New York", "May I", "lord of the flies", "Émile O'Neil-Smith"]
    assert spelt(blocks_by_id(dataset)["0"], "entity") == expected
    assert not marked(blocks_by_id(build([row("0", context, "mill")], entities="none"))["0"][0], "entity")


def test_given_entities_are_clipped_at_block_edges(build):
    entities = [[2, 9, "place"], {"start": 0, "end": 1, "label": "person"}, [11, 12]]
    rows = [
        row("given", "abcdefghijKL", ("a", 0), question="", entities=entities),
        row("none", "Oslo", "Oslo", entities=[]),
    ]
    found = blocks_by_id(build(rows, tokenizer="bytes", block_length=9, overlap=0))
    assert [marked(block, "entity") for block in found["given"]] == [
        [(2, 2, 2), (4, 7, 3)],
        [(2, 4, 3), (7, 7, 1)],
    ]
    assert not spelt(found["none"], "entity")
    wide = blocks_by_id(build([row("0", "Oslo", "Oslo", entities=[[0, 4, 5_000_000]])]))
    assert [label for _, _, label in marked(wide["0"][0], "entity")] == [5_000_000]
    with pytest.raises(textshards.InputError, match="line 1: an entity runs from 0 to 9"):
        build([row("0", "Oslo", "Oslo", entities=[[0, 9]])])


def test_entities_from_spacy(build, tmp_path):
    spacy = pytest.importorskip("spacy")
    model = spacy.blank("en")
    model.add_pipe("entity_ruler", name="ner").add_patterns([{"label": "FISH", "pattern": "trout"}])
    model.to_disk(tmp_path / "model")
    context = "Brill sells trout.\n" * 1200  # more than one of the stretches that spaCy is given
    dataset = build(
        [row("0", context, "Brill")],
        tokenizer="bytes",
        entities=f"spacy:{tmp_path}/model",
        overlap=0,
        block_length=8 + 19 * 10,
    )
    assert spelt(blocks_by_id(dataset)["0"], "entity") == ["trout"] * 1200
    with pytest.raises(textshards.OptionError, match="installed spaCy model"):
        build([row("0", "Oslo", "Oslo")], entities="spacy:no_such_model")


def hotpot(name, answer, facts, *paragraphs):
    return {"_id": name, "question": "q", "answer": answer, "supporting_facts": facts, "context": paragraphs}


def test_hotpot_types_facts_and_paragraphs(build):
    long, short = ["Long", ["a b c d e f.", " g h i."]], ["Short", ["x y."]]
    questions = [
        hotpot("no", "no", [["T", 0]], ["T", ["Nobody knows"]]),
        hotpot("yes", "yes", [["Short", 0]], long, short),
        hotpot("span", "x y", [["Long", 1]], short, long, short),
        hotpot("across", "y a", [], short, long),
        hotpot("odd", "x", [["Short", 902], ["Absent", 0], ["Empty", 0]], ["Empty", []], short),
        hotpot("bare", "x", []),
    ]
    dataset = build(json.dumps(questions), file="hotpot.json", block_length=10, overlap=2)
    found = blocks_by_id(dataset, sentences=True)
    assert {
        name: [(block["answer_type"], block["is_supporting_fact"], len(marked(block))) for block in blocks]
        for name, blocks in found.items()
    } == {
        "no": [(2, 1, 0)],
        "yes": [(1, 0, 0), (1, 0, 0), (1, 0, 0), (1, 1, 0)],
        "span": [(0, 0, 1), (0, 1, 0), (0, 1, 0), (0, 1, 0), (0, 0, 1)],
        "across": [(0, 0, 0)] * 4,
        "odd": [(0, 1, 1)],
        "bare": [(0, 0, 0)],
    }
    assert [marked(block, "sentence") for block in found["span"][1:4]] == [
        [(3, 8, 1)],
        [(3, 5, 1), (6, 8, 2)],
        [(3, 5, 2)],
    ]
    assert (counted(dataset, "unresolved"), counted(dataset, "empty")) == (3, 2)
    assert oracle_answers(dataset)["sp"]["span"] == [["Long", 1]]


def test_a_shared_context_is_tokenized_once(build, monkeypatch):
    from textshards.tasks.spans import documents

    seen, original = [], documents.Documents.__init__
    monkeypatch.setattr(
        documents.Documents, "__init__", lambda self, items, t: seen.extend(items) or original(self, items, t)
    )
    build([row(str(number), f"context {number % 3}", "context") for number in range(30)])
    assert sorted(document.text for document in seen) == ["context 0", "context 1", "context 2"]
