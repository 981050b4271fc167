from corpora import tsv_of, zip_of

FIRST, SECOND = '"The gate was shut, she said.', "The gate stood open."
PAIR = {"sentence1": "the gate was shut", "sentence2": "the gate stood open"}
MNLI = [
    "index",
    "promptID",
    "pairID",
    "genre",
    "sentence1_parse",
    "sentence2_parse",
    "sentence1",
    "sentence2",
]

# config: folder, the columns without and with labels, and two rows of labels with their values
TASKS = {
    "qqp": ("QQP", ["id", "question1", "question2"], ["is_duplicate"], {("1",): 1, ("0",): 0}),
    "rte": (
        "RTE",
        ["index", "sentence1", "sentence2"],
        ["label"],
        {("not_entailment",): 1, ("entailment",): 0},
    ),
    "qnli": (
        "QNLI",
        ["index", "question", "sentence"],
        ["label"],
        {("not_entailment",): 1, ("entailment",): 0},
    ),
    "stsb": (
        "STS-B",
        ["index", "old_index", "sentence1", "sentence2"],
        ["score"],
        {("5.000",): 5, ("2.000",): 2},
    ),
    "mnli": ("MNLI", MNLI, ["label1", "gold_label"], {("neutral", "contradiction"): 2, ("neutral",) * 2: 1}),
}


def stems(config):
    ends = ["_matched", "_mismatched"] if config == "mnli" else [""]
    held_out = {f"validation{end}": f"dev{end}" for end in ends} | {
        f"test{end}": f"test{end}" for end in ends
    }
    return {"train": "train"} | held_out


def table(config, labelled):
    _, columns, label_columns, labels = TASKS[config]
    rows = [
        [n, *["x"] * (len(columns) - 3), FIRST, SECOND, *(cells * labelled)] for n, cells in enumerate(labels)
    ]
    return tsv_of(columns + label_columns * labelled, *rows)


def files():
    def mrpc(*rows):
        header = ["\ufeffQuality", "#1 ID", "#2 ID", "#1 String", "#2 String"]
        return tsv_of(header, *([*row, FIRST, SECOND] for row in rows)).replace("\n", "\r\n").encode()

    return {
        "mrpc_train": mrpc([1, 11, 12], [0, 21, 22], [0, 31, 32]),
        "mrpc_test": mrpc([1, 41, 42]),
        "mrpc_dev_ids": b"21\t22\n",
    } | {
        config: zip_of({f"{folder}/{s}.tsv": table(config, "test" not in s) for s in stems(config).values()})
        for config, (folder, *_) in TASKS.items()
    }


def expected(task, config):
    if config == "mrpc":
        labels = {"train": {"11 12": 1, "31 32": 0}, "validation": {"21 22": 0}, "test": {"41 42": 1}}
    else:
        values = list(TASKS[config][3].values())
        labels = {s: {str(n): -1 if "test" in s else v for n, v in enumerate(values)} for s in stems(config)}
    return {split: {name: PAIR | {"label": v} for name, v in rows.items()} for split, rows in labels.items()}
