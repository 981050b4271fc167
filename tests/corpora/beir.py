import json

from corpora import tsv_of, zip_of

FILES = {
    "scifact": ("train", "test"),
    "nfcorpus": ("train", "dev", "test"),
    "fiqa": ("train", "dev", "test"),
    "trec_covid": ("test",),
}
TOPICS = {"train": "otters", "dev": "herons", "test": "beavers"}


def archive(name):
    folder = name.replace("_", "-")
    corpus = [
        {"_id": f"{split}-{n}", "title": title, "text": f"Notes on {topic}.", "metadata": {}}
        for split, topic in TOPICS.items()
        for n, title in enumerate(["River life", ""])
    ]
    queries = [{"_id": f"q-{split}", "text": topic, "metadata": {}} for split, topic in TOPICS.items()]
    members = {
        f"{folder}/{file}.jsonl": "".join(json.dumps(row) + "\n" for row in rows)
        for file, rows in (("corpus", corpus), ("queries", queries))
    }
    for split in FILES[name]:
        header = ("query-id", "corpus-id", "score")
        members[f"{folder}/qrels/{split}.tsv"] = tsv_of(header, (f"q-{split}", f"{split}-0", 1))
    return zip_of(members)


def files():
    return {name: archive(name) for name in FILES}


def expected(task, config):
    return {
        "validation" if split == "dev" else split: {
            f"q-{split} {split}-0": {"label": 1, "input_ids": f"river life notes on {TOPICS[split]}"},
            f"q-{split} {split}-1": {"label": 0, "input_ids": f"{TOPICS[split]} notes on"},
        }
        for split in FILES[config]
    }
