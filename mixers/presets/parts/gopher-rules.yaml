# English, and Gopher's thresholds. Each preset says by whose definitions they are measured.
extends: pii
tag:
  - language
  - {use: gopher, variant: dclm}
drop:
  not_english: language.en < 0.65
  too_short: gopher.word_count < 50
  too_long: gopher.word_count > 100000
  odd_word_length: not 3 <= gopher.mean_word_length <= 10
  symbols: gopher.symbol_to_word_ratio > 0.1
  bullets: gopher.fraction_of_lines_starting_with_bullet_point > 0.9
  ellipses: gopher.fraction_of_lines_ending_with_ellipsis > 0.3
  few_letters: gopher.fraction_of_words_with_alpha_character < 0.8
  few_common_words: gopher.required_word_count < 2
  repeated_paragraphs: >-
    gopher.fraction_of_duplicate_paragraphs > 0.3
    or gopher.fraction_of_characters_in_duplicate_paragraphs > 0.2
  repeated_lines: >-
    gopher.fraction_of_duplicate_lines > 0.3
    or gopher.fraction_of_characters_in_duplicate_lines > 0.2
  dominant_ngram: >-
    gopher.fraction_of_characters_in_most_common_2grams > 0.2
    or gopher.fraction_of_characters_in_most_common_3grams > 0.18
    or gopher.fraction_of_characters_in_most_common_4grams > 0.16
  repeated_ngrams: >-
    gopher.fraction_of_characters_in_duplicate_5grams > 0.15
    or gopher.fraction_of_characters_in_duplicate_6grams > 0.14
    or gopher.fraction_of_characters_in_duplicate_7grams > 0.13
    or gopher.fraction_of_characters_in_duplicate_8grams > 0.12
    or gopher.fraction_of_characters_in_duplicate_9grams > 0.11
    or gopher.fraction_of_characters_in_duplicate_10grams > 0.1
