"""Dolma's tagger names, and taggers written for Dolma."""
