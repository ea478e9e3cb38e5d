# Dolma 3's web pool, for English web text. Documents are scored for quality and topic; your mix chooses by those.
#
# Departures from the source:
# - There is no URL block list (add the `url` tagger with lists of your own), nor MADLAD's list of "cursed" phrases.
# - The heuristics count characters where datamap-rs counts bytes.
# - Everything is judged on the text before lines are removed.
# - MinHash is over words, not p50k tokens, spans the whole pool, and keeps the first copy unless you give `keep`.
# - Repeated substrings that lie close together are not merged.
# - PII is masked.
extends: parts/refinedweb-rules.yaml
tag:
  - madlad
  - {use: fasttext, name: quality, model: dolma3-quality}
  - {use: fasttext, name: topic, model: dolma3-topic, top: 1}
drop:
  too_short: gopher.word_count < 50 or gopher.character_count < 150
  few_sentences: madlad.sentence_count < 5
  list_like: madlad.fraction_of_capitalized_sentences >= 0.2
dedupe:
  - exact
  - {use: minhash, ngram: 5, bands: 26, rows: 11, threshold: 0.8}
  - {use: substrings, length: 500}
