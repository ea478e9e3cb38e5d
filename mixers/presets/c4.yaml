# C4's cleaning, for English web text.
#
# Departures from the source:
# - English is fastText's score from 0.65 on the whole page, not langdetect's from 0.99 on the cleaned one.
# - Repeated lines go, not repeated runs of three sentences, and sentences are not counted again afterwards.
# - A bad word counts only between white space, as in Dolma, and also in a line that is removed.
# - PII is masked.
extends: pii
tag:
  - language
  - c4_lines
  - {use: c4, bad_words: true}
drop:
  not_english: language.en < 0.65
  lorem_ipsum: c4_lines.has_lorem_ipsum
  curly_brace: c4_lines.has_curly_brace
  few_sentences: c4_lines.sentence_count < 5
  bad_words: c4.has_naughty_word
dedupe: [exact, paragraphs]
edit: [c4_lines.removed, c4_lines.citations]
