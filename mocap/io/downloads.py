"""Downloads that are checked by hash and cached."""

import os
from pathlib import Path

from mocap.errors import InputError

MAX_CAUSE_LENGTH = 160  # characters of pooch's error, so that the message stays one line


def get_cache_directory(name: str) -> Path:
    """Return the subdirectory `name` of $MOTIONVAE_CACHE, or else of the user's cache."""
    from platformdirs import user_cache_dir

    return Path(os.environ.get("MOTIONVAE_CACHE") or user_cache_dir("motionvae"), name)


def download_files(name: str, url: str, hashes: dict[str, str]) -> list[Path]:
    """Download the files in `hashes` from `url` to the cache directory `name`, and verify them."""
    import pooch

    cache = pooch.create(get_cache_directory(name), url, registry=hashes)
    try:
        return [Path(cache.fetch(file)) for file in hashes]
    except (OSError, ValueError) as error:
        cause = str(error)[:MAX_CAUSE_LENGTH]
        raise InputError(f"{name}: could not download from {url}: {cause}") from None
