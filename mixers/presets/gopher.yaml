# Gopher's MassiveWeb filters, for English web text.
#
# Departures from the source:
# - Its code is not public. The measures follow datamap-rs, and English is fastText's score from 0.65.
# - There is no filter for explicit content, and no test sets are removed unless you add `decontaminate`.
# - PII is masked.
extends: parts/gopher-rules.yaml
dedupe:
  - exact
  - {use: minhash, ngram: 13, threshold: 0.8}
