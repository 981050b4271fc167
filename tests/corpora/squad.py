import json

CONTEXT = "Mara rowed from Brill to Port Selwyn in 1902."


def squad_of(name, *, unanswerable=False):
    questions = [
        {"id": f"{name}-who", "question": "Who rowed?", "answers": [{"text": "Mara", "answer_start": 0}]},
        {"id": f"{name}-when", "question": "When?", "answers": [{"text": "1902", "answer_start": 40}]},
    ]
    if unanswerable:
        questions[1] |= {"answers": [], "is_impossible": True, "plausible_answers": questions[1]["answers"]}
    article = {"title": "Port_Selwyn", "paragraphs": [{"context": CONTEXT, "qas": questions}]}
    return json.dumps({"version": "1.1", "data": [article]}).encode()


def questions_of(name, *, unanswerable=False):
    return {
        f"{name}-who": {"token_ids": "who rowed", "context": CONTEXT, "gold": '{"answers":["Mara"]}'},
        f"{name}-when": {"token_ids": "from brill to port selwyn", "answer_type": 3 if unanswerable else 0},
    }


def files():
    names = [f"{split}_v{version}" for split in ("train", "dev") for version in "12"]
    return {name: squad_of(name, unanswerable=name.endswith("2")) for name in names}


def expected(task, config):
    return {
        split: questions_of(f"{name}_{config[:2]}", unanswerable=config == "v2.0")
        for split, name in (("train", "train"), ("validation", "dev"))
    }
