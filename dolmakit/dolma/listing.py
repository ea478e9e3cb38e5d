"""`dolma list`."""

from dolmakit.dolma import settings
from dolmakit.dolma.taggers import custom
from dolmakit.dolma.taggers.catalog import CATALOG


def run(given: settings.List) -> None:
    rows = {name: entry.title for name, entry in CATALOG.items()}
    rows |= {name: kind.__qualname__ for name, kind in custom.load(custom.find_modules(given.tagger_modules)).items()}
    for name, title in sorted(rows.items()):
        print(f"{name:<48}{title}")
