"""py3langid's built-in language model. Unpacking it takes most of a second, so that is done once, into the cache."""

import hashlib
import io
import lzma
import zipfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from py3langid.langid import MODEL_DIR, MODEL_FILE, LanguageIdentifier

from dolmakit.cache import cache_folder
from dolmakit.data import storage
from dolmakit.errors import DolmakitError
from dolmakit.kernels.native import Array
from dolmakit.kernels.strings import Strings

PACKED: Path = MODEL_DIR / MODEL_FILE
_PARTS = ("ptc", "pc", "classes", "nextmove", "nextmove_row", "out_feat")


def labels() -> list[str]:
    return list(dict.fromkeys(_parts()["classes"].tolist()))


class Langid:
    def __init__(self) -> None:
        parts = _parts()
        self._identifier = LanguageIdentifier(
            parts["ptc"],
            parts["pc"],
            parts["classes"].tolist(),
            parts["nextmove"].data,
            parts["out_feat"].tolist(),
            norm_probs=True,
            tk_row=parts["nextmove_row"].tolist(),
        )
        self.labels: list[str] = self._identifier.labels

    def scores(self, text: Strings) -> Iterator[Array]:
        for first in range(0, text.size, 1024):
            ranked = (dict(self._identifier.rank(piece)) for piece in text.take(slice(first, first + 1024)).decoded())
            yield np.array([[found[label] for label in self.labels] for found in ranked], np.float32).clip(0, 1)


def _parts() -> dict[str, Array]:
    packed = PACKED.read_bytes()
    folder = cache_folder("models") / f"langid-{hashlib.sha256(packed).hexdigest()[:16]}"
    files = {part: folder / f"{part}.npy" for part in _PARTS}
    try:
        if not all(file.is_file() for file in files.values()):
            with zipfile.ZipFile(io.BytesIO(lzma.decompress(packed))) as archive:
                for file in files.values():
                    storage.write_bytes(str(file), archive.read(file.name))
        return {part: np.asarray(np.load(file, mmap_mode="r")) for part, file in files.items()}
    except (OSError, ValueError, EOFError) as error:
        raise DolmakitError(
            f"cannot keep the langid model in {folder} ({error}). "
            "Delete that folder, or set DOLMAKIT_CACHE to one that you can write to"
        ) from error
