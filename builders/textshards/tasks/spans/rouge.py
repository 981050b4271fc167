"""The run of a document's words that has the best ROUGE-L against an answer which it does not contain."""

from collections.abc import Sequence

import numpy as np

from textshards.tasks.spans.words import FUNCTION_WORDS

BETA = 1.2  # how much more recall counts than precision, as in NarrativeQA's evaluation
_MAX_WORDS = 64  # of an answer: one bit each


class WordIndex:
    def __init__(self, words: Sequence[str]) -> None:
        self._numbers: dict[str, int] = {}
        self._words = np.array(
            [self._numbers.setdefault(word, len(self._numbers)) for word in words], np.int64
        )

    def best(self, answer: Sequence[str]) -> tuple[float, int, int]:
        """The F-score, first word and end of the best run, the earliest among equals.

        The score is 0 unless the run shares a word other than "the", "of" and their like with the answer.
        """
        answer = answer[:_MAX_WORDS]
        places: np.ndarray = np.zeros(len(self._numbers), np.uint64)
        telling: np.ndarray = np.zeros(len(self._numbers), bool)
        for place, word in enumerate(answer):
            if (number := self._numbers.get(word)) is not None:
                places[number] |= np.uint64(1 << place)
                telling[number] = word not in FUNCTION_WORDS
        best = (0.0, 0, 0)
        if not telling.any():
            return best
        # The best run starts and ends at shared words. Runs from all of them grow at once, a shared word a
        # round, each with the bit vector of Crochemore et al.'s algorithm for the longest common subsequence.
        shared = np.flatnonzero((places > 0)[self._words])
        places, telling = places[self._words[shared]], telling[self._words[shared]]
        firsts = np.arange(len(shared))
        lasts, vectors, tells = firsts, ~np.zeros_like(places), np.zeros_like(telling)
        reachable = sum(word in self._numbers for word in answer)
        while len(firsts):
            matched = vectors & places[lasts]
            vectors, tells = (vectors + matched) | (vectors - matched), tells | telling[lasts]
            weights = (1 + BETA**2) / (shared[lasts] - shared[firsts] + 1 + BETA**2 * len(answer))
            scores = np.bitwise_count(~vectors) * weights * tells
            top = scores.argmax()
            best = max(best, (float(scores[top]), -int(shared[firsts[top]]), -int(shared[lasts[top]]) - 1))
            going = np.flatnonzero((reachable * weights >= best[0]) & (lasts + 1 < len(shared)))
            firsts, lasts, vectors, tells = firsts[going], lasts[going] + 1, vectors[going], tells[going]
        return best[0], -best[1], -best[2]
