from corpora import tar_of

KINDS = ("NE", "CN", "V", "P")
FILES = {"train": "train", "validation": "valid_2000ex", "test": "test_2500ex"}
CANDIDATES = ("Mara", "boat", "rowed", "under", "Bo", "mill", "sang", "over", "hen", "lamp")


def question(kind, label):
    """Each kind has its own sentence, and each split its own labels."""
    sentences = ["Mara rowed the boat under the mill ."] * 19 + [f"Bo did n't say {kind} ."]
    last = f"the XXXXX rowed .\t{CANDIDATES[label]}\t\t{'|'.join(CANDIDATES)}"
    return "".join(f"{number} {line}\n" for number, line in enumerate([*sentences, last], 1)) + "\n"


def files():
    members = {
        f"CBTest/data/cbtest_{kind}_{name}.txt": question(kind, 2 * at) + question(kind, 2 * at + 1)
        for kind in KINDS
        for at, name in enumerate(FILES.values())
    }
    return {"archive": tar_of(members | {"CBTest/data/cbt_train.txt": "_BOOK_TITLE_ : A whole book\n"})}


def expected(task, config):
    return {
        split: {
            str(row): {
                "context_idxs": f"bo did n't say {config.lower()} .",
                "ques_idxs": "the xxxxx rowed",
                "label": 2 * at + row,
            }
            for row in range(2)
        }
        for at, split in enumerate(FILES)
    }
