"""Classifies long documents in JAX: one vector per passage, pooled by attention as in PARADE."""

import jax
import jax.numpy as jnp
import optax
import training

WIDTH = 16


def model(params, batch):
    passages = training.masked_mean(params["words"][batch["input_ids"]], batch["input_mask"])  # [B, N, D]
    present = jnp.arange(passages.shape[1]) < batch["num_segments"][:, None]
    attention = jax.nn.softmax((passages @ params["attention"])[..., 0], where=present)
    return {"logits": jnp.einsum("bn,bnd->bd", attention, passages) @ params["output"]}


def loss(outputs, batch):
    return optax.softmax_cross_entropy_with_integer_labels(outputs["logits"], batch["label"])


args = training.arguments(__doc__, steps=300, batch_size=32)
train, test = training.loaders(args)
params = {
    "words": training.table(train.tokenizer.vocab_size, WIDTH),
    "attention": training.weights(WIDTH, 1),
    "output": training.weights(WIDTH, len(train.label_names)),
}
training.fit_and_score(args, train, test, params, model, loss, learning_rate=1e-2)
