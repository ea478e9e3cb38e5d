"""The `url` tagger on lists that are downloaded, in text or as Wikidata's JSON."""

import json
import re
import tempfile
from pathlib import Path

from dolmakit.plugins.resources import resolve
from dolmakit.taggers.url import Url

_HOST = re.compile(r"\s*(?:\w+://)?([^/?#:\s]+)")


class Listed(Url):
    lists: tuple[str, ...]
    field: list[str] = ["metadata.url"]  # noqa: RUF012

    def files(self) -> list[Path]:
        return list(map(resolve, self.lists))

    def setup(self) -> None:
        self.domains = self.files()
        self.subdomains = self.domains[0].suffix == ".json"
        if not self.subdomains:
            return super().setup()
        rows = [row for file in self.domains for row in json.loads(file.read_bytes())]
        with tempfile.NamedTemporaryFile("w", encoding="utf-8", errors="replace") as hosts:
            hosts.writelines(f"{host[1]}\n" for row in rows if (host := _HOST.match(row.get("url") or "")))
            hosts.flush()
            self.domains = [Path(hosts.name)]
            return super().setup()
