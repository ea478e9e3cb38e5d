"""Documents, batches, spans, the Dolma layout, and atomic reading and writing."""
