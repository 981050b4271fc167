from corpora import tar_of, tsv_of

SPLITS = {"train": "train", "validation": "dev", "test": "test"}


def files():
    def table(stem):
        return tsv_of(
            ["id", "sentence1", "sentence2", "label"],
            [1, f"The {stem} ferry left Oslo for Kiel .", "The ferry left Kiel for Oslo .", 0],
            [2, "`` Tides '' came out in May .", "In May `` Tides '' came out .", 1],
        )

    return {"archive": tar_of({f"final/{stem}.tsv": table(stem) for stem in SPLITS.values()})}


def expected(task, config):
    first = {"label": 0, "sentence1": "left oslo for kiel", "sentence2": "left kiel for oslo"}
    return {split: {"1": first, "2": {"label": 1, "sentence2": "in may"}} for split in SPLITS}
