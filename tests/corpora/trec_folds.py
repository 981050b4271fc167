"""For the stand-ins of Robust04 and GOV2. Every query retrieves every document; the first is relevant."""


def topics(queries):
    return "".join(
        f"<top>\n<num> Number: {query}\n<title> heading {query}\n\n<desc> Description:\nsentence {query}\n\n"
        "<narr> Narrative:\nAnything goes.\n\n</top>\n\n"
        for query in queries
    ).encode()


def run(queries, documents):
    lines = (
        f"{q} Q0 {name} {rank} {9 - rank} bm25\n" for q in queries for rank, name in enumerate(documents, 1)
    )
    return "".join(lines).encode()


def qrels(queries, documents):
    return "".join(
        f"{q} 0 {name} {grade}\n" for q in queries for name, grade in zip(documents, (2, 0), strict=False)
    ).encode()


def expected_of(config, queries, documents):
    field, _, fold = config.partition("_fold")
    splits = {"train": {}, "test": {}}
    for number, query in enumerate(queries, 1):
        for rank, (name, word) in enumerate(documents.items()):
            text = word if rank else f"{'heading' if field == 'title' else 'sentence'} {query}"
            example = {"label": int(rank == 0), "input_ids": text, "num_segments": 1}
            splits["test" if number == int(fold) else "train"][f"{query} {name}"] = example
    return splits
