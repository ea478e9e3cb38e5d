"""The mix stage: pick documents and tokenize them, decide how often each goes in, and write them shuffled."""
