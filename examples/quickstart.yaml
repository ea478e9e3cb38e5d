# From raw documents to a tokenized mix: dolmakit run examples/quickstart.yaml
output: out

sources:                           # listed first wins a tie between duplicates
  wiki: data/wiki/documents
  web:
    documents: data/web/documents
    tag: [{use: language, model: langid}]
    drop:
      not_english: language.en < 0.65
      too_few_words: gopher.word_count < 50
  code: data/code/documents

tag: [gopher, pii, my_taggers.py:Shouting]

drop:
  repetitive: gopher.fraction_of_characters_in_duplicate_10grams > 0.3
  hashtags: gopher.symbol_to_word_ratio > 0.1
  shouting: shouting.share > 0.5

dedupe:
  - exact
  - minhash
  - {use: paragraphs, sources: [web]}

decontaminate: [data/evals/quiz.jsonl]

edit:
  - {spans: pii.email, replace: "|||EMAIL_ADDRESS|||"}
  - {spans: pii.phone, replace: "|||PHONE_NUMBER|||"}
  - {spans: pii.ip, replace: "|||IP_ADDRESS|||"}

tokenizer: openai-community/gpt2

mixes:
  pretrain:
    tokens: 4K
    weights: {web: 0.5, wiki: 0.35, code: 0.15}
    max_repeats: 4
