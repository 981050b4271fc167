"""The segments task in plain Python, and its batches as plain lists."""

import math

import textshards


def passages_of(text, words=150, overlap=50):
    split, step = text.split(), words - overlap
    count = max(1, math.ceil((len(split) - overlap) / step))
    return [" ".join(split[k * step : k * step + words]) for k in range(count)]


def run_of(**scores):
    """`q1={"a": 2}` is the line `1 Q0 a 0 2 tag`."""
    return "".join(
        f"{q[1:]} Q0 {d} 0 {score} tag\n" for q, each in scores.items() for d, score in each.items()
    )


def examples(builder, split="test", **options):
    """Each example's batch fields by its id, with `rows`: the ids under the mask of its real passages."""
    loader, found = textshards.load(builder, split, batch_size=16, **options), {}
    for batch in loader:
        for at in batch["example_mask"].nonzero()[0]:
            example = {name: values[at] for name, values in batch.items()}
            rows = zip(example["input_ids"], example["input_mask"], strict=True)
            example["rows"] = [ids[mask == 1].tolist() for ids, mask in rows if mask.any()]
            assert found.setdefault(loader.example_ids[example["example_index"]], example) is example
    return found


def labels(builder, split="test"):
    return {name: int(example["label"]) for name, example in examples(builder, split).items()}


def counts(builder, part):
    return {
        count.reason: (count.count, count.examples) for count in textshards.report(builder).parts[part].counts
    }


def outputs_of(builder, scores, split="test"):
    ids = list(textshards.load(builder, split, batch_size=1).example_ids)
    return {"example_index": [ids.index(name) for name in scores], "scores": list(scores.values())}
