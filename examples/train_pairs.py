"""Classifies sentence pairs in JAX, from two pooled sentence vectors combined as InferSent does."""

import jax
import jax.numpy as jnp
import optax
import training

WIDTH = 64


def model(params, batch):
    u, v = (
        training.masked_mean(params["words"][batch[side]], batch[f"{side}_mask"])
        for side in ("sentence1", "sentence2")
    )
    hidden = jax.nn.relu(jnp.concatenate([u, v, jnp.abs(u - v), u * v], -1) @ params["hidden"])
    return {"logits": hidden @ params["output"]}


def loss(outputs, batch):
    return optax.softmax_cross_entropy_with_integer_labels(outputs["logits"], batch["label"])


args = training.arguments(__doc__, steps=300, batch_size=128)
train, test = training.loaders(args, buckets="auto", max_buckets=2)
params = {
    "words": training.table(train.tokenizer.vocab_size, WIDTH),
    "hidden": training.weights(4 * WIDTH, WIDTH),
    "output": training.weights(WIDTH, len(train.label_names)),
}
training.fit_and_score(args, train, test, params, model, loss)
