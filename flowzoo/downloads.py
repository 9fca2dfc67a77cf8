"""Fetching a file once, and checking it at every use."""

import hashlib
import logging
import re
import sys
import time
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from flowzoo.errors import FlowzooError

TIMEOUT_SECONDS = 30
SECONDS_BEFORE_RETRIES = (0.5, 2.0)
PASSING_STATUSES = (408, 429, 500, 502, 503, 504)
MAX_BYTES = 16 << 30  # of a file whose size nobody has declared


def is_url(text: object) -> bool:
    return isinstance(text, str) and text.lower().startswith(("http://", "https://"))


def shown(url: str) -> str:
    """Without a password or a query, which may hold a token."""
    return re.sub(r"(?<=://)[^/]*@|[?#].*", "", url) if is_url(url) else url


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def download(
    url: str, path: Path, checksum: str | None, size: int = MAX_BYTES, replace: bool = False
) -> Path:
    """`path`, fetched from `url` unless it is there and has the checksum, such as "sha256:…".

    The file appears only once it is whole and has passed the check.

    Args:
        url: an http or https address.
        path: where the file is kept.
        checksum: with its algorithm, or None to take whatever comes.
        size: the most bytes to take.
        replace: whether a file with another checksum is fetched again. Otherwise it is an error,
            since it may be the user's own.
    """
    import pooch
    import requests

    logger = pooch.get_logger()
    level = logger.level
    logger.setLevel(logging.WARNING)
    fetch = partial(_fetch, size=size)
    try:
        if not replace and (path.exists() or path.is_symlink()):
            if path.is_file() and pooch.hashes.hash_matches(str(path), checksum):
                return path
            raise FlowzooError(f"{path.name} is there with another checksum. Move it away first")
        return Path(pooch.retrieve(url, checksum, path.name, path.parent, downloader=fetch))
    except FlowzooError as error:
        cause = str(error)
    except requests.HTTPError as error:
        assert error.response is not None
        cause = f"the server answered {error.response.status_code} {error.response.reason}"
    except requests.exceptions.ChunkedEncodingError:
        cause = "the connection was cut. Try again"
    except requests.RequestException as error:
        cause = f"{type(error).__name__}. Check the address and the network"
    except OSError as error:
        cause = f"{path.parent} cannot be read or written ({error.strerror or error})"
    except ValueError:  # pooch's; those of requests are caught above
        cause = f"what came does not have the checksum {checksum}, and was thrown away"
    finally:
        logger.setLevel(level)
    raise FlowzooError(f"Cannot download {shown(url)} into {path.parent}: {cause}.")


class _Limited:
    """A file that takes `size` bytes at most."""

    def __init__(self, file: BinaryIO, size: int) -> None:
        self.file, self.size, self.flush = file, size, file.flush

    def write(self, chunk: bytes) -> None:
        if self.file.tell() + len(chunk) > self.size:
            raise FlowzooError(f"the server sends more than the {self.size:,} bytes expected")
        self.file.write(chunk)


def _skip_redirect_body(response: Any, **_: Any) -> None:
    """requests would read it into memory, however long it is."""
    if response.is_redirect:
        response.close()


def _fetch(url: str, draft: str, _: object, size: int) -> None:
    """A downloader for pooch, which tries again after a fault that may pass."""
    import pooch
    import requests

    hooks = {"response": _skip_redirect_body}
    fetch = pooch.HTTPDownloader(sys.stderr.isatty(), 1 << 16, timeout=TIMEOUT_SECONDS, hooks=hooks)
    for wait in (*SECONDS_BEFORE_RETRIES, None):
        Path(draft).unlink()  # only its owner can read pooch's, and a new one has the umask's mode
        try:
            with Path(draft).open("xb") as file:
                fetch(url, _Limited(file, size), None)
            return
        except requests.RequestException as error:
            refused = (
                error.response is not None and error.response.status_code not in PASSING_STATUSES
            )
            if wait is None or refused or isinstance(error, ValueError):  # as is a malformed URL
                raise
            time.sleep(wait)
