"""Models and word lists: from $DOLMAKIT_MODELS, then the user's cache, then their publisher, once."""

import logging
import os
import posixpath
import shutil
from pathlib import Path

from dolmakit.cache import cache_folder
from dolmakit.data import storage
from dolmakit.errors import DolmakitError, first_line

log = logging.getLogger("dolmakit")


def fetch(file_name: str, url: str, advice: str = "") -> Path:
    """The file of this name, downloaded from `url` (any URL, or hf://OWNER/REPO/FILE) if it is not at hand."""
    supplied = os.environ.get("DOLMAKIT_MODELS")
    if supplied and Path(supplied, file_name).is_file():
        return Path(supplied, file_name)
    kept = cache_folder("models") / file_name
    if kept.is_file():
        return kept
    try:
        return _from_hub(url) if url.startswith("hf://") else _download(url, kept)
    except Exception as error:  # every transport has error types of its own
        raise DolmakitError(
            f"could not download {url} ({type(error).__name__}: {first_line(error)}).\n"
            f"Put the file, as {file_name}, in a folder that the variable DOLMAKIT_MODELS names. {advice}".strip()
        ) from error


def resolve(location: str) -> Path:
    """A user's path or URL as a local file."""
    if not storage.is_url(location):
        return Path(location)
    address = location.partition("://")[2].partition("?")[0].rpartition("@")[2]
    return fetch(posixpath.normpath("/" + address).lstrip("/"), location)


def _from_hub(url: str) -> Path:
    owner, repository, file = url.removeprefix("hf://").split("/", 2)
    return hub_file(f"{owner}/{repository}", file)


def hub_file(repository: str, file: str) -> Path:
    """A file of a Hub model. Once it is in the Hub's cache the network is left alone."""
    import huggingface_hub

    cached = huggingface_hub.try_to_load_from_cache(repository, file)
    if cached is not None and not isinstance(cached, str):
        raise FileNotFoundError(f"{repository} has no {file}")
    return Path(cached or huggingface_hub.hf_hub_download(repository, file))


def _download(url: str, target: Path) -> Path:
    log.info("downloading %s", url)
    with storage.open_file(url) as source, storage.create(str(target)) as stream:
        shutil.copyfileobj(source, stream, 1 << 20)
    return target
