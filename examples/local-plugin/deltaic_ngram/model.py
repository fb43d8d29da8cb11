"""A word trigram model. It knows nothing of deltaic."""

import random
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import accumulate

END = "\n"


class Trigrams:
    def __init__(self, text: str) -> None:
        self._counts: defaultdict[tuple[str, ...], Counter[str]] = defaultdict(Counter)
        for line in filter(str.strip, text.splitlines()):
            words = [END, END, *line.split(), END]
            for first, second, third in zip(words, words[1:], words[2:], strict=False):
                self._counts[first.lower(), second.lower()][third] += 1
                self._counts[second.lower(),][third] += 1
        if not self._counts:
            raise ValueError("it has no words")

    def next_word(
        self, words: Sequence[str], rng: random.Random, temperature: float, top_p: float
    ) -> str:
        """A word to follow these, or `END`. After words that it never saw, it starts a line."""
        pair = tuple(word.lower() for word in (END, END, *words[-2:])[-2:])
        counts = self._counts.get(pair) or self._counts.get(pair[1:]) or self._counts[END, END]
        ranked, tallies = zip(*counts.most_common(), strict=True)
        if temperature == 0:
            return str(ranked[0])
        totals = list(accumulate((tally / tallies[0]) ** (1 / temperature) for tally in tallies))
        kept = bisect_left(totals, top_p * totals[-1]) + 1
        return str(rng.choices(ranked[:kept], cum_weights=totals[:kept])[0])
