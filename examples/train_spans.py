"""Predicts answer spans in JAX. As in ReadTwice, one softmax runs over all blocks of a question."""

import jax
import jax.numpy as jnp
import training

WIDTH = 16
FAR_BELOW = -1e9


def model(params, batch):
    ids = batch["token_ids"]
    in_question = jnp.arange(ids.shape[1]) < batch["prefix_length"][:, None]
    # The strongest simple clue: which tokens of the context the question has too.
    shared = ((ids[:, :, None] == ids[:, None, :64]) & in_question[:, None, :64]).any(-1)
    hidden = params["words"][ids]
    hidden = (
        hidden * (1 + training.masked_mean(hidden, in_question)[:, None])
        + shared[..., None] * params["shared"]
    )
    for dilation, kernel in zip((1, 4), params["kernels"], strict=True):
        axes = ("NWC", "WIO", "NWC")
        hidden += jax.nn.relu(
            jax.lax.conv_general_dilated(hidden, kernel, [1], "SAME", None, [dilation], axes)
        )
    logits = jnp.where((batch["input_mask"] * ~in_question)[..., None], hidden @ params["output"], FAR_BELOW)
    return {"begin_logits": logits[..., 0], "end_logits": logits[..., 1]}


def loss(outputs, batch):
    same_question = batch["block_ids"][:, None] == batch["block_ids"]
    labelled = batch["answer_annotation_labels"] > 0

    def over_question(logits):
        return jax.nn.logsumexp(jnp.where(same_question, jax.nn.logsumexp(logits, 1), FAR_BELOW), 1)

    total = 0
    for edge in ("begin", "end"):
        logits = outputs[f"{edge}_logits"]
        right = jnp.take_along_axis(logits, batch[f"answer_annotation_{edge}s"], 1)
        total += over_question(logits) - over_question(jnp.where(labelled, right, FAR_BELOW))
    return jnp.where(batch["answer_type"] == 0, total, 0) / same_question.sum(1)


args = training.arguments(__doc__, steps=400, batch_size=32)
train, test = training.loaders(args, buckets="auto", max_buckets=2)
params = {
    "words": training.table(train.tokenizer.vocab_size, WIDTH),
    "shared": training.table(1, WIDTH),
    "kernels": [training.weights(7, WIDTH, WIDTH) for _ in range(2)],
    "output": training.weights(WIDTH, 2),
}
training.fit_and_score(args, train, test, params, model, loss)
