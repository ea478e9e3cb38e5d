# The four mixes of a model flow, from one tagged pool: dolmakit run examples/model-flow.yaml
# The sizes fit the example corpus. With real data, rank by a classifier: {use: fasttext, name: quality, model: ...}.
output: out-model-flow

sources:
  wiki: data/wiki/documents
  web:
    documents: data/web/documents
    drop:
      too_short: gopher.character_count < 200
      repetitive: gopher.fraction_of_characters_in_duplicate_10grams > 0.3
  code: data/code/documents
  chat: data/chat/documents

tag:
  - gopher
  - pii
  - compression
  - {use: length, tokenizer: HuggingFaceTB/SmolLM2-135M-Instruct}

dedupe: [exact, minhash]
decontaminate: [data/evals/quiz.jsonl]

edit:
  - {spans: pii.email, replace: "|||EMAIL_ADDRESS|||"}
  - {spans: pii.phone, replace: "|||PHONE_NUMBER|||"}
  - {spans: pii.ip, replace: "|||IP_ADDRESS|||"}

# This tokenizer's own EOS ends every turn of a chat, so documents end with another.
tokenizer: {name: HuggingFaceTB/SmolLM2-135M-Instruct, eos: <|endoftext|>}

splits: {validation: 0.08}         # held out of every mix below

mixes:
  pretrain:                        # as Dolma 3: drop the worst of the web, and repeat the best most
    tokens: 6K
    parts:
      web: {score: gopher.required_word_count / gopher.word_count, buckets: 4}
    weights: {use: upsample, cut: 0.25, weights: {web: 0.6, wiki: 0.3, code: 0.1}}

  midtrain:                        # as Dolmino: the top of the web, and code to fill in
    tokens: 2K
    parts:
      best_web: {sources: web, score: gopher.required_word_count / gopher.word_count, top: 0.3}
      code:
        fim: {rate: 0.5, prefix: <repo_name>, middle: <file_sep>, suffix: <filename>}   # it has no FIM tokens
    weights: {best_web: 0.4, wiki: 0.4, code: 0.2}
    max_repeats: 2

  long_context:                    # as Longmino: long documents of ordinary compressibility, packed
    sources: [wiki, web]
    parts:
      long: {where: length.tokens >= 128, score: compression.ratio, quantiles: [0.2, 0.8]}
      short: {where: length.tokens < 128}
    weights: {long: 0.6, short: 0.4}
    pack: 512

  chat:                            # as Dolci: by the chat template, with a mask of the assistant's turns
    sources: [chat]
