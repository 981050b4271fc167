"""The shared loader: a prepared split to static-shape batches, in NumPy or as tf.data."""

from textshards.loader.loader import Loader, load

__all__ = ["Loader", "load"]
