"""Writing a file so that a failure leaves the old one whole."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from flowzoo.errors import FlowzooError


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yield a path beside `target`, with the same ending, and rename it when the block succeeds."""
    draft = target.with_name(f".{os.getpid()}.{target.name}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield draft
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise FlowzooError(f"Cannot write {target}: {error.strerror or error}.") from error
