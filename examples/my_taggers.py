from dolmakit import Document, Tagger


class Shouting(Tagger):
    """The share of characters that are capitals."""

    def tag(self, doc: Document):
        return {"share": sum(map(str.isupper, doc.text)) / max(len(doc.text), 1)}
