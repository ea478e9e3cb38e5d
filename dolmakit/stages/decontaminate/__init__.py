"""The decontaminate stage: flag documents that hold an item of a test set."""
