import json

CONTEXT = [
    ["Brill", ["Brill is a village.", " It lies on Lake Orrin."]],
    ["Lake Orrin", ["The lake freezes."]],
]
TEXT = "Brill is a village. It lies on Lake Orrin.\n\nThe lake freezes."
ANSWERS = {"Lake Orrin": 0, "yes": 1, "no": 2}


def hotpot_of(name):
    questions = [
        {"_id": f"{name}-{kind}", "question": "What of Brill?", "context": CONTEXT} for kind in range(3)
    ]
    if not name.startswith("test"):
        for question, answer in zip(questions, ANSWERS, strict=True):
            question |= {
                "answer": answer,
                "supporting_facts": [["Brill", 1]],
                "type": "bridge",
                "level": "easy",
            }
    return json.dumps(questions).encode()


def files():
    return {name: hotpot_of(name) for name in ("train", "dev_distractor", "dev_fullwiki", "test_fullwiki")}


def expected(task, config):
    names = {"train": "train", "validation": f"dev_{config}"}
    return {
        split: {
            f"{name}-{kind}": {
                "token_ids": "the lake freezes",
                "context": TEXT,
                "answer_type": -1 if split == "test" else kind,
            }
            for kind in ANSWERS.values()
        }
        for split, name in (names | {"test": "test_fullwiki"} if config == "fullwiki" else names).items()
    }
