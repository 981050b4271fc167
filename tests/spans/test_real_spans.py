import functools
import json
import re

import pytest
from spans.oracle import BERT, TOKENIZERS, blocks_by_id, check_spans, library, marked

import textshards

FILES = {
    "squad1": "squad/dev-v1.1.subset.json",
    "squad2": "squad/dev-v2.0.subset.json",
    **{language: f"xquad/xquad.{language}.json" for language in ("en", "de", "zh")},
}
QUESTIONS = 300  # of each file; None checks them all, in about a minute


@pytest.fixture
def build_real(real_data, tmp_path):
    def build_real(splits, **options):
        splits = {split: real_data / path for split, path in splits.items()}
        return textshards.build("spans", name="real", splits=splits, data_dir=tmp_path, workers=1, **options)

    return build_real


@pytest.mark.parametrize("tokenizer", TOKENIZERS)
@pytest.mark.parametrize(("length", "overlap"), [(512, 128), (96, 32)])
def test_every_span_is_the_smallest_that_covers_its_answer(build_real, real_data, tokenizer, length, overlap):
    dataset = build_real(
        FILES, tokenizer=tokenizer, block_length=length, overlap=overlap, max_examples_per_split=QUESTIONS
    )
    for split, path in FILES.items():
        questions = [
            (
                question["id"],
                paragraph["context"],
                [(a["text"], a["answer_start"]) for a in question["answers"]],
            )
            for article in json.loads((real_data / path).read_bytes())["data"]
            for paragraph in article["paragraphs"]
            for question in paragraph["qas"]
        ]
        lost = check_spans(dataset, split, tokenizer, questions[:QUESTIONS], overlap)
        assert lost == 0 or length == 96
        assert textshards.score(dataset, split, oracle=True).metrics["exact_match"] > 0.95


def fewest_groups(sizes, rows):
    """A lower bound: the linear programme over all ways to fill a group, as a flow through its rows."""
    optimize = pytest.importorskip("scipy.optimize")
    arcs = [(start, size) for size in {1, *sizes} for start in range(rows - size + 1)]
    flow = [[(start + size == row) - (start == row) for start, size in arcs] for row in range(1, rows)]
    cover = [[-(size == wanted) for _, size in arcs] for wanted in set(sizes)]
    counts = [-sizes.count(wanted) for wanted in set(sizes)]
    result = optimize.linprog([start == 0 for start, _ in arcs], cover, counts, flow, [0] * len(flow))
    return -int(-(result.fun - 1e-6) // 1)


@pytest.mark.parametrize(("length", "overlap"), [(512, 128), (96, 32)])
def test_hotpot_flags_and_filler(build_real, real_data, length, overlap):
    path = "hotpotqa/hotpot_dev_distractor_v1_100.json"
    dataset = build_real({"dev": path}, block_length=length, overlap=overlap)
    found, questions = (
        blocks_by_id(dataset, "dev", batch_size=128),
        json.loads((real_data / path).read_bytes()),
    )
    assert len(found) == len(questions) == 103
    for question in questions:
        blocks = iter(found[question["_id"]])
        for title, sentences in question["context"]:
            ids, done = library(BERT).encode("".join(sentences), add_special_tokens=False).ids, False
            while not done:
                block = next(blocks)
                own = block["token_ids"][block["prefix_length"] : block["input_mask"].sum() - 1].tolist()
                assert any(ids[start : start + len(own)] == own for start in range(len(ids)))
                assert block["answer_type"] == {"yes": 1, "no": 2}.get(question["answer"], 0)
                assert block["is_supporting_fact"] == (title in dict(question["supporting_facts"]))
                done = own == ids[-len(own) :]
        assert next(blocks, None) is None
    sizes = list(map(len, found.values()))
    steps = textshards.load(dataset, "dev", batch_size=128).steps_per_epoch
    assert sum(sizes) / 128 / fewest_groups(sizes, 128) - sum(sizes) / 128 / steps <= 0.02
    assert textshards.score(dataset, "dev", oracle=True).metrics["joint_f1"] > 0.98


@pytest.mark.parametrize("domain", ["wikipedia", "web"])
def test_trivia_spans_spell_an_alias(build_real, real_data, domain):
    dataset = build_real({"dev": f"triviaqa/qa/{domain}-*.json"}, evidence=real_data / "triviaqa/evidence")
    found, letters = blocks_by_id(dataset, "dev"), functools.partial(re.sub, r"\W", "")
    for path in real_data.glob(f"triviaqa/qa/{domain}-*.json"):
        for question in json.loads(path.read_bytes())["Data"]:
            answer, blocks = question["Answer"], found[question["QuestionId"]]
            aliases = {letters(alias.lower()) for alias in answer["Aliases"] + answer["NormalizedAliases"]}
            spans = [b["token_ids"][begin : end + 1].tolist() for b in blocks for begin, end, _ in marked(b)]
            assert spans and {letters(library(BERT).decode(span)) for span in spans} <= aliases
