"""The dedupe stage. Every method signs shards with keys, matches the keys by hash range, and marks the shards."""
