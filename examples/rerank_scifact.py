"""Reranks BM25's documents for SciFact's claims with a cross-encoder, by each document's best passage.

    python examples/rerank_scifact.py --queries 20

Needs torch and transformers. With --folder, it reads any collection in BEIR's layout instead of downloading.
"""

import argparse

import torch
from transformers import AutoModelForSequenceClassification

import textshards

MODEL = "cross-encoder/ms-marco-MiniLM-L6-v2"


@torch.inference_mode()
def document_scores(model, batch):
    """[B]: the highest score among each document's passages. Absent passages never reach the model."""
    ids, mask, types = (torch.from_numpy(batch[name]) for name in ("input_ids", "input_mask", "segment_ids"))
    real = mask[:, :, 0].bool()
    scores = torch.full(real.shape, -torch.inf)
    scores[real] = model(input_ids=ids[real], attention_mask=mask[real], token_type_ids=types[real]).logits[
        :, 0
    ]
    return scores.amax(dim=1)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--folder", help="holds corpus.jsonl, queries.jsonl and qrels/test.tsv")
    parser.add_argument("--queries", type=int, default=300, help="how many to take")
    parser.add_argument("--depth", type=int, default=20, help="documents to rerank for each")
    parser.add_argument("--data-dir")
    parser.add_argument("--output-file", default="scifact.run")
    args = parser.parse_args()

    own = args.folder and {
        "splits": {"test": f"{args.folder}/qrels/test.tsv"},
        "corpus": f"{args.folder}/corpus.jsonl*",
        "queries": f"{args.folder}/queries.jsonl*",
    }
    builder = textshards.build(
        "beir_segments/scifact",
        tokenizer=MODEL,
        depth=args.depth,
        max_seq_length=384,
        max_examples_per_split=args.queries * args.depth,
        data_dir=args.data_dir,
        **own or {},
    )
    model = AutoModelForSequenceClassification.from_pretrained(MODEL).eval()
    outputs = (
        {"example_index": batch["example_index"], "scores": document_scores(model, batch)}
        for batch in textshards.load(builder, "test", batch_size=8, buckets="auto")
    )
    scores = textshards.score(builder, "test", outputs, baseline=True, output_file=args.output_file)
    for name, value in scores.metrics.items():
        print(f"{name:<22}{value:.4f}")


if __name__ == "__main__":
    main()
