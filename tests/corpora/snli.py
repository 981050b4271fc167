import json

from corpora import zip_of

SPLITS = {"train": "train", "validation": "dev", "test": "test"}
LABELS = ["neutral", "-", "contradiction", "entailment"]


def lines(stem):
    rows = (
        {
            "annotator_labels": ["neutral"],
            "gold_label": label,
            "pairID": f"{stem}#{number}",
            "sentence1": "A heron waits by the weir.",
            "sentence1_parse": "(ROOT (NP x))",
            "sentence2": ["It is hungry.", "It is old.", "It flies.", "A bird waits."][number],
        }
        for number, label in enumerate(LABELS)
    )
    return "".join(json.dumps(row) + "\n" for row in rows)


def examples(stem):
    return {
        f"{stem}#0": {"label": 1, "sentence1": "a heron waits by the weir", "sentence2": "it is hungry"},
        f"{stem}#2": {"label": 2, "sentence2": "it flies"},
        f"{stem}#3": {"label": 0, "sentence2": "a bird waits"},
    }


def files():
    members = {f"snli_1.0/snli_1.0_{stem}.jsonl": lines(stem) for stem in SPLITS.values()}
    junk = {
        "snli_1.0/Icon\r": "",
        "__MACOSX/snli_1.0/._snli_1.0_dev.jsonl": "\0",
        "snli_1.0/README.txt": "Hi",
    }
    return {"archive": zip_of(junk | members)}


def expected(task, config):
    return {split: examples(stem) for split, stem in SPLITS.items()}
