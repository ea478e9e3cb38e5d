"""The quality and repetition measures of Gopher (Rae et al., 2021, appendix A)."""

from typing import Any, Literal

import numpy as np

from dolmakit import Batch, Scores, Tagger
from dolmakit.kernels.passages import Passages, share
from dolmakit.kernels.phrases import ends_with, starts_with
from dolmakit.kernels.repeats import EVERY_COPY, LONGEST, LONGEST_TOP, find_copies, repeated_ngrams
from dolmakit.kernels.unicode import character_counts
from dolmakit.kernels.word_counts import count_words, word_table

NGRAMS = {
    n: f"fraction_of_characters_in_{'most_common' if n <= LONGEST_TOP else 'duplicate'}_{n}grams"
    for n in range(2, LONGEST + 1)
}
MEASURES = (
    "character_count",
    "word_count",
    "median_word_length",
    "symbol_to_word_ratio",
    "fraction_of_words_with_alpha_character",
    "required_word_count",
    "fraction_of_lines_starting_with_bullet_point",
    "fraction_of_lines_ending_with_ellipsis",
    "fraction_of_duplicate_lines",
    "fraction_of_characters_in_duplicate_lines",
)


class Gopher(Tagger):
    """Gopher's measures of word counts, symbols and repetition."""

    variant: Literal["dolma", "dolma_v1"] = "dolma"
    required_words: list[str] = ["the", "be", "to", "of", "and", "that", "have", "with"]  # noqa: RUF012

    def attributes(self) -> list[str]:
        return [*NGRAMS.values(), *MEASURES]

    def setup(self) -> None:
        self.required = word_table(self.required_words)

    def tag_batch(self, batch: Batch) -> dict[str, Any]:
        words, lines = batch.words, Passages.of(batch.text, batch.lines)
        counts, word_count = count_words(batch.text, words, self.required), np.diff(words.offsets)
        letters = np.diff(counts.running[words.offsets])
        repeated, total = repeated_ngrams(words, counts.running, EVERY_COPY)
        total[: LONGEST_TOP + 1] = letters
        shares = share(repeated, total)
        if self.variant == "dolma":
            lines = lines.where((lines.text.lengths > 0) | lines.outermost())
        copies, _ = find_copies(lines.text, lines.offsets)
        copied = lines.where(copies)
        measures = (
            batch.lengths,
            word_count,
            counts.middles / 2,
            share(counts.with_marker, word_count),
            share(counts.with_letter, word_count),
            counts.listed,
            share(lines.sum(starts_with(lines.text, "*-")), lines.counts),
            share(lines.sum(ends_with(lines.text, "…")), lines.counts),
            share(copied.counts, lines.counts),
            share(copied.sum(character_counts(copied.text)), letters),
        )
        ngrams = {name: Scores(shares[n], word_count >= n) for n, name in NGRAMS.items()}
        return ngrams | dict(zip(MEASURES, measures, strict=True))
