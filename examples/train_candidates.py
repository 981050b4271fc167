"""Chooses among candidates in JAX: an attention sum over their mentions, plus what their own words say."""

import jax
import jax.numpy as jnp
import training

WIDTH = 32


def model(params, batch):
    words = params["words"]
    question = training.masked_mean(words[batch["ques_idxs"]], batch["ques_mask"]) @ params["question"]
    attention = jnp.einsum("bpd,bd->bp", words[batch["context_idxs"]], question)
    attention = jax.nn.softmax(attention, where=batch["context_mask"] > 0)
    mentioned = jnp.log(jnp.einsum("bcp,bp->bc", batch["cans"], attention) + 1e-3)
    # This part also tells candidates apart that the context never mentions.
    own = training.masked_mean(words[batch["cans_idxs"]], batch["cans_idxs"] > 0)
    scores = mentioned + jnp.einsum("bcd,bd->bc", own, question + params["prior"])
    return {"scores": jnp.where(batch["cans_mask"], scores, -1e9)}


def loss(outputs, batch):
    scores = outputs["scores"]
    return jax.nn.logsumexp(scores, 1) - jax.nn.logsumexp(scores, 1, where=batch["y_true"] > 0)


args = training.arguments(__doc__, steps=200, batch_size=32)
train, test = training.loaders(args)
params = {
    "words": training.table(train.tokenizer.vocab_size, WIDTH),
    "question": training.weights(WIDTH, WIDTH),
    "prior": training.table(1, WIDTH),
}
training.fit_and_score(args, train, test, params, model, loss)
