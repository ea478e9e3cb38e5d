"""Tokenizers and the token files that trainers read."""
