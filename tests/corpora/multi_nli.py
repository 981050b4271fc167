from corpora import snli, zip_of

SPLITS = {"train": "train", "validation_matched": "dev_matched", "validation_mismatched": "dev_mismatched"}


def files():
    return {
        "archive": zip_of({f"multinli_1.0/multinli_1.0_{s}.jsonl": snli.lines(s) for s in SPLITS.values()})
    }


def expected(task, config):
    return {split: snli.examples(stem) for split, stem in SPLITS.items()}
