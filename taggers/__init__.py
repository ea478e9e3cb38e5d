"""The built-in taggers, one family a file, each written as any plug-in is."""

# name: "module:Class". A module is imported only when its tagger is used.
BUILT_IN = {
    # Classifiers
    "language": "language:Language",
    # Quality
    "gopher": "gopher:Gopher",
    "c4": "c4:C4",
    # Privacy, lists and patterns
    "pii": "pii:Pii",
}
