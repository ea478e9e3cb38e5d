# DCLM-Baseline, for English web text.
#
# Departures from the source:
# - There is no URL block list (add the `url` tagger with lists of your own), and URLs in the text stay.
# - The heuristics follow their port in datamap-rs, in characters where that counts bytes.
# - Language, quality and duplicates are judged on the text before lines are removed, and quality before duplicates.
# - N-grams are of normalized words, without punctuation, and are compared across all shards.
# - PII is masked.
extends: parts/refinedweb-rules.yaml
tag:
  - {use: fasttext, name: quality, model: dclm, labels: [hq]}
drop:
  low_quality: quality.hq < 0.018112 # DCLM's own cut; what share it keeps depends on your data
dedupe:
  - {use: ngrams, ngram: 13, threshold: 0.8, document_threshold: 0.8, false_positive_rate: 0.01}
