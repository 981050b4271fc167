import json

import numpy as np
import pytest

import textshards
from corpora import record
from textshards import InputError

ROWS = [
    {"id": "a", "context": "Ann met Bo and Bo left", "candidates": ["Ann", "Bo"], "answer": "Bo"},
    {"id": "b", "context": "so " * 9 + "Cy", "candidates": ["so", "Di", "Cy"], "answer": ["Cy", "Di"]},
]


@pytest.fixture(scope="module")
def builder(build_in, tmp_path_factory):
    return build_in(tmp_path_factory.mktemp("scores"), {"train": [row | {"question": "?"} for row in ROWS]})


def score(builder, name, by_id, split="train", **options):
    ids = textshards.load(builder, split, batch_size=1).example_ids
    outputs = [
        {"example_index": [ids.index(key)], name: np.array([row], float)} for key, row in by_id.items()
    ]
    return textshards.score(builder, split, outputs, **options)


def test_padded_candidates_never_win_and_any_right_answer_counts(builder):
    scores = score(builder, "scores", {"a": [-np.inf, -5, 9], "b": [0, 2, 1]})
    assert (scores.metrics, json.loads(scores.predictions)) == ({"accuracy": 1.0}, {"a": "Bo", "b": "Di"})
    scores = score(builder, "scores", {"a": [-np.inf, -np.inf, 9], "b": [0, 1, 2]}, as_index=True)
    assert (scores.metrics, json.loads(scores.predictions)) == ({"accuracy": 0.5}, {"a": 0, "b": 2})


def test_a_missing_output_scores_zero(builder):
    scores = score(builder, "scores", {"a": [0, 1]})
    assert (scores.metrics, scores.missing) == ({"accuracy": 0.5}, 1)


@pytest.mark.parametrize("name", ["position_scores", "position_logits"])
def test_positions_are_summed_over_mentions(builder, name):
    weights = {"a": [0.4, 0.01, 0.25, 0.01, 0.25, 0.01, 1e300, 1], "b": [0.06] * 9 + [0.46]}
    outputs = (
        weights if name == "position_scores" else {key: np.log(row) + 900 for key, row in weights.items()}
    )
    assert json.loads(score(builder, name, outputs).predictions) == {"a": "Bo", "b": "so"}
    cut = {key: row[:4] for key, row in outputs.items()}
    assert json.loads(score(builder, name, cut).predictions) == {"a": "Ann", "b": "so"}


def test_position_scores_agree_with_the_batchs_masks(builder):
    loader, rng = textshards.load(builder, "train", batch_size=2, buckets=[8, 16]), np.random.default_rng(0)
    for _ in range(10):
        outputs = []
        for batch in loader:
            weights = rng.random(batch["ans"].shape) ** 8
            sums = np.einsum("bcp,bp->bc", batch["cans"], weights)
            outputs.append((batch["example_index"], weights, sums))
        by_position = [{"example_index": index, "position_scores": weights} for index, weights, _ in outputs]
        by_candidate = [{"example_index": index, "scores": sums} for index, _, sums in outputs]
        assert textshards.score(loader, "train", by_position) == textshards.score(
            loader, "train", by_candidate
        )


@pytest.mark.parametrize(
    ("name", "row", "message"),
    [
        ("weights", [1, 2, 3], 'one of "scores"'),
        ("scores", [1] * 16, "position_scores"),
        ("scores", [1, 2], "too few"),
        ("position_scores", [-1] * 16, "position_logits"),
    ],
)
def test_bad_outputs(builder, name, row, message):
    with pytest.raises(InputError, match=message):
        score(builder, name, {"b": row})


def test_record_has_exact_match_f1_and_superglues_file(build):
    train = record.passage(True)
    train["qas"][0]["answers"].pop()
    train["qas"][1]["answers"] = [{"text": "the port ash!"}]
    builder = build({"train": [train], "test": [record.passage(False)]})
    outputs = {"0": [0, 0, 1], "1": [0, 1, 0]}  # "Voss" for "Mara Voss"; "Port Ash"
    scores = score(builder, "scores", outputs)
    assert scores.metrics == pytest.approx({"accuracy": 0, "exact_match": 0.5, "f1": (2 / 3 + 1) / 2})
    hidden = score(builder, "scores", outputs, "test")
    assert hidden.metrics == {}
    assert hidden.predictions == '{"idx": 0, "label": "Voss"}\n{"idx": 1, "label": "Port Ash"}\n'
