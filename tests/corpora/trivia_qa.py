import json

from corpora import tar_of

PARTS = {"train": "train", "validation": "dev", "test": "test-without-answers"}
PAGE, RESULT = "Café Brill is run by Nora Quill.", "Quill, who reopened the railway, sells trout."


def trivia_of(domain, part):
    question = {
        "QuestionId": f"{domain}-{part}",
        "Question": "Who runs the café?",
        "EntityPages": [{"Filename": "Café_Brill.txt", "Title": "Café Brill"}],
    }
    if domain == "web":
        question["SearchResults"] = [{"Filename": "7/7_12.txt", "Title": "Trout", "Rank": 0}]
    if "test" not in part:
        aliases = {"Aliases": ["Nora Quill", "Quill"], "NormalizedAliases": ["nora quill", "quill"]}
        question["Answer"] = {"Value": "Nora Quill", **aliases}
    return json.dumps({"Data": [question], "Domain": domain.title(), "VerifiedEval": False}, indent=4)


def files():
    members = {
        "evidence/wikipedia/Café_Brill.txt": PAGE,
        "evidence/web/7/7_12.txt": RESULT,
        "README": "Hello",
    }
    for domain in ("web", "wikipedia"):
        members |= {f"qa/{domain}-{part}.json": trivia_of(domain, part) for part in PARTS.values()}
    return {"archive": tar_of(members)}


def expected(task, config):
    context = f"{PAGE}\n\n{RESULT}" if config == "web" else PAGE
    return {
        split: {
            f"{config}-{part}": {
                "token_ids": "run by nora quill",
                "context": context,
                "answer_type": -1 if split == "test" else 0,
            }
        }
        for split, part in PARTS.items()
    }
