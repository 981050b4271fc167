import gzip
import json

IN_DOMAIN = ("hotpot_qa", "natural_questions", "news_qa", "search_qa", "squad", "trivia_qa")
OUT_OF_DOMAIN = ("bio_asq", "drop", "duo_rc", "race", "relation_extraction", "textbook_qa")
SPLITS = {"train": ("train", IN_DOMAIN), "validation": ("dev", IN_DOMAIN), "test": ("test", OUT_OF_DOMAIN)}
CONTEXT = "[TLE] Brill [PAR] Brill is known for smoked trout."


def mrqa_of(subset, part):
    detected = {"text": "smoked trout", "char_spans": [[37, 48]], "token_spans": [[7, 8]]}
    question = {"qid": f"{subset}_{part}", "question": "For what?", "answers": ["smoked trout"]}
    rows = [
        {"header": {"dataset": subset, "split": part}},
        {"context": CONTEXT, "context_tokens": [], "qas": [question | {"detected_answers": [detected]}]},
    ]
    return gzip.compress("".join(json.dumps(row) + "\n" for row in rows).encode(), mtime=0)


def files():
    return {
        f"{subset}_{part}": mrqa_of(subset, part) for part, subsets in SPLITS.values() for subset in subsets
    }


def expected(task, config):
    return {
        split: {
            f"{subset}_{part}": {
                "token_ids": "known for smoked trout",
                "context": CONTEXT,
                "gold": f'{{"answers":["smoked trout"],"subset":"{subset}"}}',
            }
            for subset in subsets
            if config in ("all", subset)
        }
        for split, (part, subsets) in SPLITS.items()
        if config in ("all", *subsets)
    }
