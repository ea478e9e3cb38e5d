"""The `Tagger` base class, and finding taggers, policies and models by name."""
