# Those of Gopher's filters that hold in any language. Languages are scored, but none is dropped.
#
# Departures from the source:
# - Chinese, Japanese, Thai and the like are cut into word-sized pieces, so that their words can be counted.
# - The rules on English, on common words and on word length are left out.
# - The thresholds are those for English; none was tuned for another language.
# - PII is masked.
extends: parts/gopher-rules.yaml
tag:
  - {use: gopher, variant: dolma, script_aware: true}
drop:
  not_english: null
  odd_word_length: null
  few_common_words: null
  repeated_paragraphs: null
dedupe: [exact, minhash]
