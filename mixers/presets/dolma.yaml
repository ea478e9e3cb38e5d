# Dolma 1.6's Common Crawl pipeline, for English web text.
#
# Departures from the source:
# - CCNet's own paragraph deduplication and perplexity buckets are left out.
# - Pages with the same URL stay unless you add {use: exact, name: same_url, field: metadata.url} to `dedupe`.
# - Everything is measured on the text as it comes, before lines without an ending are removed.
# - Blank lines are not duplicates of each other (gopher_v2, where Dolma used gopher_v1).
# - The limits on the commonest n-gram apply. Dolma's configuration misspells their names, so there they match nothing.
# - Runs of repeats are counted in words, not in tokens.
# - PII is found by other patterns, and more kinds are masked.
extends: parts/gopher-rules.yaml
tag:
  - {use: gopher, variant: dolma}
  - c4
  - {use: repetition, unit: words, max_period: 13}
  - {use: fasttext, name: hatespeech, model: jigsaw-hatespeech, unit: sentence, labels: [toxic]}
  - {use: fasttext, name: nsfw, model: jigsaw-nsfw, unit: sentence, labels: [nsfw]}
drop:
  not_english: language.en < 0.5
  odd_word_length: not 3 <= gopher.median_word_length <= 10
  repeated_paragraphs: null
  repeated_lines: >-
    gopher.fraction_of_duplicate_lines > 0.3
    or gopher.fraction_of_characters_in_duplicate_lines > 0.3
  long_run: repetition.max_repeats >= 100
  much_pii: count(pii.email) + count(pii.phone) + count(pii.ip) > 5
dedupe: [exact, paragraphs]
edit:
  - c4.lines_with_no_ending_punctuation
  - {spans: hatespeech.toxic, min_score: 0.4}
  - {spans: nsfw.nsfw, min_score: 0.4}
