"""Check a recipe and run its stages in order."""
