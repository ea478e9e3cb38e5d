# FineWeb's pipeline as datatrove runs it, for English web text.
#
# Departures from the source:
# - There is no URL block list: add the `url` tagger with lists of your own.
# - Words and sentences are split by rules that come close to spaCy's, and the language model is the compressed one.
# - MinHash compares the texts before cleaning, checks its candidates, and spans all crawls unless you give a `scope`.
# - PII is masked with placeholders, not with stand-in addresses, and more kinds are.
extends: parts/gopher-rules.yaml
tag:
  - {use: gopher, variant: fineweb}
  - fineweb
drop:
  lorem_ipsum: fineweb.has_lorem_ipsum
  curly_brace: fineweb.has_curly_brace
  few_sentences: fineweb.sentence_count < 5
  unpunctuated: fineweb.punctuated_lines < 0.12
  short_lines: fineweb.short_lines > 0.67
  repeated_characters: fineweb.duplicate_characters > 0.01
  list_like: fineweb.newlines_per_word > 0.3
dedupe:
  - {use: minhash, ngram: 5, bands: 14, rows: 8, threshold: 0.75}
edit: [fineweb.removed, fineweb.citations]
