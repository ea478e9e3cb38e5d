"""Where compiled kernels and downloaded models are kept."""

import os
from pathlib import Path


def cache_folder(kind: str) -> Path:
    import platformdirs

    return Path(os.environ.get("DOLMAKIT_CACHE") or platformdirs.user_cache_dir("dolmakit"), kind)
