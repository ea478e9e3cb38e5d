"""The rule language: Python-like expressions compiled to column operations."""
