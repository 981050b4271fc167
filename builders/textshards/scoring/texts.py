"""Scores the texts task: accuracy and F1 for classes, correlations for real numbers."""

from textshards.scoring.labels import OUTPUTS, oracle, score

__all__ = ["OUTPUTS", "oracle", "score"]
