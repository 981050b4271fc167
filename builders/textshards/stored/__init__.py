"""Prepared data on disk: its manifest, its records, and how to find and read them. No TensorFlow."""
