"""Where AEGIS keeps things on the user's computer. AEGIS_CACHE names one folder for all of them."""

import os
from pathlib import Path

import platformdirs


def cache_folder() -> Path:
    """For what can be downloaded or computed again."""
    return Path(os.environ.get("AEGIS_CACHE") or platformdirs.user_cache_dir("aegis", appauthor=False))


def data_folder() -> Path:
    """For what a cache cleaner must not remove."""
    return Path(os.environ.get("AEGIS_CACHE") or platformdirs.user_data_dir("aegis", appauthor=False))


def thresholds_folder() -> Path:
    """Of calibrated thresholds. It is not in the cache, since a cleaner would then loosen the verdicts."""
    return data_folder() / "thresholds"
