# The heuristics that DCLM and Dolma 3 share.
extends: gopher-rules.yaml
tag: [refinedweb]
drop:
  boilerplate: refinedweb.fraction_of_words_removed > 0.05
edit: [refinedweb.removed, refinedweb.phrases]
