"""Turn files of many formats into even shards of documents."""
