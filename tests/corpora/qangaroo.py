import json

from corpora import zip_of

FILES = {"train": "train", "validation": "dev"}
# The query, the supports with a gap for each candidate, and the candidates.
ENTRIES = {
    "wikihop": (
        "located_in gull rock",
        ["Gull Rock lies off {1} .", "A road joins {0} ."],
        ["Elm Bay", "Ash"],
    ),
    "medhop": ("interacts_with DB1?", ["DB1 binds P7 .", "{1} blocks P7 , unlike {0} ."], ["DB2", "DB3"]),
}


def entry(corpus, name, masked):
    query, supports, names = ENTRIES[corpus]
    names = ["___MASK4___", "___MASK41___"] if masked else names
    candidates = names if masked or corpus == "medhop" else [each.lower() for each in names]
    return {
        "id": f"{corpus}_{name}_0",
        "query": query,
        "supports": [support.format(*names) for support in supports],
        "candidates": candidates,
        "answer": candidates[1],
    }


def files():
    members = {
        f"qangaroo_v1.1/{corpus}/{name}{'.masked' * masked}.json": json.dumps(
            [entry(corpus, name, masked)], indent=4
        )
        for corpus in ENTRIES
        for name in FILES.values()
        for masked in (False, True)
    }
    return {"archive": zip_of(members)}


def expected(task, config):
    corpus, masked = config.removeprefix("masked_"), config.startswith("masked_")
    entries = {split: entry(corpus, name, masked) for split, name in FILES.items()}
    return {
        split: {each["id"]: {"context_idxs": " ".join(each["supports"]).lower(), "label": 1}}
        for split, each in entries.items()
    }
