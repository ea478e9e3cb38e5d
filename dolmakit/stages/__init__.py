"""The stages of a run. They meet only through files."""
