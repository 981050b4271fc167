"""TFDS builders and one fast loader: from raw text to static-shape TPU batches."""
