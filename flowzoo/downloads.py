"""Fetching a file once, and checking it at every use."""

import hashlib
import logging
import re
import sys
from pathlib import Path

from flowzoo.errors import FlowzooError

TIMEOUT_SECONDS = 30


def is_url(text: object) -> bool:
    return isinstance(text, str) and text.lower().startswith(("http://", "https://"))


def shown(url: str) -> str:
    """Without a password or a query, which may hold a token."""
    return re.sub(r"(?<=://)[^/]*@|[?#].*", "", url) if is_url(url) else url


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def download(url: str, path: Path, checksum: str | None) -> Path:
    """`path`, fetched from `url` unless it is there and has the checksum, such as "sha256:…".

    The file appears only once it is whole and has passed the check.

    Args:
        url: an http or https address.
        path: where the file is kept.
        checksum: with its algorithm, or None to take whatever comes.
    """
    import pooch
    import requests

    logger = pooch.get_logger()
    level = logger.level
    logger.setLevel(logging.WARNING)
    fetch = pooch.HTTPDownloader(sys.stderr.isatty(), 1 << 16, timeout=TIMEOUT_SECONDS)
    try:
        return Path(pooch.retrieve(url, checksum, path.name, path.parent, downloader=fetch))
    except requests.HTTPError as error:
        assert error.response is not None
        cause = f"the server answered {error.response.status_code} {error.response.reason}"
    except requests.exceptions.ChunkedEncodingError:
        cause = "the connection was cut. Try again"
    except requests.RequestException as error:
        cause = f"{type(error).__name__}. Check the address and the network"
    except OSError as error:
        cause = f"{path.parent} cannot be written ({error.strerror or error})"
    except ValueError:  # pooch's; those of requests are caught above
        cause = f"what came does not have the checksum {checksum}, and was thrown away"
    finally:
        logger.setLevel(level)
    raise FlowzooError(f"Cannot download {shown(url)} into {path.parent}: {cause}.")
