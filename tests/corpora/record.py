import json

from corpora import zip_of

TEXT = "Mara Voss sailed to Port Ash.\n@highlight\nVoss was late"
ENTITIES = [{"start": 0, "end": 8}, {"start": 20, "end": 27}, {"start": 41, "end": 44}]
FILES = {"train": "train", "validation": "val", "test": "test"}


def query(idx, text, entities, labelled):
    answers = [
        ENTITIES[at] | {"text": TEXT[ENTITIES[at]["start"] : ENTITIES[at]["end"] + 1]} for at in entities
    ]
    return {"query": text, "idx": idx} | ({"answers": answers} if labelled else {})


def passage(labelled):
    qas = [query(0, "@placeholder was late.", [0, 2], labelled), query(1, "To @placeholder.", [1], labelled)]
    return {"source": "Own", "passage": {"text": TEXT, "entities": ENTITIES}, "qas": qas, "idx": 0}


def files():
    members = {f"ReCoRD/{name}.jsonl": json.dumps(passage(name != "test")) + "\n" for name in FILES.values()}
    return {"archive": zip_of(members)}


def expected(task, config):
    shared = {"context_idxs": "mara voss sailed to port ash", "cans_idxs": "mara voss port ash voss"}
    return {
        split: {
            "0": shared | {"ques_idxs": "placeholder was late", "label": -1 if split == "test" else 0},
            "1": shared | {"ques_idxs": "to @ placeholder", "label": -1 if split == "test" else 1},
        }
        for split in FILES
    }
