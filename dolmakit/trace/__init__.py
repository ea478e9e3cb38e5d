"""Find a text in the training tokens."""
