"""The per-user cache of what the zoo has downloaded."""

import hashlib
import os
import secrets
from collections.abc import Callable
from pathlib import Path

from flowzoo.downloads import MAX_BYTES, download, sha256


def cache_folder() -> Path:
    import pooch

    return Path(os.environ.get("FLOWZOO_CACHE") or pooch.os_cache("flowzoo")).expanduser() / "zoo"


def by_checksum(url: str, checksum: str, size: int = MAX_BYTES) -> Path:
    """A file is kept under its own checksum, so no name from a manifest becomes a path."""
    return download(
        url, checked_path(checksum), f"sha256:{checksum}", min(size, MAX_BYTES), replace=True
    )


def checked_path(checksum: str) -> Path:
    return cache_folder() / f"{checksum}.safetensors"


def folder_of(url: str) -> Path:
    return cache_folder() / hashlib.sha256(url.encode()).hexdigest()[:32]


def kept_copy(url: str) -> Path | None:
    """The latest whole copy of what `refresh` fetched from this address."""
    copies = (path for path in folder_of(url).glob("[0-9a-f]*") if sha256(path) == path.name)
    return max(copies, key=lambda path: path.stat().st_mtime_ns, default=None)


def refresh(url: str, check: Callable[[Path], object], size: int = MAX_BYTES) -> Path:
    """Fetch a file whose checksum is not known, and keep it if `check` raises no error."""
    draft = folder_of(url) / f".{secrets.token_hex(8)}"
    try:
        check(download(url, draft, None, size))
        return draft.replace(draft.with_name(sha256(draft)))
    finally:
        if draft.is_file():
            draft.unlink()
